"""Fits the weights of the score that depend on the data, so that neither spoils the classifier."""

import numpy as np

from qaeguard.model.score import TINY, Score
from qaeguard.model.thresholds import Thresholds

_SHARES = (1.0, 0.3, 0.1, 0.0)
_TOLERANCE = 0.001  # The AUC on known attacks that may be spent on finding unknown ones.
_SPARE = 0.05  # What is left of the decision value of the attack that is discounted most.
_SURE = 0.5  # No training attack with a decision value so far over the threshold becomes `novel`.


def _auc(scores: np.ndarray, is_attack: np.ndarray) -> float:
    benign, attacks = np.sort(scores[~is_attack]), np.sort(scores[is_attack])
    beaten = benign.searchsorted(attacks, "left") + benign.searchsorted(attacks, "right")
    return float(beaten.mean()) / (2 * len(benign))


def _similarity_weight(margins: np.ndarray, similarity: np.ndarray) -> float:
    """Return the largest discount, up to the usual one, that the known attacks can bear."""
    sure = margins > _SURE
    bearable = (margins[sure] - _SPARE) / (1 - similarity[sure]).clip(TINY)
    return float(bearable.min(initial=Score().similarity_weight))


def fit_score(thresholds: Thresholds, measured: list[np.ndarray], is_attack: np.ndarray) -> Score:
    """Return the score in which novelty counts most without spoiling the classifier's ranking.

    Where the classes overlap, the novelty of ordinary flows would only blur it.

    Args:
        thresholds: the model's.
        measured: the decision values, the novelty and the similarity (rows,) of training rows.
        is_attack: (rows,) their labels.
    """
    decision, _, similarity = measured
    discount = _similarity_weight(decision[is_attack] - thresholds.attack, similarity[is_attack])
    alone = _auc(decision, is_attack)
    for share in _SHARES:
        score = Score(similarity_weight=discount, ordinary_share=share)
        if _auc(score.judge(thresholds, *measured)[0], is_attack) >= alone - _TOLERANCE:
            break
    return score
