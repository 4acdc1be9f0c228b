"""Training a whole model, from a table to thresholds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.tables import conform
from qaeguard.model.history import History, Progress, silent
from qaeguard.model.model import Model
from qaeguard.model.novelty import Novelty
from qaeguard.model.reasons import Usual
from qaeguard.model.settings import NOVELTY_BUDGET, Settings
from qaeguard.model.thresholds import Thresholds
from qaeguard.quantum.executor import Executor
from qaeguard.training.audit import audit_of, leakage_scores
from qaeguard.training.examples import Examples
from qaeguard.training.initialisation import LIBRARY_CIRCUITS, OwnCircuits
from qaeguard.training.novelty import fit_autoencoder, fit_habits
from qaeguard.training.supervised import Supervised
from qaeguard.training.thresholds import MIN_BENIGN, fit_thresholds, hold_out, unsuspected

_USUAL_ROWS = 20_000  # The benign rows that reasons take their ranges from.
_BENIGN_ONLY = "use --benign-only (benign_only=True in Python)"
# Fewer distinct benign rows say too little of what is usual to stand beside a classifier.
MIN_BENIGN_FOR_NOVELTY = 200


def _examples(
    frame: pl.DataFrame,
    labels: np.ndarray | None,
    weights: np.ndarray | None,
    families: pl.Series | None,
    settings: Settings,
    random: np.random.Generator,
) -> Examples:
    if labels is None and not settings.benign_only:
        raise InputError(f"the flows have no labels; give some, or {_BENIGN_ONLY}")
    labels = np.zeros(frame.height, np.int8) if labels is None else np.asarray(labels)
    weights = np.ones(frame.height) if weights is None else np.asarray(weights, np.float64)
    for name, values in (("labels", labels), ("weights", weights), ("families", families)):
        if values is not None and values.shape != (frame.height,):
            raise InputError(f"{name} need one value for each of {frame.height} rows")
    if not np.isin(labels, (0, 1)).all():
        raise InputError("labels must be 0 for benign and 1 for an attack")
    if settings.benign_only:
        weights = weights * (labels == 0)
    examples = Examples.merge(frame, labels, weights, families)
    if settings.rows:
        examples = examples.sample(settings.rows, random)
    benign, attacks = (np.count_nonzero(w) for w in (examples.benign, examples.attack))
    if settings.benign_only and benign < MIN_BENIGN:
        raise InputError(
            f"too little to train on: {benign} distinct benign flows, "
            f"and at least {MIN_BENIGN} are needed"
        )
    if not (benign or attacks):
        raise InputError("too little to train on: there are no flows, or all weights are zero")
    if not (settings.benign_only or (benign and attacks)):
        advice = f"add attacks, or {_BENIGN_ONLY}" if benign else "add benign flows"
        kind = "benign" if benign else "attacks"
        raise InputError(f"the labels hold one class only, as all flows are {kind}; {advice}")
    return examples


@threadpool_limits.wrap(limits=1, user_api="blas")  # The matrices are too small for more.
def train(
    features: Any,
    labels: np.ndarray | None,
    settings: Settings,
    *,
    weights: np.ndarray | None = None,
    families: pl.Series | None = None,
    sensor: str | None = None,
    circuits: OwnCircuits = LIBRARY_CIRCUITS,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model. The same rows, in any order, and the same settings give the same model.

    Args:
        features: a polars or pandas frame, or a matrix.
        labels: (rows,) 1 for an attack; a benign-only model needs none, and drops attacks.
        settings: the preset and its changes.
        weights: (rows,) how many flows each row stands for.
        families: (rows,) each attack's family, or null.
        sensor: remembered, so that another sensor's files are refused.
        circuits: the user's own ansatz and feature map.
        executor: runs the circuits of the optimisers without gradients, in place of the simulator.
        progress: told of each step.
    """
    settings = circuits.described_in(settings)
    *streams, learning = np.random.SeedSequence(settings.seed).spawn(3)
    sampling, splitting = map(np.random.default_rng, streams)
    examples = _examples(conform(features), labels, weights, families, settings, sampling)
    discretiser = Discretiser.fit(examples.frame, examples.votes)
    bins = discretiser.bins(examples.frame)
    benign = np.flatnonzero(examples.benign)
    fits, calibration = hold_out(examples.benign[benign], splitting)
    # Labels that name attacks show that someone looked; other benign flows may hide some.
    vetted = labels is not None and bool(np.any(labels))
    trim = not vetted if settings.trim is None else settings.trim
    habits = not settings.benign_only if settings.habits is None else settings.habits
    budgeted = settings.false_alarms is not None
    with_novelty = settings.benign_only or (
        settings.novelty and len(benign) >= MIN_BENIGN_FOR_NOVELTY
    )
    keep = np.ones(len(benign), bool)
    if trim and with_novelty:
        keep = unsuspected(discretiser, bins[:, benign], examples.benign[benign])
    fitting, calibration = benign[fits & keep], calibration * keep

    def fit_novelty() -> Novelty:
        normal = discretiser, bins[:, fitting], examples.benign[fitting]
        return fit_habits(*normal, splitting) if habits else fit_autoencoder(*normal)

    with ThreadPoolExecutor(1) as aside:
        novelty = aside.submit(fit_novelty) if with_novelty else None
        usual = aside.submit(lambda: tuple(map(Usual.of, examples.frame[fitting[:_USUAL_ROWS]])))
        merit = leakage_scores(examples, bins, discretiser.width)
        stages: dict[str, Any] = {"history": History()}
        if not settings.benign_only:
            seen = examples.benign.copy()
            seen[benign[~fits]] *= not budgeted  # A budget needs benign flows that it never saw.

            def fit(on: Executor | None) -> dict[str, Any]:
                own = replace(settings, novelty=with_novelty)
                trainer = Supervised(
                    own, circuits, np.random.default_rng(learning), History(), progress, on
                )
                return trainer.fit(replace(examples, benign=seen), discretiser, bins, merit)

            stages = fit(None) if executor is None else executor.run(fit)
        stages["novelty"] = novelty.result() if novelty else None

    used = stages["lookup"].columns[1:] if stages.get("lookup") else range(len(discretiser.columns))
    unused = tuple(name for place, name in enumerate(discretiser.kinds) if place not in used)
    trimmed = round(examples.benign[benign[~keep]].sum())
    audit = replace(audit_of(examples, discretiser, merit), unused=unused, trimmed=trimmed)
    rate = settings.false_alarms or NOVELTY_BUDGET
    model = Model(
        settings, discretiser, Thresholds(rate), usual.result(), audit, sensor=sensor, **stages
    )
    held = benign[calibration > 0]
    usual_scores = model.assess(examples.frame[held], families=False)
    thresholds = fit_thresholds(
        usual_scores.decision,
        usual_scores.novelty,
        calibration[calibration > 0],
        rate=rate,
        shared=budgeted,
        held_out=round(examples.benign[benign[~fits]].sum()),
        trim=trim,
    )
    return replace(model, thresholds=thresholds)
