"""The random draws that traffic is made of: sizes that span decades, and times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qaeguard.hosts.clock import DAY, HOUR, MINUTE

type Span = tuple[float, float]
MAX_FLOWS = 30_000  # Of one activity.


class Dice(np.random.Generator):
    """A seeded generator with a few more distributions."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.random() < probability

    def between(self, low: float, high: float, size: int | None = None) -> Any:
        """Draw from a log-uniform distribution."""
        return np.exp(self.uniform(np.log(low), np.log(high), size))

    def count(self, low: int, high: int) -> int:
        """Draw a whole number from `low` to `high`, the smaller ones more often."""
        return int(self.between(low, high + 1))

    def around(self, median: Any, spread: float, size: int | None = None) -> Any:
        """Draw from a log-normal distribution."""
        return median * np.exp(spread * self.standard_normal(size))

    def pick[T](self, options: Sequence[T]) -> T:
        """Draw one of some options."""
        return options[int(self.integers(len(options)))]

    def weighted[T](self, weights: Mapping[T, float]) -> T:
        """Draw one of some options, by their weights."""
        totals = np.cumsum(list(weights.values()))
        return list(weights)[totals.searchsorted(self.random() * totals[-1])]

    def periodic(self, span: Span, period: float, jitter: float = 0.0) -> np.ndarray:
        """Return times whose gaps vary evenly by the share `jitter` of the period."""
        count = min(int((span[1] - span[0]) / period) + 2, MAX_FLOWS)
        gaps = period * (1 + jitter * self.uniform(-1, 1, count)) + self.exponential(0.02, count)
        times = span[0] + gaps.cumsum() - gaps[0] * self.random()
        return times[times < span[1]]

    def scattered(self, span: Span, gap: float) -> np.ndarray:
        """Return the times of a Poisson process with a mean gap."""
        end = min(span[1], span[0] + MAX_FLOWS * gap)
        return np.sort(self.uniform(span[0], end, self.poisson((end - span[0]) / gap)))

    def part_of(self, span: Span, seconds: float) -> Span:
        """Return a period of at most some length that starts within a span."""
        start = self.uniform(*span)
        return start, min(start + seconds, span[1])

    def sessions(self, span: Span, daily: float, length: float) -> list[Span]:
        """Return the periods in which a person uses something, mostly by day."""
        starts = self.scattered((span[0] - 3 * length, span[1]), DAY / (1.6 * daily))
        awake = (starts % DAY > 8 * HOUR) & (starts % DAY < 22 * HOUR)
        starts = starts[awake | (self.random(len(starts)) < 0.1)]
        ends = starts + self.around(length, 0.8, len(starts)).clip(MINUTE, 12 * HOUR)
        periods = zip(starts.clip(span[0]), ends.clip(max=span[1]), strict=True)
        return [(start, end) for start, end in periods if start < end]
