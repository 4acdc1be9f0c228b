"""From batches of flows to the alerts that are due, whatever the flows are read from."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Chunk
from qaeguard.flows.schema.connections import SCHEMA
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.namelogs import sightings_in
from qaeguard.hosts.packing import FLOW, FOREIGN, MULTICAST, pack
from qaeguard.hosts.rules import Rules
from qaeguard.jobs.doubts import Doubts, home_advice
from qaeguard.jobs.ordering import is_disordered
from qaeguard.model.assessment import ATTACK, VERDICTS
from qaeguard.model.model import Model
from qaeguard.monitor.alarms import Batch, log_clock, not_accepted
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.alerts.groups import WINDOW, Groups
from qaeguard.monitor.alerts.reports import Reports
from qaeguard.monitor.health import Health
from qaeguard.monitor.history import History
from qaeguard.monitor.state import State

log = logging.getLogger("qaeguard")

# After each such silence, in seconds, the log's clock is moved on, so that incidents can end.
SILENCE = 600.0
_NAME_EVERY = 1.0  # Seconds.
_HOME_SAMPLE = 20  # The fewest flows from which the home network is doubted.


def warm_up() -> None:
    """Raise an incident that nobody sees, so that the first real one waits for no kernel."""
    flow = {"time": 1.0, "src_ip": "10.0.0.1", "dest_ip": "192.0.2.1", "proto": 6, "dest_port": 23}
    Hunter().observe(pack(pl.DataFrame([flow], SCHEMA), Home(), np.array([ATTACK])))


class Detection:
    """The hunter's incidents, and groups for the flow model's alarms that can join none.

    Attributes:
        home: the subnets whose hosts are judged.
    """

    def __init__(self, state: State, health: Health, window: float | None) -> None:
        self._state, self._health, self._joining = state, health, window is None
        self.history = History(state)
        self.reports = Reports(state, self.history.hunter)
        self.groups = Groups(state, WINDOW if window is None else window)
        self.home, self._rules = Home(), Rules()
        self._heard: list[bytes] = []
        self._next_naming = 0.0
        self._first_flows: np.ndarray | None = np.empty(0, FLOW)
        self._doubts = Doubts()
        self._last_flow, self._silences = time.monotonic(), 0

    def obey(self, rules: Rules) -> list[Event]:
        """Take up rules, which close the incidents that they accept."""
        self._rules = rules
        self.history.obey(rules)
        return self.reports.reconcile()

    def prepare(self, model: Model | None) -> Callable[[Chunk], Batch]:
        """Give the work that a chunk needs before `take`, which can run on any thread."""
        return partial(Batch.of, model=model, home=self.home, joining=self._joining)

    def hear(self, blocks: Sequence[bytes], *, at_once: bool) -> None:
        """Take lines that may name addresses. Parsing is slow to start, so a trickle can wait."""
        self._heard += blocks
        if self._heard and (at_once or time.monotonic() >= self._next_naming):
            blocks = sorted(self._heard, key=lambda block: block.startswith(b"#"))  # JSON first.
            self._heard, self._next_naming = [], time.monotonic() + _NAME_EVERY
            self.history.name(sightings_in(b"".join(blocks), self.home))

    def take(self, batch: Batch) -> list[Event]:
        """Judge the next flows."""
        flows, packed = batch.flows, batch.packed
        self._health.count(flows.tally)
        events, joined = [], np.zeros(len(flows), bool)
        if packed is not None:
            events = self._hunt(batch, packed)
            if self._joining:
                joined = packed["scope"] <= MULTICAST
        if batch.assessment:
            events += self._take_alarms(batch, joined)
        return events

    def _hunt(self, batch: Batch, packed: np.ndarray) -> list[Event]:
        hunter, health = self.history.hunter, self._health
        self._check_start(packed, fatal=not batch.model and self.history.baseline is None)
        self._doubts.check(packed)
        self._last_flow, self._silences = time.monotonic(), 0
        # What the hunter counted in its baseline is forgotten at the first flow after it.
        accepted, refused = (0, 0) if hunter.learning else (hunter.accepted, hunter.ledger.refused)
        events = self.reports.alerts(self.history.observe(packed), batch.describe)
        health.accepted += hunter.accepted - accepted
        if hunter.ledger.refused > refused:
            health.folded += hunter.ledger.refused - refused
            events += self.reports.past_the_limit(float(np.median(packed["time"])))
        return events

    def _check_start(self, packed: np.ndarray, *, fatal: bool) -> None:
        """Look at a run's first flows, and say so if their order or the home network seems wrong.

        If `fatal`, and none is from a home host, the run ends before its position has moved.
        """
        if self._first_flows is None:
            return
        flows = self._first_flows = np.concatenate([self._first_flows, packed])
        if len(flows) < _HOME_SAMPLE:
            return
        self._first_flows, foreign = None, flows[flows["scope"] == FOREIGN]
        if is_disordered([flows]):
            log.warning(
                "The flows are not in the order of time, which can raise false incidents. "
                "qaeguard hunt sorts such a log, and watch does not."
            )
        if 2 * len(foreign) > len(flows):
            advice = home_advice(self.home, foreign)
            if fatal and not (flows["scope"] <= MULTICAST).any():
                raise InputError(f"no flow comes from a home host: {advice}")
            log.warning("Most flows have no home host at either end: %s.", advice)

    def _take_alarms(self, batch: Batch, joined: np.ndarray) -> list[Event]:
        """Count the flow model's alarms, and group those that the hunter has not `joined`."""
        health, events, alarms = self._health, [], batch.alarms()
        if alarms is not None:
            for verdict in VERDICTS[1:]:
                health.alarms[verdict] += int((alarms["verdict"] == verdict).sum())
            count = alarms.height
            alarms = not_accepted(alarms, self._rules, self.history.hunter.names)
            health.allowed += count - alarms.height
            strays = alarms.filter(~joined[alarms["row"]])
            if strays.height:
                folded = self.groups.folded
                events = self.groups.add(strays, batch.describe)
                health.folded += self.groups.folded - folded
        if health.rate:
            health.rate.add(len(batch.flows), alarms)
        return events + self.groups.expire(log_clock(batch.flows))

    def overdue(self) -> list[Event]:
        """Give the alerts that time alone has made due."""
        events = self.groups.expire()
        if (silences := int((time.monotonic() - self._last_flow) // SILENCE)) > self._silences:
            self._silences = silences
            events += self.reports.alerts(self.history.advance(silences * SILENCE))
        return events

    def save(self) -> None:
        """Save all that was learnt, in the transaction that saves the position."""
        self.hear([], at_once=True)
        self.history.save()
        self._state.store(self.reports.changes() | self.groups.changes())
        health = self._health
        health.alerts = self.reports.opened + self.groups.opened
        health.open_incidents = len(self.reports)
