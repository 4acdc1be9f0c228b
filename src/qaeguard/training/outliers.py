"""A robust fit of a mostly benign table, which finds a group of rows that stands apart.

Attacks in a fit hide each other. So each column is judged alone, by how often its value occurs
among all rows but the strangest, and a row's surprise is the sum over its columns. Attacks that are
odd in many columns at once then pile up beyond a gap in the surprise.
"""

import numpy as np

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.model.score import TINY
from qaeguard.training.novelty import places
from qaeguard.training.thresholds import quantile

_CORE = 0.96  # The share of the rows in the fit. A habit that holds more than the rest is learnt.
_ROUNDS = 4
_LEVELS = 4
_MOST_SURPRISE = 6.0  # Of one column, so that a row must be odd in many to stand out.
_GAP = 0.15  # Its width, as a share of the way from the median surprise to the group's.
_IN_GAP = 0.25  # The rows that may lie in the gap, as a share of the group's.
_MOST_SHARE, _FEWEST_ROWS = 0.025, 30  # Of a group; it is a benign habit otherwise.
_LEAST_VARIETY = 0.3  # So is a group whose rows vary less than this, beside the other rows.
# Far attacks come with milder ones, which would teach novelty their direction.
_WITH_RELATIVES = 1.5


def _coarse(column: Column, bins: np.ndarray) -> np.ndarray:
    """Return the bins (rows,) of a category as they are, and those of a number in a few levels."""
    if column.edges is None or not bins.any():
        return bins
    place = places(column, np.bincount(bins, minlength=column.size))
    levels = 1 + np.rint(place.clip(0, 1) * _LEVELS).astype(np.intp)
    levels[MISSING] = 0
    return levels[bins]


def _surprise(columns: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    core = np.ones(len(weights), bool)
    for _ in range(_ROUNDS):
        surprise, counted = np.zeros(len(weights)), weights * core
        for levels in columns:
            counts = np.bincount(levels, counted) + TINY
            surprise += np.log(counts.max() / counts).clip(max=_MOST_SURPRISE)[levels]
        core = surprise <= quantile(surprise, weights, _CORE)
    return surprise


def _beyond_gap(surprise: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the rows past the emptiest gap, if there is one."""
    starts, groups = np.unique(surprise, return_inverse=True)
    beyond = np.bincount(groups, weights)[::-1].cumsum()[::-1]
    rows = np.bincount(groups)[::-1].cumsum()[::-1]
    gap_starts = starts - _GAP * (starts - quantile(surprise, weights, 0.5)).clip(0)
    crowding = beyond[starts.searchsorted(gap_starts)] / beyond - 1
    crowding[(rows < _FEWEST_ROWS) | (beyond > _MOST_SHARE * beyond[0])] = np.inf
    return (groups >= crowding.argmin()) & (crowding.min() <= _IN_GAP)


def _variety(columns: list[np.ndarray], weights: np.ndarray) -> float:
    """Return the number of columns in which two rows differ, on average."""
    return sum(1 - np.sum(np.bincount(own, weights / weights.sum()) ** 2) for own in columns)


def outliers(discretiser: Discretiser, bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the outliers (rows,) among distinct rows, given as bins (columns, rows)."""
    columns = list(map(_coarse, discretiser.columns, bins, strict=True))
    surprise = _surprise(columns, weights)
    far = _beyond_gap(surprise, weights)
    if not far.any():
        return far
    if _variety(columns, weights * far) < _LEAST_VARIETY * _variety(columns, weights * ~far):
        return np.zeros(len(weights), bool)
    share = _WITH_RELATIVES * weights[far].sum() / weights.sum()
    return far | (surprise > quantile(surprise, weights, 1 - share))
