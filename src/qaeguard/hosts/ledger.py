"""The open and the past incidents, and when each is worth an alert."""

from dataclasses import replace

import numpy as np

from qaeguard.hosts.accumulation import MAX_OPEN, accumulate, new_book
from qaeguard.hosts.clock import DAY
from qaeguard.hosts.context import Batch
from qaeguard.hosts.evidence import incident_of
from qaeguard.hosts.incidents import Incident, Update
from qaeguard.hosts.names import Names
from qaeguard.hosts.records import TOTALS
from qaeguard.hosts.rules import Rules

MAX_PAST = 10_000  # Past it, the weakest half of the older half is only counted.


class Ledger:
    """Turns alarms into incidents. The result does not depend on how the alarms are batched.

    Attributes:
        past: the incidents that have ended, in that order.
        dropped: how many more there were.
    """

    def __init__(self, names: Names) -> None:
        self.book, self._names = new_book(), names
        self.past: list[Incident] = []
        self.dropped = 0
        self._state, self._scratch = self.book.state[0], np.zeros(TOTALS[2])

    @property
    def _slots(self) -> np.ndarray:
        return np.flatnonzero(self.book.incidents["serial"][: self._state["slots"]])

    @property
    def refused(self) -> int:
        """How many alarms opened no incident because `MAX_OPEN` were open, none much weaker."""
        return int(self._state["refused"])

    def _incident(self, slot: int) -> Incident:
        return incident_of(self.book.incidents[slot], self._names)

    def open_incidents(self) -> list[Incident]:
        """Return the incidents that still go on."""
        return [self._incident(slot) for slot in self._slots]

    def add(self, alarms: np.ndarray, batch: Batch) -> list[Update]:
        """Take the `accumulation.ALARM`s of a batch, in the order of their rows."""
        updates, place, clock = [], np.zeros(2, np.int64), batch.notes["clock"]
        while place[0] < len(clock):
            accumulate(self.book, alarms, batch.flows, batch.notes, place, self._scratch)
            if (slot := self._state["opened"]) >= 0:
                row = int(alarms["row"][place[1] - 1])
                updates += self._open(slot, row, clock[row])
            elif place[0] < len(clock):
                updates += self.settle(clock[place[0]])
        return updates

    def _open(self, slot: int, row: int, moment: float) -> list[Update]:
        record = self.book.incidents[slot]
        record["reported"], self._state["opened"] = moment, -1
        self._state["due"] = min(self._state["due"], record["ends"], moment + DAY)
        updates = [Update("opened", self._incident(slot), row)]
        if self._state["open"] >= MAX_OPEN:
            slots = self._slots
            slots = slots[np.argpartition(self.book.incidents["peak"][slots], 1)]
            if len(slots) > MAX_OPEN:
                updates.append(Update("ended", self._close(slots[0])))
            self._state["weakest"] = self.book.incidents["peak"][slots[len(slots) - MAX_OPEN]]
        return updates

    def settle(self, moment: float) -> list[Update]:
        """Return the reports that are due by a moment of the clock, in order."""
        updates, records = [], self.book.incidents
        while moment >= self._state["due"]:
            slots = self._slots
            ends, escalations = records["ends"][slots], records["escalation"][slots]
            dues = np.minimum(np.minimum(ends, escalations), records["reported"][slots] + DAY)
            self._state["due"] = due = dues.min(initial=np.inf)
            if due > moment:
                break
            slot = slots[dues.argmin()]
            record = records[slot]
            if due == record["ends"]:
                updates.append(Update("ended", self._close(slot)))
                continue
            escalated = due == record["escalation"]
            updates.append(Update("escalated" if escalated else "ongoing", self._incident(slot)))
            record["reported"], record["escalation"] = due, np.inf
        return updates

    def accept(self, rules: Rules) -> None:
        """Close, without an alert, the open incidents that rules accept."""
        for slot in self._slots if rules else ():
            if rules.accepts(self._incident(slot)):
                self._close(slot, accepted=True)

    def _close(self, slot: int, *, accepted: bool = False) -> Incident:
        incident = replace(self._incident(slot), open=False, accepted=accepted)
        self.book.incidents[slot : slot + 1] = 0
        self._state["open"] -= 1
        self.past.append(incident)
        if len(self.past) > MAX_PAST:
            older = self.past[: MAX_PAST // 2]
            weakest = {i.id for i in sorted(older, key=lambda i: i.strength)[: MAX_PAST // 4]}
            self.past = [i for i in self.past if i.id not in weakest]
            self.dropped += len(weakest)
        return incident
