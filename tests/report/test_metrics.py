import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from qaeguard.report.metrics import MAX_SCORES, Ranking


def test_auc_matches_scikit_learn_past_the_exact_size():
    random = np.random.default_rng(0)
    labels = random.random(2 * MAX_SCORES) < 0.1
    scores = random.normal(labels + np.linspace(0, 2, len(labels)))
    scores[::7] = 1.0
    merged = Ranking.of([], [])
    for rows in np.array_split(np.arange(len(labels)), 6):
        merged = Ranking.merge([merged, Ranking.of(labels[rows], scores[rows])])
    assert len(merged.scores) <= MAX_SCORES
    assert merged.auc == pytest.approx(roc_auc_score(labels, scores), abs=1e-6)


def test_no_threshold_splits_a_tie():
    ranking = Ranking.of([0, 0, 1, 1], [0.1, 0.5, 0.5, 0.9])
    assert (ranking.recall_at(0.49), ranking.recall_at(0.5)) == (0.5, 1.0)
