"""The whole hunt on a stream of flows: context, scores, rules and incidents."""

import numpy as np
import polars as pl

from qaeguard.hosts import snapshots
from qaeguard.hosts.addresses import texts_of
from qaeguard.hosts.behaviours import BEHAVIOURS
from qaeguard.hosts.context import Batch, Context
from qaeguard.hosts.findings import Findings, findings_of
from qaeguard.hosts.incidents import Update
from qaeguard.hosts.judge import Judge, shipped_model
from qaeguard.hosts.ledger import Ledger
from qaeguard.hosts.packing import TCP, UDP
from qaeguard.hosts.rules import Rules
from qaeguard.model.model import Model


class Hunter:
    """Finds incidents in packed flows.

    The same flows in the same order give the same result, however they are cut into calls, and
    whether or not a snapshot is restored between them.

    Attributes:
        names: the names of addresses, for evidence and for rules about domains.
        accepted: how many alarms the rules have covered.
    """

    def __init__(self, rules: Rules | None = None, judge: Judge | None = None) -> None:
        self.names: dict[str, str] = {}
        self.context, self.ledger = Context(), Ledger(self.names)
        self.accepted, self.learning = 0, False
        self._judge = judge or Judge(shipped_model())
        self.rules = rules

    @property
    def model(self) -> Model:
        """The model that scores the context."""
        return self._judge.model

    @property
    def rules(self) -> Rules | None:
        """What is known to be harmless. New rules close the open incidents that they accept."""
        return self._rules

    @rules.setter
    def rules(self, rules: Rules | None) -> None:
        self._rules = rules
        if rules:
            self.ledger.accept(rules)

    def learn(self, flows: np.ndarray) -> None:
        """Take flows of the baseline. Incidents in them are not reported, and not learnt."""
        self.learning = True
        self._take(flows)

    def observe(self, flows: np.ndarray) -> list[Update]:
        """Take the next flows, and return the alerts that they cause."""
        self._end_baseline()
        return self._take(flows)

    def advance(self, seconds: float) -> list[Update]:
        """Return the alerts that are due when no flow has come for so long."""
        return [] if self.learning else self.ledger.settle(self.context.moment + seconds)

    def findings(self) -> Findings:
        """Return all that was found since the baseline."""
        self._end_baseline()
        return findings_of(self.context, self.ledger, self.names, self.accepted)

    def snapshot(self) -> bytes:
        """Return all that the hunter remembers, except its rules."""
        counts = {"accepted": self.accepted, "learning": self.learning, "names": self.names}
        return snapshots.save(self.context, self.ledger, counts)

    @classmethod
    def restore(cls, content: bytes, rules: Rules | None = None) -> Hunter:
        """Return the hunter of a snapshot."""
        hunter = cls()
        counts = snapshots.load(content, hunter.context, hunter.ledger)
        hunter.accepted, hunter.learning = counts["accepted"], counts["learning"]
        hunter.names.update(counts["names"])
        hunter.rules = rules
        return hunter

    def _end_baseline(self) -> None:
        if self.learning:
            self.context.end_baseline()
            self.ledger, self.accepted, self.learning = Ledger(self.names), 0, False

    def _take(self, flows: np.ndarray) -> list[Update]:
        updates, done = [], 0
        for batch in self.context.batches(flows):
            alarms = self._not_accepted(self._judge.alarms(batch), batch)
            if len(alarms):
                for update in self.ledger.add(alarms, batch):
                    row = None if update.row is None else done + update.row
                    updates.append(update._replace(row=row))
                self.context.quarantine(batch, alarms["row"][alarms["incident"] > 0])
            updates += self.ledger.settle(self.context.moment)
            done += len(batch.flows)
        return updates

    def _not_accepted(self, alarms: np.ndarray, batch: Batch) -> np.ndarray:
        if not (self._rules and len(alarms)):
            return alarms
        flows = batch.flows[alarms["row"]]
        peers, portless = texts_of(flows["peer"]), ~np.isin(flows["protocol"], (TCP, UDP))
        names = {peer: self.names.get(peer) for peer in peers.unique()}
        columns = {
            "time": flows["time"],
            "host": texts_of(flows["host"]),
            "peer": peers,
            "peer_name": peers.replace_strict(names, return_dtype=pl.String),
            "port": pl.Series(flows["port"], dtype=pl.Int32).set(pl.Series(portless), None),
            "behaviour": pl.Series(BEHAVIOURS).gather(alarms["behaviour"]),
        }
        covered = self._rules.covers(pl.DataFrame(columns))
        self.accepted += int(covered.sum())
        return alarms[~covered]
