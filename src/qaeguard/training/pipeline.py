"""Training a whole model, from a table to thresholds."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import Rows
from qaeguard.features.tables import conform
from qaeguard.model.history import History, Progress, silent
from qaeguard.model.model import Model
from qaeguard.model.novelty import Novelty
from qaeguard.model.runtime.scorer import DECISION, NOVELTY
from qaeguard.model.settings import NOVELTY_BUDGET, Settings
from qaeguard.model.thresholds import Thresholds
from qaeguard.quantum.executor import Executor
from qaeguard.threads import new_pool
from qaeguard.training.audit import audit_of, leakage_scores
from qaeguard.training.benign import FEW_ROWS, FOLDS, fit_held_out, folds_of, held_out
from qaeguard.training.examples import Examples
from qaeguard.training.initialisation import LIBRARY_CIRCUITS, OwnCircuits
from qaeguard.training.joining import fit_score
from qaeguard.training.novelty import fit_autoencoder, fit_habits
from qaeguard.training.outliers import outliers
from qaeguard.training.profile import fit_profile
from qaeguard.training.supervised import Supervised
from qaeguard.training.thresholds import MIN_BENIGN, fit_thresholds

_RANKED_ATTACKS = 100_000
_BENIGN_ONLY = "use --benign-only (benign_only=True in Python)"
# Fewer distinct benign rows say too little of what is usual to stand beside a classifier.
MIN_BENIGN_FOR_NOVELTY = 200


def _examples(
    frame: pl.DataFrame,
    labels: np.ndarray | None,
    weights: np.ndarray | None,
    families: pl.Series | None,
    discounts: np.ndarray | None,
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
    examples = Examples.merge(frame, labels, weights, families, discounts)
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


def trims(settings: Settings, labels: np.ndarray | None) -> bool:
    """Tell whether to look for hidden attacks. Labels that name attacks show that someone has."""
    return (labels is None or not np.any(labels)) if settings.trim is None else settings.trim


@threadpool_limits.wrap(limits=1, user_api="blas")  # The matrices are too small for more.
def train(
    features: Any,
    labels: np.ndarray | None,
    settings: Settings,
    *,
    weights: np.ndarray | None = None,
    discounts: np.ndarray | None = None,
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
        discounts: (rows,) for flows whose hosts were examined for hidden attacks, how much of its
            weight each has in the fit of novelty. Other flows are searched for outliers.
        families: (rows,) each attack's family, or null.
        sensor: remembered, so that another sensor's files are refused.
        circuits: the user's own ansatz and feature map.
        executor: runs the circuits of the optimisers without gradients, in place of the simulator.
        progress: told of each step.
    """
    settings = circuits.described_in(settings)
    sampling, _, learning = np.random.SeedSequence(settings.seed).spawn(3)
    examples = _examples(
        conform(features),
        labels,
        weights,
        families,
        discounts,
        settings,
        np.random.default_rng(sampling),
    )
    discretiser = Discretiser.fit(examples.frame, examples.votes)
    bins = discretiser.bins(examples.frame)
    rate, budgeted = settings.false_alarms or NOVELTY_BUDGET, settings.false_alarms is not None
    benign = np.flatnonzero(examples.benign)
    with_novelty = settings.benign_only or (
        settings.novelty and len(benign) >= MIN_BENIGN_FOR_NOVELTY
    )
    if with_novelty and discounts is None and trims(settings, labels):
        benign = benign[~outliers(discretiser, bins[:, benign], examples.benign[benign])]
    benign_bins, counts = bins.take(benign, axis=1), examples.benign[benign]
    folds = folds_of(counts)
    # A classifier that shares the budget is trained once, so only one fold can be new to it.
    turns = FOLDS if len(benign) <= FEW_ROWS and (settings.benign_only or not budgeted) else 1

    def fit_novelty(rows: np.ndarray) -> Novelty:
        habits = not settings.benign_only if settings.habits is None else settings.habits
        fit = fit_habits if habits else fit_autoencoder
        influence = counts[rows] * examples.discounts[benign[rows]]
        return fit(discretiser, benign_bins.compress(rows, axis=1), influence)

    def fit_classifier(on: Executor | None) -> dict[str, Any]:
        seen = examples.benign.copy()
        seen[benign[folds == 0]] *= not budgeted
        own, random = replace(settings, novelty=with_novelty), np.random.default_rng(learning)
        trainer = Supervised(own, circuits, random, History(), progress, on)
        return trainer.fit(replace(examples, benign=seen), discretiser, bins, leakage)

    with new_pool(1) as aside:
        fitting = with_novelty and aside.submit(
            fit_held_out, fit_novelty, benign_bins, folds, turns
        )
        counting = aside.submit(
            lambda: fit_profile(discretiser, examples.frame[benign], benign_bins, counts)
        )
        leakage = leakage_scores(examples, bins, discretiser.width)
        stages: dict[str, Any] = {"history": History()}
        if not settings.benign_only:
            stages = fit_classifier(None) if executor is None else executor.run(fit_classifier)
    stages["novelty"], novelty_scores = fitting.result() if fitting else (None, None)
    usual, profile = counting.result()

    used = stages["lookup"].columns[1:] if stages.get("lookup") else range(len(discretiser.columns))
    audit = replace(
        audit_of(examples, discretiser, leakage),
        unused=tuple(name for place, name in enumerate(discretiser.kinds) if place not in used),
        trimmed=round(examples.benign.sum() - counts.sum()),
    )
    model = Model(
        settings,
        discretiser,
        Thresholds(rate),
        usual,
        audit,
        sensor=sensor,
        profile=profile,
        **stages,
    )
    held = held_out(counts, folds, turns)
    attacks = np.flatnonzero(examples.attack)[:_RANKED_ATTACKS]
    rows = np.r_[benign[held.rows], attacks]
    encoded = (
        model.encode(examples.frame[rows]) if model.zscore else Rows.of(bins.take(rows, axis=1))
    )
    measured = model.measure(encoded)
    decisions = measured[DECISION][: len(held.rows)] if model.classifier else None
    thresholds = fit_thresholds(
        decisions, novelty_scores, held.weights, rate=rate, shared=budgeted, held_out=held.flows
    )
    score = model.score
    if model.classifier and model.novelty:
        measured[NOVELTY][: len(held.rows)] = novelty_scores
        score = fit_score(thresholds, measured, np.arange(len(measured[0])) >= len(held.rows))
    return replace(model, thresholds=thresholds, score=score)
