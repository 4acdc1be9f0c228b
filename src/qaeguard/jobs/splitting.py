"""Holding out about a fifth of the flows: whole captures, the latest, or random distinct rows."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.jobs.evaluating import check_read, labels_of
from qaeguard.jobs.inputs import Filter, Inputs
from qaeguard.jobs.traffic import Traffic
from qaeguard.model.settings import Settings
from qaeguard.report.metrics import Ranking

_SHARE = 0.2
_TRIES = 64  # Orders of the captures, among whose beginnings the held-out ones are chosen.


@dataclass(frozen=True)
class Split:
    """Which flows are held out.

    Attributes:
        held: marks them.
        description: says which they are.
        traffic: of both sides together.
    """

    held: Filter
    description: str
    traffic: Traffic

    def kept(self, flows: Flows) -> np.ndarray:
        """Mark the flows to train on."""
        return ~self.held(flows)


@contextmanager
def said_once() -> Iterator[None]:
    """Keep the passes over the same files from repeating each other's warnings."""
    log = logging.getLogger("qaeguard")
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _survey[T](
    inputs: Inputs, look: Callable[[Flows], T], join: Callable[[list[T]], T]
) -> tuple[T, Traffic]:
    def work(_: Any, flows: Flows) -> tuple[T, Traffic] | None:
        return (look(flows), Traffic.of(flows)) if len(flows) else None

    seen: list[T] = []
    traffic = Traffic()
    for part, more in filter(None, inputs.map(work, labelled=True)):
        seen, traffic = [join([*seen, part])], traffic + more
    check_read(inputs)
    return seen[0], traffic


def _by_capture(inputs: Inputs, settings: Settings) -> Split:
    def look(flows: Flows) -> pl.DataFrame:
        attack = labels_of(flows).astype(np.int64)
        return flows.captures.to_frame().with_columns(benign=1 - attack, attack=attack)

    sizes, traffic = _survey(inputs, look, lambda parts: pl.concat(parts).group_by("capture").sum())
    sizes = sizes.sort("capture")
    if sizes.height < 2:
        raise InputError(
            f"--split capture needs several files, or a capture column, but {inputs.names} is one "
            "capture; try --split time"
        )
    chosen = sizes["capture"][_fifth(sizes.drop("capture").to_numpy(), settings)].sort().to_list()
    listed = ", ".join(chosen[:10]) + ", …" * (len(chosen) > 10)
    return Split(
        lambda flows: flows.captures.is_in(chosen).to_numpy(),
        f"{len(chosen):,} of {sizes.height:,} captures: {listed}",
        traffic,
    )


def _fifth(sizes: np.ndarray, settings: Settings) -> np.ndarray:
    """Choose rows of `sizes` (captures, 2) that hold about a fifth of all flows and of each class.

    Training keeps some of each class that it needs.
    """
    random, totals = np.random.default_rng(settings.seed), sizes.sum(axis=0)
    needed = (totals > 0) & [True, not settings.benign_only]
    best, chosen = np.inf, None
    for _ in range(_TRIES):
        order = random.permutation(len(sizes))
        held = sizes[order[:-1]].cumsum(axis=0)
        shares = np.column_stack([held.sum(axis=1) / totals.sum(), held / totals.clip(1)])
        cost = abs(np.log(shares.clip(1e-3) / _SHARE)) @ [2, 1, 1]
        cost[(held == totals)[:, needed].any(axis=1)] = np.inf
        if cost.min() < best:
            best, chosen = cost.min(), order[: cost.argmin() + 1]
    if chosen is None:
        raise InputError(
            "no capture can be held out, as training would lose a whole class; "
            "try --split time or --split random"
        )
    return chosen


def _times(flows: Flows) -> np.ndarray:
    """Give each flow's start in seconds, or NaN."""
    if flows.connections is None:
        return np.full(len(flows), np.nan)
    return flows.connections["time"].to_numpy()


def _by_time(inputs: Inputs, settings: Settings) -> Split:
    reasons: list[str] = []

    def look(flows: Flows) -> Ranking:
        times = _times(flows)
        known = np.isfinite(times)
        if not known.any() and flows.lacking:
            reasons.append(flows.lacking)
        return Ranking.of(labels_of(flows)[known], times[known])

    order, traffic = _survey(inputs, look, Ranking.merge)
    if len(order.scores) < 2:
        reason = reasons[0] if reasons else f"{inputs.names} has none"
        raise InputError(
            f"--split time needs flows with different times, and {reason}. "
            "Or try --split capture or --split random"
        )
    earlier = order.counts.sum(axis=0).cumsum()
    cut = order.scores[abs(earlier[:-1] / earlier[-1] - (1 - _SHARE)).argmin()]
    timeless = inputs.tally.kept - earlier[-1]
    rest = f"; {timeless:,} without a time were trained on" if timeless else ""
    return Split(lambda flows: _times(flows) > cut, f"the latest flows{rest}", traffic)


def _drawn(seed: int, flows: Flows) -> np.ndarray:
    features = flows.features.select(sorted(flows.features.columns))
    return features.hash_rows(seed).to_numpy() < np.uint64(_SHARE * 2**64)


def _at_random(inputs: Inputs, settings: Settings) -> Split:
    held = partial(_drawn, settings.seed)
    count: int
    count, traffic = _survey(inputs, lambda f: len(labels_of(f)[held(f)]), lambda n: sum(n))
    if not 0 < count < inputs.tally.kept:
        raise InputError(f"{inputs.names} has too few distinct rows to hold out a fifth")
    return Split(held, "random distinct rows with all their copies, the kindest test", traffic)


_KINDS = {"capture": _by_capture, "time": _by_time, "random": _at_random}


def plan_split(inputs: Inputs, kind: str, settings: Settings) -> Split:
    """Read the input once, and choose what to hold out by "capture", "time" or "random"."""
    if kind.lower() not in _KINDS:
        raise InputError(f"--split must be one of {', '.join(_KINDS)}, got {kind!r}")
    for path in map(Path, inputs.every_path):
        if str(path) == "-" or path.is_fifo() or path.is_char_device():
            raise InputError(f"--split reads its input three times, so save {path} to a file first")
    return _KINDS[kind.lower()](inputs, settings)
