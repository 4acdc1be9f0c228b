"""Sets the thresholds on benign flows that the model was not fitted on."""

from typing import Any

import numpy as np

from qaeguard.model.score import TINY
from qaeguard.model.thresholds import Thresholds

MIN_BENIGN = 10
# A quantile is the very score of some flow, maybe a common one, which another machine's rounding
# must not lift over the threshold.
_ROUNDING = 1e-4
_FIDELITY_ROUNDING = 4e-6  # Novelty may be 1 less a fidelity, so a small one rounds no finer.


def quantile(scores: np.ndarray, weights: np.ndarray, levels: Any) -> Any:
    """Return the scores that reach some shares of the weight."""
    order = np.argsort(scores)
    total = weights[order].cumsum()
    places = total.searchsorted(np.multiply(levels, total[-1])).clip(max=len(scores) - 1)
    return scores[order][places].astype(np.float64)


def fit_thresholds(
    decisions: np.ndarray | None,
    novelty: np.ndarray | None,
    weights: np.ndarray,
    *,
    rate: float,
    shared: bool,
    held_out: int,
) -> Thresholds:
    """Set the thresholds on benign rows with weights (rows,).

    If the budget is `shared`, the classifier keeps its own boundary as long as that fits in half
    of it, and novelty gets the rest.
    """
    attack, left, decision_p90 = 0.0, rate, -1.0
    if decisions is not None:
        decision_p90 = float(quantile(decisions, weights, 0.9))
        if shared:
            share = rate if novelty is None else rate / 2
            attack = max(0.0, float(quantile(decisions, weights, 1 - share)) + _ROUNDING)
            passed = decisions <= attack
            left = rate - weights[~passed].sum() / weights.sum()
            novelty, weights = None if novelty is None else novelty[passed], weights[passed]
    shared &= decisions is not None
    if novelty is None:
        return Thresholds(rate, shared, held_out, attack)
    median, p90, p99 = quantile(novelty, weights, [0.5, 0.9, 0.99]).clip(TINY).tolist()
    level = (1 - left) * (1 + 1 / max(held_out, 1))  # With too few rows, the highest of them.
    novel = max(float(quantile(novelty, weights, level)), 0) * (1 + _ROUNDING) + _FIDELITY_ROUNDING
    return Thresholds(
        rate,
        shared,
        held_out,
        attack,
        novel,
        spread=float(np.log(max(min(p99, novel) / median, 2.0))),
        decision_p90=min(decision_p90, attack - 0.5),
        novelty_p90=min(p90, novel),
    )
