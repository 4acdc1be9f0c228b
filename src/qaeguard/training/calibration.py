"""Resets a model's thresholds on a site's own traffic."""

from dataclasses import replace
from typing import Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.model import Model
from qaeguard.training.examples import Examples
from qaeguard.training.thresholds import MIN_BENIGN, fit_thresholds, unsuspected


def calibrate(
    model: Model,
    features: Any,
    false_alarms: float | None = None,
    *,
    weights: np.ndarray | None = None,
    trim: bool = True,
) -> Model:
    """Return the model with both thresholds reset on benign flows of a site.

    With `trim`, about 1% of the flows may be hidden attacks.
    """
    frame = model.discretiser.conform(features)
    weights = np.ones(frame.height) if weights is None else weights
    examples = Examples.merge(frame, np.zeros(frame.height), weights)
    if (count := round(weights.sum())) < MIN_BENIGN:
        raise InputError(f"too little to calibrate on: {count} benign flows, under {MIN_BENIGN}")
    rate = model.thresholds.false_alarms if false_alarms is None else false_alarms
    settings = replace(model.settings, false_alarms=rate)
    seen = model.assess(examples.frame, families=False)
    counts = examples.benign
    if trim and model.novelty:
        counts = counts * unsuspected(
            model.discretiser, model.discretiser.bins(examples.frame), counts
        )
    thresholds = fit_thresholds(
        seen.decision,
        seen.novelty,
        counts,
        rate=rate,
        shared=True,
        held_out=count,
        trim=trim,
    )
    audit = replace(model.audit, trimmed=round(count - counts.sum()))
    return replace(model, settings=settings, thresholds=thresholds, audit=audit)
