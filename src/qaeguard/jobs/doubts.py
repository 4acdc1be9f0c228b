"""Signs in a log that a hunt on it would mislead, for `hunt` and `watch` to tell."""

import logging
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from qaeguard.hosts.clock import MINUTE
from qaeguard.hosts.home import Home, likely_home
from qaeguard.hosts.packing import FLOW, FOREIGN, UNUSABLE
from qaeguard.hosts.units import duration_text

log = logging.getLogger("qaeguard")

_FEWEST_TIMES, _FEWEST_IPV6 = 100, 20  # The flows that it takes to tell.
_LEAST_OVERLAP = 10 * MINUTE
_GLOBAL_IPV6 = 0b001  # The first bits of a public address.


def _subnet(foreign: np.ndarray) -> str:
    return str(likely_home(np.concatenate([foreign["host"], foreign["host"], foreign["peer"]])))


def home_advice(home: Home, foreign: np.ndarray) -> str:
    """Suggest a subnet, from packed flows with no home address at either end."""
    subnet = _subnet(foreign)
    return f"the home network is {home}; if it should be {subnet}, add --home {subnet}"


def doubting_sensors(parts: Iterable[tuple[str, np.ndarray]]) -> Iterator[np.ndarray]:
    """Yield the packed flows of each sensor's parts, and then warn if two sensors overlap in time.

    Their records of one flow differ a little, so they cannot be left out as repeats.
    """
    spans: dict[str, tuple[float, float]] = {}
    for sensor, flows in parts:
        if len(times := flows["time"][flows["scope"] != UNUSABLE]):
            first, last = spans.get(sensor, (np.inf, -np.inf))
            spans[sensor] = min(first, times.min()), max(last, times.max())
        yield flows
    for one, other in combinations(spans, 2):
        starts, ends = zip(spans[one], spans[other], strict=True)
        if min(ends) - max(starts) > _LEAST_OVERLAP:
            log.warning(
                "The %s and %s logs cover the same time. If both saw the same traffic, it is "
                "counted twice, which can hide a beacon; then hunt in each alone.",
                one,
                other,
            )


class Doubts:
    """Looks at packed flows as they pass, and warns of each doubt once."""

    def __init__(self) -> None:
        self._times: np.ndarray | None = np.empty(0)
        self._ipv6: np.ndarray | None = np.empty(0, FLOW)

    def check(self, flows: np.ndarray) -> None:
        """Take the next flows."""
        self._check_times(flows)
        self._check_ipv6(flows)

    def _check_times(self, flows: np.ndarray) -> None:
        """Spreadsheets drop a time's seconds, or write it as 1.75180E+09."""
        if self._times is None:
            return
        times = self._times = np.append(self._times, flows["time"][flows["scope"] != UNUSABLE])
        if len(times) < _FEWEST_TIMES:
            return
        self._times, distinct = None, np.unique(times)
        step = np.gcd.reduce(np.rint(1000 * np.diff(distinct)).astype(np.int64)) / 1000
        if step >= MINUTE and 2 * len(distinct) < len(times):
            log.warning(
                "The log's times go in steps of %s, so beacons may be missed and floods invented. "
                "Use the original log, or save its times with their seconds.",
                duration_text(step),
            )

    def _check_ipv6(self, flows: np.ndarray) -> None:
        """Beside private IPv4 addresses, a site's IPv6 addresses are usually public."""
        if self._ipv6 is None:
            return
        foreign = np.flatnonzero(flows["scope"] == FOREIGN)
        public = foreign[flows["host"][foreign, 0] >> 61 == _GLOBAL_IPV6]
        self._ipv6 = np.concatenate([self._ipv6, flows.take(public)])
        if len(self._ipv6) >= _FEWEST_IPV6:
            log.warning(
                "Hosts with public IPv6 addresses are not examined. If %s is yours, name it with "
                "--home, and your other subnets too.",
                _subnet(self._ipv6),
            )
            self._ipv6 = None
