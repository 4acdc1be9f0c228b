"""Finds the bin of a number or a category, in a few instructions.

A number's leading bits name a bucket, and one vector comparison counts that bucket's few edges.
A category is known by its 64-bit hash, which polars gives several times faster than a code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.simd import WINDOW, count_at_most

_BUCKETS = 2048
_RUN = 256


class Index(NamedTuple):
    """The edges of all columns.

    Attributes:
        edges: (columns, width) filled up with NaN.
        starts: (columns, buckets) the count of edges before each bucket.
        rules: (columns, 3) the first bucket's key, the bits to drop, and the bits of the scale
            under which keys are linear; zeros for a column without edges.
    """

    edges: np.ndarray
    starts: np.ndarray
    rules: np.ndarray


def index_of(columns: Sequence[np.ndarray | None], width: int) -> Index:
    """Index each column's rising edges, of which there are fewer than `width`."""
    index = Index(
        np.full((len(columns), width + WINDOW), np.nan),
        np.zeros((len(columns), _BUCKETS), np.uint16),
        np.zeros((len(columns), 3), np.int64),
    )
    for place, edges in enumerate(columns):
        if edges is None:
            continue
        sizes = np.abs(edges)
        scale = np.float64(sizes.min(where=sizes > 1e-9, initial=1.0))
        keys = ((sizes + scale).view(np.int64) - scale.view(np.int64)) >> 2
        keys = np.where(edges < 0, -keys, keys)
        shift = (int(keys[-1] - keys[0]) // _BUCKETS).bit_length()
        counts = np.bincount((keys - keys[0]) >> shift, minlength=_BUCKETS)
        index.edges[place, : len(edges)] = edges
        index.starts[place] = counts.cumsum() - counts
        index.rules[place] = keys[0], shift, scale.view(np.int64)
    return index


@routine
def _bucket(value: float, first: int, shift: int, scale_bits: int) -> Any:
    """Map floats to buckets in order, roughly as a signed logarithm would."""
    scale = np.int64(scale_bits).view(np.float64)
    size: Any = (np.float64(abs(value) + scale).view(np.int64) - scale_bits) >> 2
    return np.uint16(min(max(((-size if value < 0 else size) - first) >> shift, 0), _BUCKETS - 1))


@routine
def _bin(value: float, bucket: int, index: Index, column: int) -> Any:
    count = np.int64(index.starts[np.uint64(column), bucket])
    while True:
        passed = count_at_most(index.edges, column, count, value)
        count += passed
        if passed < WINDOW:
            return count + 1


@kernel
def locate(values: np.ndarray, index: Index, column: int, out: np.ndarray) -> None:
    """Write 1 + the count of the column's edges at or under each value, or 0 if not finite."""
    first, shift, scale = index.rules[column, 0], index.rules[column, 1], index.rules[column, 2]
    for start in range(0, len(values), _RUN):  # Three loops, so that two can be vectorised.
        run, bins = values[start : start + _RUN], out[start : start + _RUN]
        for row in range(len(run)):
            bins[row] = _bucket(run[row], first, shift, scale)
        for row in range(len(run)):
            bins[row] = _bin(run[row], bins[row], index, column)
        for row in range(len(run)):
            bins[row] *= abs(run[row]) < np.inf


@kernel
def locate_rows(values: np.ndarray, index: Index, out: np.ndarray) -> None:
    """The same for a few whole rows (rows, columns); a column without edges is copied."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, rules = values[row, column], index.rules
            if rules[column, 2]:
                bucket = _bucket(value, rules[column, 0], rules[column, 1], rules[column, 2])
                out[column, row] = _bin(value, bucket, index, column) * (abs(value) < np.inf)
            else:
                out[column, row] = value


def hash_table(hashes: np.ndarray, bins: Sequence[int], unseen: int) -> np.ndarray:
    """Return (slots, 2) hashes beside their bins; a free slot has the bin `unseen`."""
    table = np.full((8 << len(hashes).bit_length(), 2), unseen, np.uint64)
    taken: set[int] = set()
    for key, bin in zip(hashes.tolist(), bins, strict=True):
        slot = key % len(table)
        while slot in taken:
            slot = (slot + 1) % len(table)
        taken.add(slot)
        table[slot] = key, bin
    return table


@kernel
def locate_hashes(hashes: np.ndarray, table: np.ndarray, unseen: int, out: np.ndarray) -> None:
    """Write the bin of each hash in a `hash_table`."""
    mask = np.uint64(len(table) - 1)
    for row in range(len(hashes)):
        slot = hashes[row] & mask
        while (table[slot, 0] != hashes[row]) & (table[slot, 1] != unseen):
            slot = (slot + np.uint64(1)) & mask
        out[row] = table[slot, 1]
