"""Finds the rows of a batch that have the same bins, so that a scan or a flood is scored once.

A row is known by the sum of its bins times random 64-bit numbers. Two rows that differ have the
same sum with a chance of at most 2⁻⁴⁸, and nobody who sends flows knows the numbers.
"""

import os

import numpy as np

from qaeguard.features.discretiser import MAX_COLUMNS
from qaeguard.features.encoding import Rows
from qaeguard.quantum.jit import kernel

_FACTORS = np.frombuffer(os.urandom(8 * MAX_COLUMNS), np.uint64)
_SLOT_BITS = 13  # A slot remembers the last row that fell into it.
_RUN = 1024
_FEWEST = 64  # Rows. With fewer, the search costs more than it can save.
_WORTHWHILE = 0.85  # Distinct rows are copied out if they are at most this share.


@kernel
def _number(
    bins: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
    slots: np.ndarray,
    firsts: np.ndarray,
    places: np.ndarray,
) -> int:
    """Count the distinct rows, and write each one's first row and each row's place among them."""
    for start in range(0, len(sums), _RUN):
        for column in range(len(bins)):
            factor = factors[column]
            for row in range(np.uint64(start), np.uint64(min(start + _RUN, len(sums)))):
                sums[row] += np.uint64(bins[column, row]) * factor
    count = 1  # Row 0 is the first, and every slot starts with it.
    for row in range(1, len(sums)):
        slot = sums[row] >> np.uint64(64 - _SLOT_BITS)
        earlier, slots[slot] = slots[slot], row
        new = sums[earlier] != sums[row]
        firsts[count], places[row] = row, count if new else places[earlier]
        count += new
    return count


@kernel
def _take(bins: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """The same as `np.take` along rows, in a third of the time."""
    for column in range(len(bins)):
        for place in range(len(rows)):
            out[column, place] = bins[column, rows[place]]


def distinct(rows: Rows) -> tuple[Rows, np.ndarray | None]:
    """Return rows with few repeats, and each row's place among them; None if all were kept."""
    columns, size = rows.bins.shape
    if size < _FEWEST or len(rows.given) or columns > len(_FACTORS):
        return rows, None
    sums, slots = np.zeros(size, np.uint64), np.zeros(1 << _SLOT_BITS, np.uint32)
    firsts, places = np.zeros(size, np.uint32), np.zeros(size, np.intp)
    count = _number(rows.bins, _FACTORS, sums, slots, firsts, places)
    if count > _WORTHWHILE * size:
        return rows, None
    bins = np.empty((columns, count), np.uint16)
    _take(rows.bins, firsts[:count], bins)
    return Rows.of(bins), places
