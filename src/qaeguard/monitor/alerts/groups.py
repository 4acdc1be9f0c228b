"""Few alerts for the flow model's alarms that join no incident: one for each source and window.

An incident belongs to a home host, so these are alarms from outside or from an unknown source.
"""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Describe, Event
from qaeguard.monitor.state import Changes, State

WINDOW = 86_400.0
MAX_GROUPS = 10_000  # Past this, the oldest group is closed early.
# New alerts a second, and how many may come at once. Alarms past this share one alert.
RATE, BURST = 1_000, 20_000
_FOLDED = "*"  # That alert's place in the table; a host's starts with a space.
_SEVERITIES = {"attack": "high", "novel": "medium", "folded": "high"}


@dataclass(eq=False)
class Group:
    """The alarms of one host in one window. The field names are part of the state's format.

    Attributes:
        key: its place in the table.
        id: the alert's id.
        end: the flow time at which the window ends.
        first: the time of the earliest alarm.
        last: the time of the latest.
        count: the alarms so far.
        reported: the count in the last record written.
        updates: the records written.
        rank: of its most suspect flow: the score, plus 1 for the verdict `attack`.
        flow: that flow, described.
    """

    key: str
    id: str
    end: float
    first: float
    last: float
    count: int = 0
    reported: int = 0
    updates: int = 0
    rank: float = -1.0
    flow: Event = field(default_factory=dict)

    def report(self) -> Event:
        """Give the alert as it stands."""
        folded = self.key == _FOLDED
        facts = {
            "id": self.id,
            "update": self.updates,
            "count": self.count,
            "first_seen": eve.timestamp(self.first),
            "last_seen": eve.timestamp(self.last),
            "folded": "true" if folded else None,
        }
        self.reported, self.updates = self.count, self.updates + 1
        kind = "folded" if folded else eve.fact(self.flow, "verdict")
        return eve.alert(self.flow, kind, _SEVERITIES[kind], facts)

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Group:
        """Read a group from the state."""
        return cls(**saved)


