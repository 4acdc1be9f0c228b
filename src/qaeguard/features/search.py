"""Finds the bin of a number or a category, in a few instructions.

A number's leading bits name a bucket, and one vector comparison counts that bucket's few edges.
A category is known by its 64-bit hash.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qaeguard.features.arrow import (
    Array,
    array_of,
    chunks,
    first_number,
    is_valid,
    items,
    text_hash,
)
from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.simd import LANES, WINDOW, count_at_most, repeats

MISSING, UNSEEN = 0, 1
_BUCKETS = 2048
_OUTLYING = 7  # So many edges at each end lie far from all values, and get no bucket of their own.
_RUN = 512


class Index(NamedTuple):
    """The edges and the categories of all columns.

    Attributes:
        edges: (columns, width) the upper edge of each bin; NaN for `MISSING` and after the last.
        starts: (columns, buckets) the lowest bin in each bucket. Bucket 0 is `MISSING`'s.
        rules: (columns, 3) the size under which keys are linear, the first bucket's key, and the
            buckets to a key.
        slots: (slots, 2) hash tables of hashes beside their bins; a free slot has `UNSEEN`.
        tables: (columns, 2) the first slot of each column's table, and its size; 0 for a number.
    """

    edges: np.ndarray
    starts: np.ndarray
    rules: np.ndarray
    slots: np.ndarray
    tables: np.ndarray


def _key(value: Any, scale: Any) -> Any:
    """Map float32 values to keys in order, roughly as a signed logarithm would."""
    size = np.float32(np.abs(value) + scale).view(np.int32) - np.float32(scale).view(np.int32)
    return np.copysign(np.float32(np.int32(size)), value)


_compiled_key = routine(_key)


def index_of(columns: Sequence[np.ndarray | tuple[str, ...]]) -> Index:
    """Index each column's rising edges, or its vocabulary."""
    sizes = np.array([8 << len(c).bit_length() if isinstance(c, tuple) else 0 for c in columns])
    index = Index(
        np.full((len(columns), 1 + max(map(len, columns)) + WINDOW), np.nan),
        np.zeros((len(columns), 1 + _BUCKETS), np.uint16),
        np.zeros((len(columns), 3), np.float32),
        np.full((sizes.sum(), 2), UNSEEN, np.uint64),
        np.column_stack([sizes.cumsum() - sizes, sizes]).astype(np.uint64),
    )
    for place, column in enumerate(columns):
        if isinstance(column, tuple):
            for chunk, start in chunks(pl.Series(column, dtype=pl.String).to_frame()):
                _enter(chunk, UNSEEN + 1 + start, index, place)
        else:
            _index_edges(column, index, place)
    return index


