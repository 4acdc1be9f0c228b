"""What benign flows hold, in counts: enough to say how rare a value or a pair of values is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qaeguard.errors import InputError
from qaeguard.features.checks import check_shape
from qaeguard.features.discretiser import MISSING, Discretiser

LEVELS = 16  # For counting pairs, a column's bins are merged into this many levels.


@dataclass(frozen=True)
class Usual:
    """The typical benign value of one column and, if its values have an order, their range."""

    number: float | None = None
    category: str | None = None
    lowest: float | None = None
    highest: float | None = None

    @property
    def value(self) -> float | str | None:
        """The typical value."""
        return self.number if self.category is None else self.category


@dataclass(frozen=True, eq=False)
class Profile:
    """The benign training flows, counted by bin and by pairs of levels.

    Attributes:
        counts: (columns, bins) the flows in each bin.
        ordered: (columns,) which columns are quantities. Ports and categories are not.
        paired: (m,) the columns whose pairs were counted.
        levels: (m, bins) the level of each of their bins.
        pair_counts: (pairs, LEVELS, LEVELS) the flows with each two levels, for the pairs of
            `np.triu_indices(m, 1)`.
    """

    counts: np.ndarray
    ordered: np.ndarray
    paired: np.ndarray
    levels: np.ndarray
    pair_counts: np.ndarray

    def check(self, discretiser: Discretiser) -> None:
        """Refuse counts that do not fit the columns."""
        columns, size = len(discretiser.columns), len(self.paired)
        check_shape("the benign counts", self.counts, columns, discretiser.width)
        check_shape("the ordered columns", self.ordered, columns)
        check_shape("the levels", self.levels, size, discretiser.width)
        check_shape("the pairs' counts", self.pair_counts, size * (size - 1) // 2, LEVELS, LEVELS)
        known = np.isin(self.paired, range(columns)).all() and (self.levels < LEVELS).all()
        if not (known and self.flows > 0):
            raise InputError("the benign counts do not fit the model's columns")

    @cached_property
    def flows(self) -> float:
        """The benign flows that were counted."""
        return float(self.counts[0].sum(dtype=np.float64))

    @cached_property
    def shares(self) -> np.ndarray:
        """(columns, bins) the share of benign flows in each bin."""
        return self.counts.astype(np.float64) / self.flows

    @cached_property
    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        """The shares (columns, bins) at or under each bin, and at or over it; 1 if unordered."""
        numbers = self.shares * (np.arange(self.shares.shape[1]) != MISSING)
        under, over = numbers.cumsum(axis=1), numbers[:, ::-1].cumsum(axis=1)[:, ::-1]
        for tail in (under, over):
            tail[:, MISSING] = tail[~self.ordered] = 1
        return under, over

    @cached_property
    def rarity(self) -> np.ndarray:
        """(columns, bins) the share of benign flows whose value is as unusual as a bin's.

        Those are the flows in bins that hold no more, or else those further out in its tail.
        """
        rarer = np.empty(self.shares.shape)
        for column, shares in enumerate(self.shares):
            rising = np.sort(shares)
            rarer[column] = rising.cumsum()[rising.searchsorted(shares, side="right") - 1]
        return np.minimum(rarer, np.minimum(*self.tails))

    def pair_shares(self, bins: np.ndarray) -> np.ndarray:
        """Return the share (m, m, rows) of benign flows with each two of a flow's levels."""
        size = len(self.paired)
        levels = np.take_along_axis(self.levels, bins[self.paired], axis=1)
        first, second = np.triu_indices(size, 1)
        counts = self.pair_counts[np.arange(len(first))[:, None], levels[first], levels[second]]
        shares = np.ones((size, size, bins.shape[1]))
        shares[first, second] = shares[second, first] = counts / self.flows
        return shares
