"""Fits novelty on benign rows, and scores them as if the fit had never seen them.

No random choice is made here, so the seed of a run changes neither novelty nor its threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qaeguard.model.novelty import Novelty
from qaeguard.training.novelty import novelty_of

FOLDS = 4
COMMON = -1  # The fold of a row that is in every fit.
FEW_ROWS = 40_000  # Up to here one fold has few rows in its tail, and each is held out in turn.


class HeldOut(NamedTuple):
    """The benign rows that the thresholds are set on.

    Attributes:
        rows: their places among the benign rows.
        weights: the flows that each stands for.
        flows: how many flows they are a fair sample of. A common row counts, since it would score
            the same if one of its copies were held out.
    """

    rows: np.ndarray
    weights: np.ndarray
    flows: int


def folds_of(counts: np.ndarray) -> np.ndarray:
    """Deal distinct rows, whose order is that of their hashes, into folds (rows,).

    A much-repeated row will come again, so it is never held out.
    """
    rare = counts < max(5, 0.0005 * counts.sum())
    return np.where(rare, rare.cumsum() % FOLDS, COMMON)


def held_out(counts: np.ndarray, folds: np.ndarray, turns: int) -> HeldOut:
    """Return the common rows, and those of the first `turns` folds, which stand for all others."""
    held = (folds != COMMON) & (folds < turns)
    rows = np.flatnonzero(folds < turns)
    weights = counts * np.where(held, FOLDS / turns, 1)
    return HeldOut(rows, weights[rows], round(weights[rows].sum() * turns / FOLDS))


def fit_held_out(
    fit: Callable[[np.ndarray], Novelty], bins: np.ndarray, folds: np.ndarray, turns: int
) -> tuple[Novelty, np.ndarray]:
    """Return novelty, and the scores of the rows of `held_out`; `fit` takes a mask of the rows."""
    novelty = fit(folds != 0 if turns == 1 else np.ones(len(folds), bool))
    held, folds = bins[:, folds < turns], folds[folds < turns] if turns == 1 else folds
    scores = novelty_of(novelty, held)
    for fold in np.unique(folds[folds != COMMON]) if turns > 1 else ():
        scores[folds == fold] = novelty_of(fit(folds != fold), held[:, folds == fold])
    return novelty, scores
