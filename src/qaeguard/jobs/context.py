"""Gives flows the columns of their context, for the models that are trained with it.

Files are parsed in parallel, the context is kept in one pass in order, and the work that follows
runs in parallel again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.flows.io.pool import in_order
from qaeguard.hosts.context import Context
from qaeguard.hosts.home import Home
from qaeguard.hosts.packing import MULTICAST, pack
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.ordering import RUN, is_disordered
from qaeguard.labels import NEITHER
from qaeguard.model.model import Model

MAX_UNORDERED = 3_000_000  # The flows of a log out of order are all held while they are sorted.

type _Packed = tuple[Flows, np.ndarray]


def _packed(home: Home, model: Model | None, flows: Flows) -> _Packed | None:
    if not len(flows):
        return None
    if flows.lacking or flows.connections is None:
        raise InputError(f"context across flows needs times and addresses: {flows.lacking}")
    return flows, pack(flows.connections, home)


def _first(parts: Iterator[_Packed], count: int) -> list[_Packed]:
    """Take parts until they hold over `count` flows."""
    taken = []
    while count >= 0 and (part := next(parts, None)):
        taken.append(part)
        count -= len(part[1])
    return taken


def _sorted_context(parts: list[_Packed]) -> Iterator[tuple[Flows, pl.DataFrame]]:
    """Keep the context in the order in which flows ended, and give it back in the input's."""
    packed = np.concatenate([rows for _, rows in parts])
    if len(packed) > MAX_UNORDERED:
        raise InputError(
            f"context needs flows in the order of time, and at most {MAX_UNORDERED:,} can be "
            "sorted here; sort the log, and name its files from the oldest to the newest"
        )
    order = np.argsort(packed["time"] + packed["duration"], kind="stable")
    columns, start = Context().columns(packed[order])[np.argsort(order)], 0
    for flows, _ in parts:
        yield flows, columns.slice(start, len(flows))
        start += len(flows)


def _context_of(parts: Iterator[_Packed], home: Home) -> Iterator[tuple[Flows, pl.DataFrame]]:
    first = _first(parts, RUN)
    if first and not any((rows["scope"] <= MULTICAST).any() for _, rows in first):
        raise InputError(f"no flow comes from the home network, {home}; name it with --home")
    if is_disordered([rows for _, rows in first]):
        yield from _sorted_context(first + _first(parts, MAX_UNORDERED))
        return
    context = Context()
    for flows, rows in chain(first, parts):
        yield flows, context.columns(rows)


def with_context(
    inputs: Inputs,
    model: Model | None,
    subnets: Sequence[str],
    *,
    labelled: bool,
    cluster: str | None = None,
) -> Iterator[Flows]:
    """Yield the input's flows in order, with the context columns after their own features."""
    home, everything = Home.parse(subnets), replace(inputs, keep=None)
    parts = everything.map(
        partial(_packed, home), model, labelled=labelled, keep_neither=True, cluster=cluster
    )
    for flows, columns in _context_of(filter(None, parts), home):
        # Flows that have no label, or that a split holds out, are still the context of the others.
        kept = np.ones(len(flows), bool) if flows.labels is None else flows.labels != NEITHER
        if inputs.keep:
            kept[kept] = inputs.keep(flows.take(kept))
        enriched = replace(flows, features=flows.features.hstack(columns))
        yield enriched if kept.all() else enriched.take(kept)
    inputs.tally, inputs.choices = everything.tally, everything.choices


def map_in_context[T](
    inputs: Inputs,
    work: Callable[[Any, Flows], T],
    model: Model,
    *,
    labelled: bool,
    cluster: str | None = None,
) -> Iterator[T]:
    """Do as `Inputs.map` does, for a model that was trained with context."""
    flows: Any = with_context(inputs, model, model.home, labelled=labelled, cluster=cluster)
    return in_order(partial(work, model), flows)
