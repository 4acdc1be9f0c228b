"""A robust fit of mostly benign rows, which finds those that lie far outside the rest.

It follows the reweighted minimum covariance determinant of Rousseeuw and Van Driessen, on the
trash probability. Attacks in a fit hide each other, so the autoencoder is fitted again and again
without the strangest rows. Only rows far beyond all that the others reach are then outliers.
"""

import numpy as np

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.model.score import TINY
from qaeguard.model.settings import NOVELTY_BUDGET
from qaeguard.training.novelty import RIDGE, fit_autoencoder, novelty_of, places
from qaeguard.training.thresholds import quantile

_CORE = 0.96  # The share of the rows in each fit. A habit that holds more than the rest is learnt.
_ROUNDS = 3
_LEVELS = 4
_MOST_SURPRISE = 6.0  # Of one column, so that a row must be odd in many to stand out.
_RIDGE = 4 * RIDGE
_REACH = 2.6  # In units of the distance from the others' median to their 99th percentile.
_FIT_ROWS = 6000
# Far rows are benign oddities if they fit the default budget, and a habit if they hold more than
# half of what the core leaves out, or are only a few rows that repeat.
_LEAST_SHARE, _MOST_SHARE, _FEWEST_ROWS = NOVELTY_BUDGET, (1 - _CORE) / 2, 30
# Far attacks come with milder ones, which would teach the fit their direction.
_WITH_RELATIVES = 1.5


def _core(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return scores <= quantile(scores, weights, _CORE)


def _coarse(column: Column, bins: np.ndarray) -> np.ndarray:
    """Return the bins (rows,) of a category as they are, and those of a number in a few levels."""
    if column.edges is None or not bins.any():
        return bins
    place = places(column, np.bincount(bins, minlength=column.size))
    levels = 1 + np.rint(place.clip(0, 1) * _LEVELS).astype(np.intp)
    levels[MISSING] = 0
    return levels[bins]


def _first_core(discretiser: Discretiser, bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Judge each column alone, since a group of attacks cannot hide from that by agreeing."""
    columns = list(map(_coarse, discretiser.columns, bins, strict=True))
    core = np.ones(len(weights), bool)
    for _ in range(_ROUNDS):
        surprise = np.zeros(len(weights))
        for levels in columns:
            counts = np.bincount(levels, weights * core) + TINY
            surprise += np.log(counts.max() / counts).clip(max=_MOST_SURPRISE)[levels]
        core = _core(surprise, weights)
    return core


def _far(scores: np.ndarray, weights: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Mark the scores far beyond the core's. A heavy tail moves the limit out with it."""
    while True:
        median, p99 = quantile(scores[core], weights[core], [0.5, 0.99])
        within = core | (scores <= median + _REACH * (p99 - median))
        if np.array_equal(within, core):
            return ~core
        core = within


def outliers(discretiser: Discretiser, bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the outliers (rows,) among distinct rows, given as bins (columns, rows)."""
    core = _first_core(discretiser, bins, weights)
    for _ in range(_ROUNDS):
        fit = fit_autoencoder(discretiser, bins[:, core], weights[core], _RIDGE, _FIT_ROWS)
        scores = novelty_of(fit, bins)
        core = _core(scores, weights)
    far = _far(scores, weights, core)
    share = weights[far].sum() / weights.sum()
    if far.sum() < _FEWEST_ROWS or not _LEAST_SHARE < share < _MOST_SHARE:
        return np.zeros(len(weights), bool)
    return far | (scores > quantile(scores, weights, 1 - _WITH_RELATIVES * share))
