"""Why a flow scored high: the features whose reset to a typical benign value lowers it most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from qaeguard.features.encoding import Rows

_WORTH_SAYING = 0.1  # A further reason must lower the log-odds by this share of all before it.
_TRIALS = 50_000  # Altered rows that are scored at a time.


def _shown(value: float | str | None) -> str:
    if value is None or value != value:
        return "unset"
    return (
        value if isinstance(value, str) else f"{value:.0f}" if abs(value) >= 1e5 else f"{value:g}"
    )


class Reason(NamedTuple):
    """A feature, its value in the flow, its benign range, and what it adds to the log-odds."""

    feature: str
    value: float | str | None
    benign: str
    weight: float

    def __str__(self) -> str:
        return f"{self.feature} = {_shown(self.value)} (benign: {self.benign})"


@dataclass(frozen=True)
class Usual:
    """What benign flows hold in one column: a typical number or category, and their range."""

    number: float | None
    category: str | None
    range: str

    @classmethod
    def of(cls, series: pl.Series) -> Usual:
        """Describe a column by its median and central 90%, or by its commonest values."""
        series = series.rename("value")
        if series.dtype == pl.String:
            counts = series.value_counts().sort("count", "value", descending=[True, False])
            common = counts["value"].head(3).to_list()
            return cls(None, common[0], ", ".join(map(_shown, common)) + ", …" * (len(counts) > 3))
        numbers = series.to_numpy()
        if not len(known := np.sort(numbers[np.isfinite(numbers)])):
            return cls(None, None, "unset")
        low, median, high = known[(np.array([0.05, 0.5, 0.95]) * len(known)).astype(int)].tolist()
        span = _shown(low) if low == high else f"{_shown(low)} to {_shown(high)}"
        if 2 * len(known) < len(numbers):
            return cls(None, None, f"unset, or {span}")
        return cls(median, None, span)

    @property
    def value(self) -> float | str | None:
        """The typical value."""
        return self.number if self.category is None else self.category


def greedy_resets(
    logit: Callable[[Rows], np.ndarray], rows: Rows, typical: Rows, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Reset each row's columns one by one, always the one that lowers its score most.

    Returns:
        The columns (rows, count) in that order, −1 where no more are worth saying, and the fall
        in log-odds that each gave.
    """
    width, size = rows.bins.shape
    chosen, falls = np.full((size, count), -1), np.zeros((size, count))
    step = max(1, _TRIALS // width)
    for start in range(0, size, step):
        live = np.arange(start, min(start + step, size))
        now = rows.take(live)
        level = logit(now)
        for turn in range(count):
            flows, columns = np.nonzero((now.bins != typical.bins).T)
            levels = np.full((len(live), width), np.inf)
            levels[flows, columns] = logit(_reset(now.take(flows), columns, typical))
            best, fall = levels.argmin(axis=1), level - levels.min(axis=1)
            floor = _WORTH_SAYING * falls[live].sum(axis=1).clip(0) if turn else -np.inf
            worth = np.flatnonzero(fall > floor)
            live, level = live[worth], (level - fall)[worth]
            chosen[live, turn], falls[live, turn] = best[worth], fall[worth]
            now = _reset(now.take(worth), best[worth], typical)
    return chosen, falls


def _reset(rows: Rows, columns: np.ndarray, typical: Rows) -> Rows:
    """Give each row the typical value in its one column of `columns`, in place."""
    for part, usual in zip(rows, typical, strict=True):
        if len(part):
            part[columns, np.arange(len(columns))] = usual[columns, 0]
    return rows
