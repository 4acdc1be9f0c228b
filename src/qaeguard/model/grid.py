"""Each column's values, cut into cells. Encodings are tables from a cell to an amplitude.

A number's cell is 1 + the count of edges at or under it; a category's is 2 + its place in the
vocabulary, or 1 if training never saw it. Cell 0 is a missing or infinite value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.simd import WINDOW, count_at_most

MISSING, UNSEEN = 0, 1
MAX_COLUMNS = 2000
MAX_CATEGORIES = 800
_EVEN_STEPS = 256  # Across the training range, in signed log1p.
_BEYOND = 0.25  # The cells go on this share of the range past both of its ends.
_QUANTILES = 128
_EXACT_VALUES = 128  # The commonest values get a cell of their own, as ports and sizes need.
_BUCKETS = 2048


def signed_log(values: np.ndarray) -> np.ndarray:
    """Return sign(v) log(1 + |v|)."""
    return np.sign(values) * np.log1p(np.abs(values))


def signed_exp(logs: np.ndarray) -> np.ndarray:
    """Undo `signed_log`, and stay finite."""
    return np.sign(logs) * np.expm1(np.minimum(np.abs(logs), 700))


@dataclass(frozen=True, eq=False)
class Column:
    """A feature: a number with the `edges` of its cells, or a category with its `vocabulary`."""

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
    def fit(cls, series: pl.Series) -> "Column":
        """Cut a column of distinct rows."""
        if series.dtype == pl.String:
            counts = series.drop_nulls().rename("value").value_counts()
            common = counts.sort("count", "value", descending=[True, False]).head(MAX_CATEGORIES)
            return cls(series.name, None, tuple(common["value"]))
        numbers = series.to_numpy()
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
        """The number of cells."""
        return 2 + len(self.vocabulary if self.edges is None else self.edges)

    @cached_property
    def centers(self) -> np.ndarray:
        """The middle (size,) of each cell of a number, in signed log1p; NaN for the missing."""
        assert self.edges is not None
        logs = signed_log(self.edges)
        return np.concatenate([[np.nan], logs[:1], (logs[1:] + logs[:-1]) / 2, logs[-1:]])

    @property
    def exact(self) -> np.ndarray:
        """Which cells (size,) hold a single value."""
        if self.edges is None:
            return np.arange(self.size) > UNSEEN
        single = np.nextafter(self.edges[:-1], np.inf) == self.edges[1:]
        return np.concatenate([[False, False], single, [False]])

    @cached_property
    def codes(self) -> dict[str | None, int]:
        """The cell of each category."""
        return {None: MISSING} | {value: cell for cell, value in enumerate(self.vocabulary, 2)}


class _Index(NamedTuple):
    """Shortens the search of the edges: a value's leading bits name a bucket of few edges.

    Attributes:
        edges: (columns, width) filled up with NaN.
        starts: (columns, buckets) the count of edges before each bucket.
        rules: (columns, 3) the first bucket's key, the bits to drop, and the bits of the scale
            under which keys are linear; zeros for a category.
    """

    edges: np.ndarray
    starts: np.ndarray
    rules: np.ndarray


@routine
def _key(value: float, scale_bits: int) -> Any:
    """Map floats to integers in order, roughly as a signed logarithm would."""
    scale = np.int64(scale_bits).view(np.float64)
    size = (np.float64(abs(value) + scale).view(np.int64) - scale_bits) >> 2
    return -size if value < 0 else size


def _index_of(edges: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    sizes = np.abs(edges)
    scale = np.float64(np.clip(sizes.min(where=sizes > 1e-9, initial=1.0), 1e-9, 1.0))
    keys = ((sizes + scale).view(np.int64) - scale.view(np.int64)) >> 2
    keys = np.where(edges < 0, -keys, keys)
    shift = (int(keys[-1] - keys[0]) // _BUCKETS).bit_length()
    counts = np.bincount((keys - keys[0]) >> shift, minlength=_BUCKETS)
    return counts.cumsum() - counts, [keys[0], shift, scale.view(np.int64)]


@routine
def _cell(value: float, index: _Index, column: int) -> int:
    key = _key(value, index.rules[column, 2]) - index.rules[column, 0]
    bucket = np.uint64(min(max(key >> index.rules[column, 1], 0), _BUCKETS - 1))
    count = np.int64(index.starts[column, bucket])
    while True:
        passed = count_at_most(index.edges, column, count, value)
        count += passed
        if passed < WINDOW:
            return (int(count) + 1) * (abs(value) < np.inf)


@kernel
def _locate(values: np.ndarray, index: _Index, column: int, out: np.ndarray) -> None:
    for row in range(len(values)):
        out[row] = _cell(values[row], index, np.uint64(column))


@kernel
def _locate_row(values: np.ndarray, index: _Index, out: np.ndarray) -> None:
    """Locate one row's numbers; its categories come as their cells."""
    for column in range(len(values)):
        numeric = index.rules[column, 2] != 0
        out[column, 0] = _cell(values[column], index, column) if numeric else values[column]


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of all features."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pl.DataFrame) -> "Grid":
        """Cut the columns of a frame of Float64 and String."""
        if not 0 < frame.width <= MAX_COLUMNS:
            raise InputError(f"a model takes 1 to {MAX_COLUMNS:,} features, got {frame.width:,}")
        return cls(tuple(map(Column.fit, frame)))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each feature's name, and "number" or "category"."""
        return {c.name: "category" if c.edges is None else "number" for c in self.columns}

    @cached_property
    def width(self) -> int:
        """The most cells of any column."""
        return max(column.size for column in self.columns)

    @cached_property
    def _index(self) -> _Index:
        count = len(self.columns)
        edges = np.full((count, self.width + WINDOW), np.nan)
        index = _Index(
            edges, np.zeros((count, _BUCKETS), np.uint16), np.zeros((count, 3), np.int64)
        )
        for place, column in enumerate(self.columns):
            if column.edges is not None:
                edges[place, : len(column.edges)] = column.edges
                index.starts[place], index.rules[place] = _index_of(column.edges)
        return index

    @cached_property
    def _enums(self) -> dict[str, pl.Enum]:
        return {c.name: pl.Enum(c.vocabulary) for c in self.columns if c.edges is None}

    def cells(self, frame: pl.DataFrame) -> np.ndarray:
        """Return the cells (columns, rows) of a frame that `tables.conform` gave."""
        cells = np.empty((len(self.columns), frame.height), np.uint16)
        for place, series in enumerate(frame):
            if series.dtype == pl.String:
                codes = series.cast(self._enums[series.name], strict=False).to_physical()
                cells[place] = (codes.cast(pl.UInt16) + 2).fill_null(UNSEEN).to_numpy()
                if series.has_nulls():
                    cells[place] *= series.is_not_null().to_numpy()
            else:
                values = np.ascontiguousarray(series.to_numpy())
                values.flags.writeable = False  # One kind of array, so one compilation.
                _locate(values, self._index, place, cells[place])
        return cells

    @cached_property
    def _categories(self) -> list[tuple[int, dict[str | None, int]]]:
        return [(place, c.codes) for place, c in enumerate(self.columns) if c.edges is None]

    def row(self, flow: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return one flow's numbers (columns,) and cells (columns, 1)."""
        values = list(map(flow.__getitem__, self.kinds))
        for place, codes in self._categories:
            values[place] = codes.get(values[place], UNSEEN)
        numbers, cells = np.array(values, np.float64), np.empty((len(values), 1), np.uint16)
        _locate_row(numbers, self._index, cells)
        return numbers, cells
