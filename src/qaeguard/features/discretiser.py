"""Each column's values, cut into bins. Encodings are tables from a bin to an amplitude.

A number's bin is 1 + the count of edges at or under it; a category's is 2 + its place in the
vocabulary, or 1 if training never saw it. Bin 0 is a missing or infinite value.

The rules of a column live here, so every interface applies them: which texts mean a missing value,
whether letter case counts, and that a number has the same bin in single and double precision.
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
from qaeguard.features.arrow import chunks
from qaeguard.features.search import (
    MISSING,
    UNSEEN,
    Index,
    index_of,
    locate_chunk,
    locate_columns,
    locate_rows,
)
from qaeguard.features.tables import conform
from qaeguard.missing import MISSING as MISSING_TEXTS
from qaeguard.quantum.jit import mapped

MAX_COLUMNS = 2000
MAX_CATEGORIES = 800
_EVEN_STEPS = 256  # Across the training range, in signed log1p.
# Past both ends of that range the bins double in width, up to four times the range.
_BEYOND = 2.0 ** np.arange(11) / _EVEN_STEPS
_QUANTILES = 128
_EXACT_VALUES = 128  # The commonest values get a bin of their own, as ports and sizes need.
# Zeek's and Argus's flags, whose letter case has meaning even if training saw only one case.
_FLAG_COLUMNS = ("history", "flgs")
_LARGEST = 3e38  # Nearly the largest float32.


def signed_log(values: np.ndarray) -> np.ndarray:
    """Return sign(v) log(1 + |v|)."""
    return np.sign(values) * np.log1p(np.abs(values))


def signed_exp(logs: np.ndarray) -> np.ndarray:
    """Undo `signed_log`, and stay finite."""
    return np.sign(logs) * np.expm1(np.minimum(np.abs(logs), 700))


def _single(values: np.ndarray) -> np.ndarray:
    return values.clip(-_LARGEST, _LARGEST).astype(np.float32)


def _edges_under(values: np.ndarray) -> np.ndarray:
    """Return the least float64 that rounds to each float32, so that rounding crosses no edge."""
    halfway = (values.astype(np.float64) + np.nextafter(values, -np.inf)) / 2
    return np.where(halfway.astype(np.float32) == values, halfway, np.nextafter(halfway, np.inf))


def case_twins(categories: Sequence[str]) -> list[str]:
    """Return the categories that differ from another only in letter case."""
    copies = Counter(value.lower() for value in categories)
    return [value for value in categories if copies[value.lower()] > 1]


def case_counts(name: str, categories: Sequence[str]) -> bool:
    """Tell whether letter case has meaning in a column with these categories."""
    return name.lower() in _FLAG_COLUMNS or bool(case_twins(categories))


@dataclass(frozen=True, eq=False)
class Column:
    """A feature: a number with the `edges` of its bins, or a category with its `vocabulary`.

    Attributes:
        case_sensitive: a category in another letter case is another category.
    """

    name: str
    edges: np.ndarray | None = None
    vocabulary: tuple[str, ...] = ()
    case_sensitive: bool = True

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
    def fit(cls, series: pl.Series) -> Column:
        """Cut a column of Float64 or String."""
        if series.dtype == pl.String:
            counts = series.drop_nulls().rename("value").value_counts()
            common = counts.sort("count", "value", descending=[True, False]).head(MAX_CATEGORIES)
            vocabulary = tuple(common["value"])
            return cls(series.name, None, vocabulary, case_counts(series.name, vocabulary))
        numbers = series.to_numpy()
        values, repeats = np.unique(_single(numbers[np.isfinite(numbers)]), return_counts=True)
        if not len(values):
            return cls(series.name, np.zeros(1))
        low, high = signed_log(values[[0, -1]].astype(np.float64))
        places = np.r_[-_BEYOND, (np.arange(_EVEN_STEPS) + 0.5) / _EVEN_STEPS, 1 + _BEYOND]
        even = _single(signed_exp(low + ((high - low) or 1.0) * places))
        mass = np.sqrt(repeats).cumsum()
        quantiles = values[mass.searchsorted(np.linspace(0, mass[-1], _QUANTILES))]
        repeated = np.flatnonzero(repeats > 1)
        exact = values[repeated[np.argsort(-repeats[repeated], kind="stable")[:_EXACT_VALUES]]]
        starts = np.concatenate([even, quantiles, exact, np.nextafter(exact, np.inf)])
        return cls(series.name, _edges_under(np.unique(starts)))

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

    @cached_property
    def exact(self) -> np.ndarray:
        """Which bins (size,) hold a single value."""
        if self.edges is None:
            return np.arange(self.size) > UNSEEN
        starts = _single(self.edges)
        single = np.nextafter(starts[:-1], np.inf) == starts[1:]
        return np.concatenate([[False, False], single, [False]])

    @cached_property
    def codes(self) -> dict[str | None, int]:
        """The bin of each category."""
        return {None: MISSING} | {value: bin for bin, value in enumerate(self.vocabulary, 2)}

    @cached_property
    def lower_codes(self) -> dict[str, int]:
        """The bin of each category in lower case, unless letter case counts."""
        if self.case_sensitive:
            return {}
        return {value.lower(): self.codes[value] for value in self.vocabulary}


@dataclass(frozen=True, eq=False)
class Discretiser:
    """The bins of all features.

    Attributes:
        missing: the texts that stand for a missing value, in lower case.
    """

    columns: tuple[Column, ...]
    missing: tuple[str, ...] = MISSING_TEXTS

    @classmethod
    def fit(cls, frame: pl.DataFrame, votes: np.ndarray | int = 1) -> Discretiser:
        """Cut the columns of a frame that `conform` gave, whose rows count `votes` times each."""
        if not 0 < frame.width <= MAX_COLUMNS:
            raise InputError(f"a model takes 1 to {MAX_COLUMNS:,} features, got {frame.width:,}")
        again = np.arange(frame.height).repeat(np.subtract(votes, 1))
        return cls(tuple(mapped(Column.fit, pl.concat([frame, frame[again]]).get_columns())))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each feature's name, and "number" or "category"."""
        return {c.name: "category" if c.edges is None else "number" for c in self.columns}

    def conform(self, table: Any) -> pl.DataFrame:
        """Return the features of a user's table, in order and of their types."""
        if isinstance(table, pl.DataFrame) and self._signature == (table.columns, table.dtypes):
            return table
        return conform(table, self.kinds, self.missing)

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
        return index_of([c.vocabulary if c.edges is None else c.edges for c in self.columns])

    @cached_property
    def _categories(self) -> dict[int, dict[str | None, int]]:
        return {place: c.codes for place, c in enumerate(self.columns) if c.edges is None}

    def category_bin(self, place: int, text: str) -> int:
        """Return the bin of a text in the column at `place`, however it is spelt."""
        column, bare = self.columns[place], text.strip()
        if (bin := column.codes.get(text) or column.codes.get(bare)) is not None:
            return bin
        if bare.lower() in self.missing:
            return MISSING
        return column.lower_codes.get(bare.lower(), UNSEEN)

    def _respell(self, place: int, series: pl.Series, bins: np.ndarray) -> None:
        """Give the unseen texts that are other spellings of known ones their bins."""
        if len(rows := np.flatnonzero(bins == UNSEEN)):
            texts = series.gather(rows)
            found = {text: self.category_bin(place, text) for text in texts.unique()}
            if any(bin != UNSEEN for bin in found.values()):
                bins[rows] = texts.replace_strict(found).to_numpy()

    def bins(self, frame: pl.DataFrame) -> np.ndarray:
        """Return the bins (columns, rows) of a frame that `conform` gave."""
        if frame.dtypes != self._signature[1]:  # The kernel reads the frame's memory unchecked.
            raise TypeError("bins takes a frame that conform gave")
        bins = np.empty((len(self.columns), frame.height), np.uint16)
        unseen = sum(
            locate_chunk(chunk, start, self._index, bins) for chunk, start in chunks(frame)
        )
        if unseen:
            for place in self._categories:
                self._respell(place, frame.to_series(place), bins[place])
        return bins

    def bins_of_numbers(self, columns: np.ndarray) -> np.ndarray:
        """Return the bins of a matrix (columns, rows), where all features are numbers."""
        if self._categories or len(columns) != len(self.columns):
            raise InputError(f"the model's features are not {len(columns)} numbers")
        bins = np.empty(columns.shape, np.uint16)
        locate_columns(np.require(columns, np.float64, ("C", "A", "W")), self._index, bins)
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
                if (bin := codes.get(row[place])) is None:
                    if not isinstance(row[place], str):
                        raise TypeError("a category is text")
                    bin = self.category_bin(place, row[place])
                row[place] = bin
        numbers = np.array(rows, np.float64)
        bins = np.empty(numbers.shape[::-1], np.uint16)
        locate_rows(numbers, self._index, bins)
        return numbers, bins
