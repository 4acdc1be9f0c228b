"""Working on chunks in parallel, and taking the results in order."""

from collections.abc import Callable, Iterator

import polars as pl

from qaeguard.flows.chunks import Chunk
from qaeguard.threads import new_pool


def in_order[T](work: Callable[[Chunk], T], chunks: Iterator[Chunk]) -> Iterator[T]:
    """Run `work` on threads, cutting only a few chunks ahead."""
    workers = min(pl.thread_pool_size(), 6) + 1  # One more covers the waits for the GIL.
    with new_pool(workers) as pool:
        yield from pool.map(work, chunks, buffersize=workers + 1)
