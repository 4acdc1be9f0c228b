"""Sets the thresholds on held-out benign flows."""

import math
from typing import Any

import numpy as np

from qaeguard.features.discretiser import Discretiser
from qaeguard.model.score import TINY
from qaeguard.model.thresholds import Thresholds
from qaeguard.training.novelty import RIDGE, fit_autoencoder, novelty_of

MIN_BENIGN = 10
_HELD_OUT = 0.25
_MAX_HIDDEN = 0.012  # The most of a log that the classifier may take for hidden attacks.
_FEWEST, _MOST = 0.006, 0.015  # The shares of a log that a group of hidden attacks may hold.
# Ridges, each with the gap that parts such a group, in units of the rest's reach above its median.
# A larger ridge finds attacks that are odd in many columns, and a smaller one those odd in a few.
_GAPS = ((10 * RIDGE, 0.18), (RIDGE, 0.9))
# A quantile is the very score of some flow, maybe a common one, which another machine's rounding
# must not lift over the threshold.
_ROUNDING = 1e-4


def _quantile(scores: np.ndarray, weights: np.ndarray, levels: Any) -> Any:
    order = np.argsort(scores)
    total = weights[order].cumsum()
    places = total.searchsorted(np.multiply(levels, total[-1])).clip(max=len(scores) - 1)
    return scores[order][places].astype(np.float64)


def hold_out(counts: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split distinct benign rows: which ones fit, and the weight that each has in calibration.

    A much-repeated row will come again, so it both fits and counts at its own weight; the held-out
    quarter of the others stands for all of them.
    """
    common = counts >= max(5, 0.0005 * counts.sum())
    rare = random.permutation(np.flatnonzero(~common))
    held = np.zeros(len(counts), bool)
    held[rare[: round(_HELD_OUT * len(rare))]] = True
    return ~held, counts * (common + held / _HELD_OUT if held.any() else 1)


def unsuspected(discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Tell which rows (rows,) of a mostly benign log are not taken for hidden attacks.

    Nothing tells hidden attacks from a rare benign habit but their share, so a group is suspected
    only if it holds about 1% of the log and a gap parts it from the rest. It is scored by a fit
    without the strangest 2%, because attacks in the fit hide each other.
    """
    fewest = _FEWEST + 0.2 / math.sqrt(counts.sum())  # Two standard errors of a 1% share.
    for ridge, gap in _GAPS if fewest < _MOST else ():
        scores = novelty_of(fit_autoencoder(discretiser, bins, counts, ridge), bins)
        core = scores <= _quantile(scores, counts, 0.98)
        scores = novelty_of(fit_autoencoder(discretiser, bins[:, core], counts[core], ridge), bins)
        middle, below, above = _quantile(scores, counts, [0.5, 1 - _MOST, 1 - fewest])
        if above - below > gap * (below - middle):
            return scores <= (below + above) / 2
    return np.ones(len(counts), bool)


def fit_thresholds(
    decisions: np.ndarray | None,
    novelty: np.ndarray | None,
    weights: np.ndarray,
    *,
    rate: float,
    shared: bool,
    held_out: int,
    trim: bool,
) -> Thresholds:
    """Set the thresholds on held-out benign rows; if `shared`, the classifier's too.

    The classifier keeps its own boundary if that fits in half the budget, and novelty gets
    the rest. With `trim`, about 1% of the rows may be attacks that the classifier is sure of.
    """
    attack, left, total = 0.0, rate, weights.sum()
    shared &= decisions is not None
    decision_p90 = 0.0 if decisions is None else float(_quantile(decisions, weights, 0.9))
    if shared and decisions is not None:
        share = rate if novelty is None else rate / 2
        confident = trim & (decisions > 1)
        if weights[confident].sum() > (share + _MAX_HIDDEN) * total:
            confident[:] = False
        counted = weights * ~confident
        attack = max(0.0, float(_quantile(decisions, counted, 1 - share)) + _ROUNDING)
        left = rate - counted[decisions > attack].sum() / counted.sum()
        passed = decisions <= attack
        novelty, weights = None if novelty is None else novelty[passed], weights[passed]
    if novelty is None:
        return Thresholds(rate, shared, held_out, attack)
    typical, usual, high = _quantile(novelty, weights, [0.5, 0.9, 0.99]).clip(TINY).tolist()
    level = (1 - left) * (1 + 1 / max(held_out, 1))  # With too few rows, the highest of them.
    novel = max(float(_quantile(novelty, weights, level)), TINY) * (1 + _ROUNDING)
    spread = float(np.log(max(min(high, novel) / typical, 2.0)))
    percentiles = min(decision_p90, attack - 0.5), min(usual, novel)
    return Thresholds(rate, shared, held_out, attack, novel, spread, *percentiles)
