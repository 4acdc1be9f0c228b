"""Each column's values, cut into bins. Encodings are tables from a bin to an amplitude.

A number's bin is 1 + the count of edges at or under it; a category's is 2 + its place in the
vocabulary, or 1 if training never saw it. Bin 0 is a missing or infinite value.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.features.search import Index, hash_table, index_of, locate, locate_hashes, locate_rows
from qaeguard.features.tables import conform

MISSING, UNSEEN = 0, 1
MAX_COLUMNS = 2000
MAX_CATEGORIES = 800
_EVEN_STEPS = 256  # Across the training range, in signed log1p.
_BEYOND = 0.25  # The bins go on this share of the range past both of its ends.
_QUANTILES = 128
_EXACT_VALUES = 128  # The commonest values get a bin of their own, as ports and sizes need.
_FEW_ROWS = 24  # Up to here, Python objects cost less than a call for each column.


def signed_log(values: np.ndarray) -> np.ndarray:
    """Return sign(v) log(1 + |v|)."""
    return np.sign(values) * np.log1p(np.abs(values))


def signed_exp(logs: np.ndarray) -> np.ndarray:
    """Undo `signed_log`, and stay finite."""
    return np.sign(logs) * np.expm1(np.minimum(np.abs(logs), 700))


@dataclass(frozen=True, eq=False)
class Column:
    """A feature: a number with the `edges` of its bins, or a category with its `vocabulary`."""

    name: str
    edges: np.ndarray | None = None
    vocabulary: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        edges = self.edges
        if edges is not None and not (
            edges.dtype == np.float64
            and 0 < len(edges) < 60_000
            and np.isfinite(edges).all()
            and (edges[1:] > edges[:-1]).all()
        ):
            raise InputError(f"the edges of column {self.name!r} must rise")

    @classmethod
    def fit(cls, series: pl.Series, votes: np.ndarray | int = 1) -> Column:
        """Cut a column of distinct rows, each of whose numbers counts `votes` times."""
        if series.dtype == pl.String:
            counts = series.drop_nulls().rename("value").value_counts()
            common = counts.sort("count", "value", descending=[True, False]).head(MAX_CATEGORIES)
            return cls(series.name, None, tuple(common["value"]))
        numbers = series.to_numpy().repeat(votes)
        values, repeats = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        if not len(values):
            return cls(series.name, np.zeros(1))
        low, high = signed_log(values[[0, -1]])
        steps = np.arange(-_BEYOND * _EVEN_STEPS, (1 + _BEYOND) * _EVEN_STEPS) + 0.5
        even = signed_exp(low + ((high - low) or 1.0) * steps / _EVEN_STEPS)
        mass = np.sqrt(repeats).cumsum()
        quantiles = values[mass.searchsorted(np.linspace(0, mass[-1], _QUANTILES))]
        top = np.argsort(-repeats, kind="stable")[:_EXACT_VALUES]
        exact = values[top[repeats[top] > 1]].clip(-1e300, 1e300)
        edges = np.concatenate([even, quantiles, exact, np.nextafter(exact, np.inf)])
        return cls(series.name, np.unique(edges))

    @property
    def size(self) -> int:
        """The number of bins."""
        return 2 + len(self.vocabulary if self.edges is None else self.edges)

    @cached_property
    def centers(self) -> np.ndarray:
        """The middle (size,) of each bin of a number, in signed log1p; NaN for the missing."""
        assert self.edges is not None
        logs = signed_log(self.edges)
        return np.concatenate([[np.nan], logs[:1], (logs[1:] + logs[:-1]) / 2, logs[-1:]])

    @property
    def exact(self) -> np.ndarray:
        """Which bins (size,) hold a single value."""
        if self.edges is None:
            return np.arange(self.size) > UNSEEN
        single = np.nextafter(self.edges[:-1], np.inf) == self.edges[1:]
        return np.concatenate([[False, False], single, [False]])

    @cached_property
    def codes(self) -> dict[str | None, int]:
        """The bin of each category."""
        return {None: MISSING} | {value: bin for bin, value in enumerate(self.vocabulary, 2)}

    @property
    def case_twins(self) -> list[str]:
        """The categories that differ from another only in letter case."""
        copies = Counter(value.lower() for value in self.vocabulary)
        return [value for value in self.vocabulary if copies[value.lower()] > 1]

    @cached_property
    def hashed(self) -> np.ndarray:
        """The same as a hash table."""
        hashes = pl.Series(list(self.codes), dtype=pl.String).hash().to_numpy()
        return hash_table(hashes, list(self.codes.values()), UNSEEN)


@dataclass(frozen=True, eq=False)
class Discretiser:
    """The bins of all features."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pl.DataFrame, votes: np.ndarray | int = 1) -> Discretiser:
        """Cut the columns of a frame of Float64 and String."""
        if not 0 < frame.width <= MAX_COLUMNS:
            raise InputError(f"a model takes 1 to {MAX_COLUMNS:,} features, got {frame.width:,}")
        return cls(tuple(Column.fit(series, votes) for series in frame))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each feature's name, and "number" or "category"."""
        return {c.name: "category" if c.edges is None else "number" for c in self.columns}

    @property
    def spellings(self) -> dict[str, dict[str, str]]:
        """The categories by their lower case, in each column where letter case has no meaning."""
        plain = (c for c in self.columns if c.vocabulary and not c.case_twins)
        return {c.name: {value.lower(): value for value in c.vocabulary} for c in plain}

    def conform(self, table: Any) -> pl.DataFrame:
        """Return the features of a user's table, in order and of their types."""
        if isinstance(table, pl.DataFrame) and self._signature == (table.columns, table.dtypes):
            return table
        return conform(table, self.kinds)

    @cached_property
    def _signature(self) -> tuple[list[str], list[pl.DataType]]:
        return list(self.kinds), [
            pl.String() if c.edges is None else pl.Float64() for c in self.columns
        ]

    @cached_property
    def width(self) -> int:
        """The most bins of any column."""
        return max(column.size for column in self.columns)

    @cached_property
    def _index(self) -> Index:
        return index_of([column.edges for column in self.columns], self.width)

    @cached_property
    def _categories(self) -> dict[int, dict[str | None, int]]:
        return {place: c.codes for place, c in enumerate(self.columns) if c.edges is None}

    def bins(self, frame: pl.DataFrame) -> np.ndarray:
        """Return the bins (columns, rows) of a frame that `conform` gave."""
        if 0 < frame.height <= _FEW_ROWS:
            return self.few([list(row) for row in frame.rows()])[1]
        bins = np.empty((len(self.columns), frame.height), np.uint16)
        for place, series in enumerate(frame.get_columns()):
            category = place in self._categories
            values = np.ascontiguousarray((series.hash() if category else series).to_numpy())
            values.flags.writeable = False  # One kind of array, so one compilation.
            if category:
                locate_hashes(values, self.columns[place].hashed, UNSEEN, bins[place])
            else:
                locate(values, self._index, place, bins[place])
        return bins

    @cached_property
    def _getter(self) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
        return itemgetter(*self.kinds, self.columns[0].name)  # One name alone gives no tuple.

    def values_of(self, flow: Mapping[str, Any]) -> list[Any]:
        """Return a flow's features in order."""
        return list(self._getter(flow)[:-1])

    def few(self, rows: Sequence[list[Any]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers (rows, columns) and the bins (columns, rows) of lists of values.

        Categories are replaced by their bins, in the lists too.
        """
        for row in rows:
            for place, codes in self._categories.items():
                if (bin := codes.get(row[place])) is None and not isinstance(row[place], str):
                    raise TypeError("a category is text")
                row[place] = UNSEEN if bin is None else bin
        numbers = np.array(rows, np.float64)
        bins = np.empty(numbers.shape[::-1], np.uint16)
        locate_rows(numbers, self._index, bins)
        return numbers, bins
