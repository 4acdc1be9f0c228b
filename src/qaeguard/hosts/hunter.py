"""The whole hunt on a stream of flows: context, scores, rules and incidents."""

import io
from collections.abc import Iterable, Sequence
from typing import IO, Any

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
from qaeguard.hosts.machines import Machines
from qaeguard.hosts.names import Names
from qaeguard.hosts.packing import TCP, UDP
from qaeguard.hosts.rules import Rules
from qaeguard.model.model import Model


class Hunter:
    """Finds incidents in packed flows.

    The same flows in the same order give the same result, however they are cut into calls, and
    whether or not a snapshot is restored between them.

    Attributes:
        names: the names of addresses, for evidence and for rules about domains.
        machines: who held which address when, as DHCP logs tell.
        accepted: how many alarms the rules have covered.
    """

    def __init__(self, rules: Rules | None = None, judge: Judge | None = None) -> None:
        self.names, self.machines = Names(), Machines()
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

    def name(self, sightings: Iterable[Sequence[Any]]) -> None:
        """Take `names.Sighting`s, in the order of their logs and before the flows they concern."""
        for kind, time, address, name, mac, asker in sightings:
            if kind == "link":
                self.machines.link(mac, address)
            elif kind == "lease":
                if name:
                    self.machines.name(mac, name)
                if address:
                    self.machines.lease(mac, address, time)
                if name and address:
                    self.names.add(time, address, name, confirmed=False)
            else:
                self.names.add(time, address, name, kind == "confirmed", asker)

    def host_name(self, identity: int) -> str | None:
        """Return what the host of an incident calls itself in DHCP."""
        machine = self.machines.get(identity)
        return machine.name if machine else None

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
        return findings_of(self.context, self.ledger, self.machines, self.accepted)

    def save(self, stream: IO[bytes]) -> None:
        """Write all that the hunter remembers, except its rules, a megabyte at a time."""
        extra = {
            "accepted": self.accepted,
            "learning": self.learning,
            "names": self.names.to_json(),
            "machines": self.machines.to_json(),
        }
        snapshots.save(stream, self.context, self.ledger, extra)

    def snapshot(self) -> bytes:
        """Return what `save` writes."""
        self.save(stream := io.BytesIO())
        return stream.getvalue()

    @classmethod
    def restore(cls, content: bytes | IO[bytes], rules: Rules | None = None) -> Hunter:
        """Return the hunter of a snapshot. A stream must be buffered, and need not seek."""
        hunter, stream = cls(), io.BytesIO(content) if isinstance(content, bytes) else content
        snapshots.load(stream, hunter.context, hunter.ledger, hunter._restore_extra)
        hunter.rules = rules
        return hunter

    def _restore_extra(self, extra: dict[str, Any]) -> None:
        self.accepted, self.learning = extra["accepted"], extra["learning"]
        for row in extra["names"]:
            self.names.add(*row)
        self.machines.load(extra["machines"])

    def _end_baseline(self) -> None:
        if self.learning:
            self.context.end_baseline()
            self.ledger, self.accepted, self.learning = Ledger(self.names), 0, False

    def _take(self, flows: np.ndarray) -> list[Update]:
        updates, done = [], 0
        for batch in self.context.batches(self.machines.identify(flows)):
            alarms = self._not_accepted(self._judge.alarms(batch), batch)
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
        columns = {
            "time": flows["time"],
            "host": texts_of(flows["host"]),
            "peer": peers,
            "port": pl.Series(flows["port"], dtype=pl.Int32).set(pl.Series(portless), None),
            "behaviour": pl.Series(BEHAVIOURS).gather(alarms["behaviour"]),
        }
        # A rule may cover any of a peer's confirmed names, so an alarm gets a row for each.
        named = peers.unique() if self.names else ()
        pairs = [(peer, name) for peer in named for name in self.names.confirmed(peer)]
        names = pl.DataFrame(pairs, {"peer": pl.String, "peer_name": pl.String}, orient="row")
        rows = pl.DataFrame(columns).with_row_index().join(names, on="peer", how="left")
        covered = np.zeros(len(alarms), bool)
        covered[rows["index"].to_numpy()[self._rules.covers(rows)]] = True
        self.accepted += int(covered.sum())
        # Were it learnt as usual, it would stay quiet after its rule has gone.
        self.context.quarantine(batch, alarms["row"][covered])
        return alarms[~covered]