def _index_edges(edges: np.ndarray, index: Index, column: int) -> None:
    with np.errstate(over="ignore"):
        single = edges.astype(np.float32)
    scale = np.abs(single).min(where=np.abs(single) > 1e-9, initial=1.0)
    keys = _key(single, scale)
    outlying = min(_OUTLYING, len(edges) // 4)
    first = keys[outlying]
    density = np.float32(_BUCKETS - 1) / max(keys[-1 - outlying] - first, np.float32(1))
    buckets = ((keys - first) * density).clip(0, _BUCKETS - 1).astype(np.intp)
    counts = np.bincount(buckets, minlength=_BUCKETS)
    index.edges[column, 1 : 1 + len(edges)] = edges
    index.starts[column, 1:] = 1 + counts.cumsum() - counts
    index.rules[column] = scale, first, density


@routine
def _bucket(value: float, scale: Any, first: Any, density: Any) -> Any:
    single = np.float32(value + (value - value))  # Infinity becomes NaN.
    place = (_compiled_key(single, scale) - first) * density
    place = place if place > np.float32(0) else np.float32(0)
    place = place if place < np.float32(_BUCKETS - 1) else np.float32(_BUCKETS - 1)
    return np.int32(place if single == single else np.float32(-1)) + 1


@routine
def _bin(value: float, bucket: int, index: Index, column: int) -> Any:
    bin = np.uint64(index.starts[np.uint64(column), np.uint64(bucket)])
    while True:
        passed = count_at_most(index.edges, column, bin, value)
        bin += passed
        if passed < np.uint64(WINDOW):
            return bin


@routine
def _locate_numbers(
    values: np.ndarray, row: int, index: Index, column: int, out: np.ndarray
) -> None:
    """Write the bins of values[row], which are a column's."""
    scale, first, density = index.rules[column, 0], index.rules[column, 1], index.rules[column, 2]
    own, size = values[row], values.shape[1]
    for run in range(0, size, _RUN):  # The buckets have a loop of their own, which is vectorised.
        end = min(run + _RUN, size)
        for k in range(np.uint64(run), np.uint64(end)):
            out[k] = _bucket(own[k], scale, first, density)
        for start in range(run, end, LANES):
            if 0 < start <= size - LANES and repeats(values, row, start):
                bin = out[start - 1]
                for k in range(np.uint64(start), np.uint64(start + LANES)):
                    out[k] = bin
            else:
                for k in range(np.uint64(start), np.uint64(min(start + LANES, end))):
                    out[k] = _bin(own[k], out[k], index, column)


@routine
def _slot(key: np.uint64, slots: np.ndarray, first: np.uint64, size: np.uint64) -> Any:
    """Return the slot that holds a hash, or else the free one that would."""
    probe = key
    while True:
        slot = first + (probe & (size - np.uint64(1)))
        if (slots[slot, 0] == key) | (slots[slot, 1] == np.uint64(UNSEEN)):
            return slot
        probe += np.uint64(1)


@kernel
def _enter(chunk: int, first_bin: int, index: Index, column: int) -> None:
    """Put a chunk of a vocabulary into the column's hash table."""
    texts = array_of(chunk, 0)
    for row in range(texts.length):
        key = text_hash(texts, row)
        slot = _slot(key, index.slots, index.tables[column, 0], index.tables[column, 1])
        index.slots[slot, 0], index.slots[slot, 1] = key, first_bin + row


@routine
def _locate_texts(texts: Array, index: Index, column: int, out: np.ndarray) -> int:
    first, size, unseen = index.tables[column, 0], index.tables[column, 1], 0
    for row in range(texts.length):
        bin = np.int64(MISSING)
        if not texts.has_nulls or is_valid(texts, row):
            bin = np.int64(index.slots[_slot(text_hash(texts, row), index.slots, first, size), 1])
        out[row] = bin
        unseen += int(bin == UNSEEN)
    return unseen


@kernel
def locate_chunk(chunk: int, start: int, index: Index, out: np.ndarray) -> int:
    """Write the bins of one of a frame's `chunks` to out[:, start:], and count the unseen texts."""
    unseen = 0
    for column in range(len(out)):
        array, bins = array_of(chunk, column), out[column, start:]
        if index.tables[column, 1]:
            unseen += _locate_texts(array, index, column, bins)
            continue
        values = items(first_number(array), array.length, np.float64)
        _locate_numbers(values, 0, index, column, bins)
        if array.has_nulls:
            for row in range(array.length):
                bins[row] *= is_valid(array, row)
    return unseen


@kernel
def locate_columns(values: np.ndarray, index: Index, out: np.ndarray) -> None:
    """Write the bins of numbers (columns, rows)."""
    for column in range(len(out)):
        _locate_numbers(values, column, index, column, out[column])


@kernel
def locate_rows(values: np.ndarray, index: Index, out: np.ndarray) -> None:
    """Write the bins of a few whole rows (rows, columns), whose categories are bins already."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, rules = values[row, column], index.rules
            if index.tables[column, 1]:
                out[column, row] = value
            else:
                bucket = _bucket(value, rules[column, 0], rules[column, 1], rules[column, 2])
                out[column, row] = _bin(value, bucket, index, column)
