"""Puts a log into the order in which its flows ended, with each flow once.

Sensors log a flow some minutes after its end at most, and the context copes with that. A log that
was shuffled, sorted by host or joined from several is sorted here, on disk if it is large.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import IO

import numpy as np

from qaeguard.errors import InputError
from qaeguard.hosts.clock import MINUTE
from qaeguard.hosts.packing import FLOW, UNUSABLE
from qaeguard.hosts.repeats import Repeats
from qaeguard.hosts.units import count_text

log = logging.getLogger("qaeguard")

RUN = 400_000  # The flows that decide whether to sort, and that are sorted at a time.
_LATE = 6 * MINUTE  # Zeek waits five minutes for an idle connection.
_MOST_LATE = 0.05
_MOST_MISSED = 0.02  # The share of the flows that may be counted twice.


def _ends(flows: np.ndarray) -> np.ndarray:
    return flows["time"] + flows["duration"]


def is_disordered(parts: list[np.ndarray]) -> bool:
    """Tell whether too many of a log's first packed flows come too late."""
    starts, ends, scopes = (
        np.concatenate([np.empty(0), *map(column, parts)])
        for column in (lambda part: part["time"], _ends, lambda part: part["scope"])
    )
    starts, ends = starts[scopes != UNUSABLE], ends[scopes != UNUSABLE]
    clock = np.maximum.accumulate(np.minimum(starts[1:], starts[:-1]))
    return int(np.count_nonzero(ends[1:] < clock - _LATE)) > _MOST_LATE * len(ends)


def _take(parts: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
    taken = []
    while count > 0 and (part := next(parts, None)) is not None:
        taken.append(part)
        count -= len(part)
    return taken


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    flows = np.concatenate(parts)
    return flows.take(np.lexsort([flows["port"], flows["peer"][:, 1], _ends(flows)]))


def _blocks(file: IO[bytes], start: int, stop: int, size: int) -> Iterator[np.ndarray]:
    for at in range(start, stop, size):
        file.seek(at * FLOW.itemsize)
        yield np.frombuffer(file.read(min(size, stop - at) * FLOW.itemsize), FLOW)


def _merged(runs: list[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """Merge sorted runs that come in blocks."""
    heads = {run: next(run) for run in runs}
    while heads:
        limit = min(_ends(block[-1:])[0] for block in heads.values())
        ready = []
        for run, block in list(heads.items()):
            count = _ends(block).searchsorted(limit, side="right")
            ready.append(block[:count])
            heads[run] = block[count:] if count < len(block) else next(run, block[:0])
        heads = {run: block for run, block in heads.items() if len(block)}
        yield _sorted(ready)


def in_log_order(packed: Iterable[np.ndarray], run: int = RUN) -> Iterator[np.ndarray]:
    """Yield packed flows as they come or, if their start is far out of order, all sorted."""
    parts = (part for part in packed if len(part))
    taken = _take(parts, run)
    if not is_disordered(taken):
        yield from chain(taken, parts)
        return
    with tempfile.TemporaryFile() as file:
        bounds = [0]
        while taken:
            flows = _sorted(taken)
            file.write(flows.view(np.uint8))
            bounds.append(bounds[-1] + len(flows))
            taken = _take(parts, run)
        size = max(run // len(bounds), 64)
        yield from _merged([_blocks(file, *span, size) for span in pairwise(bounds)])


def each_once(packed: Iterable[np.ndarray], repeats: Repeats | None = None) -> Iterator[np.ndarray]:
    """Yield packed flows without their repeats, and refuse a long stretch that comes again."""
    repeats, count = repeats or Repeats(), 0
    for part in packed:
        flows, count = repeats.without(part), count + len(part)
        if repeats.missed > _MOST_MISSED * count:
            raise InputError(
                "a long stretch of flows comes twice, as when a log lies beside its packed copy; "
                "name each log once"
            )
        yield flows
    if repeats.dropped:
        log.warning("Left out %s of earlier flows.", count_text(repeats.dropped, "exact repeat"))
