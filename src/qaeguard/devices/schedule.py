"""Cutting a measurement's rows into jobs, so that every job that was paid for is found again.

Rows are hashed in blocks whose size depends on the shots alone. A job holds a run of blocks, as
many as the day's calibration gives lines for, and is named by their hashes.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qaeguard.devices.journal import job_key

MOST_BLOCKS = 64  # In one job, which bounds the names that resuming has to try.


class Job(NamedTuple):
    """Some rows of a measurement, under their name in the journal."""

    key: str
    rows: slice
    paid: bool


class Blocks(NamedTuple):
    """A measurement's rows, hashed in blocks of `size`.

    Attributes:
        variant: what else tells this run's jobs from others with the same blocks.
        takes_format_1: whether a job of format 1, one unpacked block named by its hash, will do.
    """

    hashes: list[str]
    size: int
    variant: Any
    takes_format_1: bool

    def jobs(self, blocks_per_job: int, is_paid: Callable[[str], bool] | None) -> Iterator[Job]:
        """Yield jobs that cover all rows; those that are paid for keep the rows that they had."""
        start = 0
        while start < len(self.hashes):
            found = None
            if is_paid:
                found = next((named for named in self._names(start) if is_paid(named[0])), None)
            stop = start + min(blocks_per_job, MOST_BLOCKS)
            key, stop = found or (self._name(start, stop), stop)
            yield Job(key, slice(start * self.size, stop * self.size), found is not None)
            start = stop

    def _name(self, start: int, stop: int) -> str:
        return job_key([self.variant, self.hashes[start:stop]])

    def _names(self, start: int) -> Iterator[tuple[str, int]]:
        """Yield the name and the end of each job that could begin at a block."""
        for stop in range(min(start + MOST_BLOCKS, len(self.hashes)), start, -1):
            yield self._name(start, stop), stop
        if self.takes_format_1:
            yield self.hashes[start], start + 1


def hash_blocks(
    definition: list[Any], shared: np.ndarray, rows: np.ndarray, size: int
) -> list[str]:
    """Return the hash of each block of rows, with its position and all that defines its counts."""
    return [
        job_key([*definition, start], shared, rows[start : start + size])
        for start in range(0, len(rows), size)
    ]
