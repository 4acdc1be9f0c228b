"""A hash table of fixed size for kernels, which keeps what is worth the most when it is full.

A key belongs to one set of eight ways. Each entry states until when it is worth keeping, and a new
key in a full set replaces the entry that expires first. Keys that come once, as those of a scan or
of spoofed sources do, therefore replace each other and not the long-lived entries of a baseline.
"""

from typing import Any, NamedTuple

import numpy as np

from qaeguard.quantum.jit import routine
from qaeguard.quantum.simd import prefetch

WAYS = 8
_ENTRY = np.dtype([("key", "u8"), ("row", "u4"), ("expiry", "u4")])
_MINUTE = 60.0


class Table(NamedTuple):
    """Rows by 64-bit keys.

    Attributes:
        entries: (sets, WAYS) each entry's key, its row, and its expiry in minutes.
        rows: the records, in the order of their first use. Row 0 stays blank.
        used: (1,) the last row in use.
    """

    entries: np.ndarray
    rows: np.ndarray
    used: np.ndarray


def new_table(record: np.dtype, size: int) -> Table:
    """Return an empty table of `size` rows, a power of two. Memory is taken as rows are used."""
    entries = np.zeros((size // WAYS, WAYS), _ENTRY)
    return Table(entries, np.zeros(1 + size, record), np.zeros(1, np.int64))


def rows_in_use(table: Table) -> np.ndarray:
    """Return a view of the records that have a key."""
    return table.rows[1 : 1 + table.used[0]]


@routine
def mix(key: Any, part: Any) -> np.uint64:
    """Return the key of a key and one more integer."""
    mixed = (np.uint64(key) + np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(31)) ^ np.uint64(part)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(29))


@routine
def find(table: Table, key: np.uint64) -> np.uint32:
    """Return the row of a key, or 0."""
    ways = table.entries[key & np.uint64(len(table.entries) - 1)]
    for way in range(WAYS):
        if ways[way].key == key:
            return ways[way].row
    return np.uint32(0)


@routine
def _entry_for(table: Table, key: np.uint64) -> Any:
    """Return the entry that has a key, or else a free one, or else the one that expires first."""
    ways, victim = table.entries[key & np.uint64(len(table.entries) - 1)], 0
    for way in range(WAYS):
        if ways[way].key == key or ways[way].row == 0:
            return ways[way]
        victim = way if ways[way].expiry < ways[victim].expiry else victim
    return ways[victim]


@routine
def claim(table: Table, key: np.uint64) -> Any:
    """Return the entry of a key. A new key gets a blank row; `keep` it afterwards."""
    entry = _entry_for(table, key)
    if entry.row == 0:
        table.used[0] += 1
        entry.key, entry.row = key, table.used[0]
    elif entry.key != key:
        entry.key = key
        forget(table, entry)
    return entry


@routine
def expect(table: Table, key: np.uint64, soon: bool) -> None:
    """Have the processor fetch a key's set or, when its `claim` comes `soon`, its row."""
    if soon:
        prefetch(table.rows, _entry_for(table, key).row)
    else:
        ways = table.entries[key & np.uint64(len(table.entries) - 1)]
        for way in (0, WAYS // 2, WAYS - 1):
            prefetch(ways, way)


@routine
def forget(table: Table, entry: Any) -> None:
    """Make an entry new again."""
    table.rows[entry.row], entry.expiry = table.rows[0], 0


@routine
def is_new(entry: Any) -> bool:
    """Tell whether an entry has not been kept since it was claimed."""
    return entry.expiry == 0


@routine
def keep(entry: Any, until: float) -> None:
    """State that an entry is worth keeping at least until a time, in seconds."""
    entry.expiry = max(entry.expiry, np.uint32(1 + until * (1 / _MINUTE)))
