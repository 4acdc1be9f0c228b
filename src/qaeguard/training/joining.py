"""Fits how much novelty counts in the score, so that it does not spoil the classifier."""

import numpy as np

from qaeguard.model.runtime.scorer import DECISION
from qaeguard.model.score import Score
from qaeguard.model.thresholds import Thresholds

_SHARES = (1.0, 0.3, 0.1, 0.0)
_TOLERANCE = 0.001  # The AUC on known attacks that may be spent on finding unknown ones.


def _auc(scores: np.ndarray, is_attack: np.ndarray) -> float:
    benign, attacks = np.sort(scores[~is_attack]), np.sort(scores[is_attack])
    beaten = benign.searchsorted(attacks, "left") + benign.searchsorted(attacks, "right")
    return float(beaten.mean()) / (2 * len(benign))


def fit_score(thresholds: Thresholds, measured: list[np.ndarray], is_attack: np.ndarray) -> Score:
    """Return the score in which novelty counts most without spoiling the classifier's ranking.

    Where the classes overlap, the novelty of ordinary flows would only blur it.

    Args:
        thresholds: the model's.
        measured: the decision values, the novelty and the similarity (rows,) of training rows.
        is_attack: (rows,) their labels.
    """
    alone = _auc(measured[DECISION], is_attack)
    for share in _SHARES:
        score = Score(ordinary_share=share)
        if _auc(score.judge(thresholds, *measured)[0], is_attack) >= alone - _TOLERANCE:
            break
    return score
