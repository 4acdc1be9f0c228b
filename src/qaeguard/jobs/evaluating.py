"""Evaluating a model on labelled files of any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows, concat
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.scoring import gathered, map_for
from qaeguard.jobs.traffic import Traffic
from qaeguard.model.model import Model
from qaeguard.report.evaluation import Evaluation
from qaeguard.training.sampling import class_quotas, lowest_keys

if TYPE_CHECKING:
    from qaeguard.quantum.executor import Executor

_SAMPLES = 1000  # Of each class, for the picture of the latent space.


def labels_of(flows: Flows) -> np.ndarray:
    """Return the labels (rows,), without which nothing can be evaluated."""
    if flows.labels is None and len(flows):
        raise InputError(
            f"{flows.identity['file'][0]} has no label column; name one with --label, or label "
            "whole files with --benign-file and --attack-file"
        )
    return np.zeros(0, np.int8) if flows.labels is None else flows.labels


def check_read(inputs: Inputs) -> None:
    """Refuse a finished pass that found no labelled flow, or mostly damage."""
    inputs.check_mostly_sound()
    if not inputs.tally.kept:
        neither = inputs.tally.unlabelled
        why = f": {neither:,} rows have a label of neither class" if neither else ""
        raise InputError(f"no labelled flows in {inputs.names}{why}")


def stratified(parts: Iterator[Flows], size: int, seed: int) -> Flows:
    """Draw `size` flows, keeping the share of each class, and each class.

    Each flow draws a key and the lowest win, so how the stream is cut does not matter.
    """
    random, totals = np.random.default_rng(seed), np.zeros(2, np.int64)
    held: list[tuple[Flows, np.ndarray]] = []

    def shrunk(quotas: tuple[int, int]) -> tuple[Flows, np.ndarray]:
        flows, keys = concat(part for part, _ in held), np.concatenate([k for _, k in held])
        rows = lowest_keys(keys, labels_of(flows), quotas)
        return flows.take(rows), keys[rows]

    for flows in parts:
        totals += np.bincount(labels_of(flows), minlength=2)
        held.append((flows, random.random(len(flows))))
        if sum(len(keys) for _, keys in held) > 3 * size:
            held = [shrunk((size, size))]
    benign, attacks = totals.tolist()
    return shrunk(class_quotas(benign, attacks, size))[0]


def _samples(flows: Flows, seed: int) -> pl.DataFrame:
    keys, labels = flows.identity.select("file", "line").hash_rows(seed), labels_of(flows)
    rows = lowest_keys(keys.to_numpy(), labels, (_SAMPLES, _SAMPLES))
    chosen = flows.take(rows)
    return pl.DataFrame(
        {"key": keys[rows], "label": labels[rows], "features": chosen.features.to_struct()}
    ).with_columns(family=pl.lit(None, pl.String) if chosen.families is None else chosen.families)


@dataclass(frozen=True, eq=False)
class Evaluated:
    """An evaluation, and what reading found.

    Attributes:
        traffic: of all the flows, sampled or not.
        samples: the `features`, `label` and `family` of some flows of each class, if asked for.
    """

    evaluation: Evaluation
    traffic: Traffic
    samples: pl.DataFrame | None


def _evaluate(
    model: Model, flows: Flows, executor: Executor | None = None, *, samples: bool, seed: int
) -> Evaluated | None:
    if not len(flows):
        return None
    evaluation = Evaluation.of(
        labels_of(flows), flows.families, model.assess(flows.features, executor)
    )
    return Evaluated(evaluation, Traffic.of(flows), _samples(flows, seed) if samples else None)


def _with_traffic(model: Model, flows: Flows) -> tuple[Flows, Traffic]:
    labels_of(flows)
    return flows, Traffic.of(flows)


def evaluate_files(
    model: Model,
    inputs: Inputs,
    *,
    executor: Executor | None = None,
    cluster: str | None = None,
    rows: int | None = None,
    seed: int = 0,
    samples: bool = False,
) -> Evaluated:
    """Evaluate on all labelled flows, or on a stratified sample of `rows` of them."""
    work = partial(_evaluate, samples=samples, seed=seed)
    traffic, shown = Traffic(), None

    def read() -> Iterator[Flows]:
        nonlocal traffic
        for flows, more in map_for(model, inputs, _with_traffic, labelled=True, cluster=cluster):
            traffic += more
            yield flows
        check_read(inputs)  # Before a device is paid for.

    def evaluations() -> Iterator[Evaluation]:
        nonlocal traffic, shown
        for part in filter(None, map_for(model, inputs, work, labelled=True, cluster=cluster)):
            traffic += part.traffic
            if part.samples is not None:
                both = part.samples if shown is None else shown.vstack(part.samples)
                shown = both.sort("key").group_by("label", maintain_order=True).head(_SAMPLES)
                shown = shown.select(both.columns)
            yield part.evaluation
        check_read(inputs)

    if executor is None and rows is None:
        evaluation = Evaluation.merge(evaluations())
        return Evaluated(evaluation, traffic, shown)
    parts = read() if rows is None else iter([stratified(read(), rows, seed)])
    whole = work(model, next(parts) if executor is None else gathered(parts), executor)
    assert whole is not None
    return Evaluated(Evaluation.merge([whole.evaluation]), traffic, whole.samples)