class Groups:
    """The open groups. A group is reported at once, and again at its end if it has grown.

    Attributes:
        opened: the alerts raised in this run.
        folded: the alarms that were past the limit on new alerts.
    """

    def __init__(self, state: State, window: float = WINDOW) -> None:
        self.window, self.opened, self.folded = window, 0, 0
        now = time.monotonic()
        # Each group with the time, by this machine's clock, at which it closes at the latest.
        self._open = OrderedDict(
            (key, (group, now + window))
            for key, group in state.load("group", Group.restored).items()
        )
        self._changed: set[str] = set()
        self._tokens, self._refilled = float(BURST), now

    def __len__(self) -> int:
        return len(self._open)

    def changes(self) -> Changes:
        """Give what must be saved so that no count is lost."""
        changed, self._changed = self._changed, set()
        held = self._open
        return {("group", key): vars(held[key][0]) if key in held else None for key in changed}

    def add(self, alarms: pl.DataFrame, describe: Describe) -> list[Event]:
        """Count alarms, as `Batch.alarms` gives them, and give the alerts that are due."""
        now = time.monotonic()
        self._tokens = min(self._tokens + RATE * (now - self._refilled), BURST)
        self._refilled = now
        alarms = alarms.with_columns(
            key=" " + pl.col("src_ip").fill_null("").str.head(200),
            rank=pl.col("score") + (pl.col("verdict") == "attack"),
        )
        effects = _Effects(alarms)
        unplaced = np.ones(alarms.height, bool)
        for key, rows in self._hosts(alarms):
            unplaced[rows[: self._place(key, rows, effects)]] = False
        if len(rows := np.flatnonzero(unplaced)):
            self.folded += len(rows)
            group = self._open[_FOLDED][0] if _FOLDED in self._open else None
            effects.count(group or self._start(_FOLDED, rows[0], effects), rows)
        self._changed.update(group.key for group in effects.touched)
        return effects.alerts(describe)

    def _hosts(self, alarms: pl.DataFrame) -> list[tuple[str, np.ndarray]]:
        """Give the rows of each host that has a group or may get one, the loudest first."""
        hosts = (
            alarms.select("key", "rank")
            .with_row_index()
            .group_by("key", maintain_order=True)
            .agg("index", pl.len(), pl.col("rank").max())
        )
        if hosts.height > self._tokens:
            known = pl.col("key").is_in(pl.Series(list(self._open), dtype=pl.String).implode())
            hosts = hosts.sort("len", "rank", descending=True)
            hosts = hosts.filter(known | ((~known).cum_sum() <= self._tokens))
        rows = hosts.explode("index")["index"].to_numpy()
        ends = hosts["len"].cum_sum().to_list()
        return list(zip(hosts["key"], np.split(rows, ends), strict=False))

    def _place(self, key: str, rows: np.ndarray, effects: _Effects) -> int:
        """Count one host's alarms into its windows, and give how many found a place."""
        # Logs are not in time order: a late flow joins the window that is open.
        clock = np.maximum.accumulate(effects.times[rows])
        done = 0
        if key in self._open and self.window:
            group = self._open[key][0]
            if done := int(clock.searchsorted(group.end)):
                effects.count(group, rows[:done])
        while done < len(rows) and self._tokens >= 1:
            self._tokens -= 1
            group = self._start(key, rows[done], effects)
            stop = max(int(clock.searchsorted(group.end)) if self.window else 0, done + 1)
            effects.count(group, rows[done:stop])
            done = stop
        return done

    def _start(self, key: str, row: int, effects: _Effects) -> Group:
        if key in self._open:
            effects.due[self._open.pop(key)[0]] = None
        seen = float(effects.times[row])
        group = Group(key, "", seen + self.window, seen, seen)
        self._open[key] = group, time.monotonic() + self.window
        effects.firsts[group], effects.due[group] = int(row), None
        self.opened += 1
        return group

    def expire(self, clock: float | None = None) -> list[Event]:
        """Close the groups whose window is over by this machine's time, or by the log's `clock`."""
        now, events = time.monotonic(), []
        while self._open:
            group, deadline = next(iter(self._open.values()))
            passed = clock is not None and clock > group.end + self.window
            if not (passed or now >= deadline or len(self._open) > MAX_GROUPS):
                break
            del self._open[group.key]
            self._changed.add(group.key)
            if group.count > group.reported:
                events.append(group.report())
        return events

    def flush(self) -> list[Event]:
        """Report every count that has grown; the groups stay open."""
        grown = [group for group, _ in self._open.values() if group.count > group.reported]
        self._changed.update(group.key for group in grown)
        return [group.report() for group in grown]


def _alert_id(flow: Mapping[str, Any]) -> str:
    """Name an alert after its first flow, wherever and whenever that is read."""
    names = ("flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto", "line")
    values = [flow[name] for name in (*names, "time" if flow["timed"] else "score")]
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


class _Effects:
    """What one batch of alarms does to the groups, so that flows are described together."""

    def __init__(self, alarms: pl.DataFrame) -> None:
        self._alarms = alarms
        self.times, self._ranks = alarms["time"].to_numpy(), alarms["rank"].to_numpy()
        self.touched: set[Group] = set()
        self.due: dict[Group, None] = {}
        self.firsts: dict[Group, int] = {}
        self._worst: dict[Group, int] = {}

    def count(self, group: Group, rows: np.ndarray) -> None:
        times, worst = self.times[rows], int(rows[self._ranks[rows].argmax()])
        group.count += len(rows)
        group.first = min(group.first, float(times.min()))
        group.last = max(group.last, float(times.max()))
        self.touched.add(group)
        if (rank := float(self._ranks[worst])) > group.rank:
            if rank > 1 >= group.rank:  # An attack does not wait behind a novel flow.
                self.due[group] = None
            group.rank, self._worst[group] = rank, worst

    def alerts(self, describe: Describe) -> list[Event]:
        if self._worst:
            flows = describe(self._alarms["row"].gather(list(self._worst.values())).to_list())
            for group, flow in zip(self._worst, flows, strict=True):
                group.flow = flow
        if self.firsts:
            firsts = self._alarms[list(self.firsts.values())].iter_rows(named=True)
            for group, first in zip(self.firsts, firsts, strict=True):
                group.id = _alert_id(first)
        due = sorted((g for g in self.due if g.count > g.reported), key=lambda g: g.first)
        return [group.report() for group in due]
