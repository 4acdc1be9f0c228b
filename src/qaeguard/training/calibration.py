"""Resets a model's thresholds on a site's own traffic, without silencing an attack.

Alarms over the budget may come from drift or from an attack, and nothing in the flows tells which.
So a threshold rises only on flows that are known to be benign.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.model.assessment import ATTACK, BENIGN, NOVEL
from qaeguard.model.model import Model
from qaeguard.model.thresholds import Thresholds
from qaeguard.training.examples import Examples
from qaeguard.training.thresholds import MIN_BENIGN, fit_thresholds

_SHOWN_ROWS = 2000  # The alarms whose reasons are counted.


@dataclass(frozen=True, eq=False)
class Calibration:
    """What calibrating came to.

    Attributes:
        model: the calibrated model or, if `refused`, the old one.
        refused: meeting the budget would have silenced far more alarms than chance explains.
        alarms: the distinct flows that still raise an alarm, but would fall silent if they were
            known to be benign.
        counts: (alarms,) how often each came.
    """

    model: Model
    refused: bool
    alarms: pl.DataFrame
    counts: np.ndarray

    @property
    def flows(self) -> int:
        """How many flows would fall silent."""
        return round(self.counts.sum())

    def causes(self) -> pl.DataFrame:
        """Return the first `reason` of those flows, with its `share` of them, commonest first."""
        rows = np.argsort(-self.counts, kind="stable")[:_SHOWN_ROWS]
        found = self.model.explain(self.alarms[rows], 1)
        reasons = pl.DataFrame(
            {
                "feature": [own[0].feature if own else "" for own in found],
                "reason": [str(own[0]) if own else "no single feature" for own in found],
                "share": self.counts[rows] / self.counts[rows].sum(),
            }
        )
        groups = reasons.group_by("feature", maintain_order=True)
        return groups.agg(pl.first("reason"), pl.sum("share")).sort("share", descending=True)


def _no_higher(wanted: Thresholds, present: Thresholds) -> Thresholds:
    attack, novel = min(wanted.attack, present.attack), min(wanted.novel, present.novel)
    return replace(
        wanted,
        attack=attack,
        novel=novel,
        decision_p90=min(wanted.decision_p90, attack - 0.5),
        novelty_p90=min(wanted.novelty_p90, novel),
    )


def calibrate(
    model: Model,
    features: Any,
    false_alarms: float | None = None,
    *,
    weights: np.ndarray | None = None,
    known_benign: bool = False,
) -> Calibration:
    """Set both thresholds so that any alarm fits the budget on these flows.

    Args:
        model: the model, which is left as it is.
        features: the site's flows.
        false_alarms: the budget; by default, the model's.
        weights: (rows,) how many flows each row stands for.
        known_benign: someone has checked the flows, so the thresholds may rise as well as fall.
    """
    frame = model.discretiser.conform(features)
    weights = np.ones(frame.height) if weights is None else weights
    if (flows := round(weights.sum())) < MIN_BENIGN:
        raise InputError(f"too little to calibrate on: {flows} benign flows, under {MIN_BENIGN}")
    rate = model.thresholds.false_alarms if false_alarms is None else false_alarms
    settings = replace(model.settings, false_alarms=rate)
    examples = Examples.merge(frame, np.zeros(frame.height), weights)
    counts, seen = examples.benign, model.assess(examples.frame, families=False)

    def fitted(weights: np.ndarray) -> Thresholds:
        return fit_thresholds(
            seen.decision, seen.novelty, weights, rate=rate, shared=True, held_out=flows
        )

    def changed(thresholds: Thresholds) -> Model:
        audit = replace(model.audit, trimmed=0)
        return replace(model, settings=settings, thresholds=thresholds, audit=audit)

    if known_benign:
        return Calibration(changed(fitted(counts)), False, examples.frame.clear(), counts[:0])
    passing = changed(fitted(counts)).assess(examples.frame, families=False).verdict == BENIGN
    silenced = passing & (seen.verdict != BENIGN)
    # Flows that are like known attacks are taken for attacks, past their half of the budget.
    attacks, allowed = seen.verdict == ATTACK, rate * flows
    others = np.where(attacks, counts * min(1, allowed / 2 / (counts[attacks].sum() or 1)), counts)
    excess = counts[seen.verdict == NOVEL].sum() - allowed
    refused = excess > allowed + 3 * math.sqrt(allowed + 1) or attacks.all()
    result = model if refused else changed(_no_higher(fitted(others), model.thresholds))
    return Calibration(result, bool(refused), examples.frame.filter(silenced), counts[silenced])
