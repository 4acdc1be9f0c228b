"""The geometry of the hosts' timelines, which share one axis of whole hours."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from qaeguard.hosts.clock import DAY, HOUR
from qaeguard.hosts.findings import NO_SEVERITY, Findings, Host
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.records import TIMELINE_HOURS

HEIGHT = 100  # Of the tallest bar, in the picture's units. An hour is one unit wide.
_LOWEST = 3  # An hour with one flow must not look empty.
_FEWEST_HOURS = 6
_STRAGGLERS = 0.002  # Long connections that began before a log did are under this share of it.
_MOST_TICKS = 7
_TICK_HOURS = (1, 2, 3, 6, 12, 24)
_MARGIN = 3.0  # Percent of the axis at each end, where a label would be cut off.


class Chart(NamedTuple):
    """One host's flows in each hour. Heights go by the square root, so a flood hides nothing.

    Attributes:
        paths: the bars as SVG paths, by the severity of each hour's worst incident.
        peak: the flows of the busiest hour.
        usual: the height of the host's usual flows in an active hour, if those are known.
    """

    paths: dict[str, str]
    peak: int
    usual: float | None


class Span(NamedTuple):
    """Where an incident lies on the axis, in percent."""

    left: float
    width: float
    detected: float | None


def _bars(host: Host, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a host's active hours, counted from a start, and its flows in each."""
    places = np.arange(len(host.hourly)) + round((host.hourly_start - start) / HOUR)
    shown = (host.hourly > 0) & (places >= 0)
    return places[shown], host.hourly[shown]


class Axis(NamedTuple):
    """A log's last hours, as many as hosts remember. `cut` says that the log has earlier ones."""

    start: float
    hours: int
    cut: bool

    @classmethod
    def of(cls, findings: Findings) -> Axis:
        """Return the axis of the log's last week, less any nearly empty hours at its start."""
        hosts = findings.hosts
        start = min((host.hourly_start for host in hosts), default=0.0)
        end = max((host.hourly_start + HOUR * len(host.hourly) for host in hosts), default=0.0)
        # A flow counts in the hour of its start, and may end much later.
        end = max(end, HOUR * math.ceil(min(findings.last_seen or 0, end + DAY) / HOUR))
        start = max(start, end - TIMELINE_HOURS * HOUR)
        flows = np.zeros(round((end - start) / HOUR))
        for host in hosts:
            places, counts = _bars(host, start)
            flows[places] += counts
        busy = start + HOUR * flows.cumsum().searchsorted(_STRAGGLERS * flows.sum())
        firsts = (incident.first_seen // HOUR * HOUR for incident in findings.incidents)
        start = max(start, min([float(busy), *firsts]))
        hours = max(round((end - start) / HOUR), _FEWEST_HOURS)
        return cls(start, hours, cut=any(host.first_seen < start for host in hosts))

    def _percent(self, time: float) -> float:
        return round(100 * (time - self.start) / (self.hours * HOUR), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """Return the places of some round hours, each with its time or, at midnight, its date."""
        step = HOUR * next(step for step in _TICK_HOURS if self.hours <= step * _MOST_TICKS)
        ticks = []
        for tick in np.arange(self.start // step * step, self.start + self.hours * HOUR, step):
            time, place = datetime.fromtimestamp(tick, UTC), self._percent(tick)
            if _MARGIN <= place <= 100 - _MARGIN:
                ticks.append((place, f"{time:%H:%M}" if time.hour else f"{time.day} {time:%b}"))
        return ticks

    def span(self, incident: Incident) -> Span | None:
        """Return an incident's place, unless it lies outside the axis."""
        left, right = self._percent(incident.first_seen), self._percent(incident.last_seen)
        if right < 0 or left > 100:
            return None
        left, right, detected = max(left, 0), min(right, 100), self._percent(incident.detected)
        return Span(left, round(right - left, 2), detected if 0 <= detected <= 100 else None)

    def chart(self, host: Host) -> Chart:
        """Return a host's bars."""
        places, counts = _bars(host, self.start)
        severities, starts = np.full(len(places), NO_SEVERITY, object), self.start + HOUR * places
        for incident in reversed(host.incidents):  # The worst comes last, and so stays.
            during = (incident.first_seen < starts + HOUR) & (starts <= incident.last_seen)
            severities[during & (not incident.accepted)] = incident.severity
        peak = int(counts.max(initial=0))
        usual = host.usual.hourly(host.usual.flows) if host.usual else 0
        scale = HEIGHT / math.sqrt(max(peak, usual, 1))
        heights = np.maximum(np.rint(scale * np.sqrt(counts)), _LOWEST).astype(int)
        paths: dict[str, str] = {}
        for severity, place, height in zip(
            severities, places.tolist(), heights.tolist(), strict=True
        ):
            paths[severity] = paths.get(severity, "") + f"M{place}.5 0v-{height}"
        level = round(scale * math.sqrt(usual), 1) if usual else None
        return Chart(paths, peak, level)
