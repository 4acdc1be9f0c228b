import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from qaeguard.report.metrics import MAX_SCORES, Ranking, wilson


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


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_wilsons_interval_is_scipys(trials, share):
    hits = round(share * trials)
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson(hits, trials) == pytest.approx(tuple(expected), abs=1e-12)


@given(st.integers(0, 2**32 - 1), st.integers(10, 40), st.integers(10, 40))
def test_delongs_interval_is_the_jackknifes(seed, benign, attacks):
    """DeLong's variance equals that of leaving out one row of each class at a time."""
    labels = np.repeat([0, 1], [benign, attacks])
    scores = np.random.default_rng(seed).normal(labels / 2).round(1)  # With ties.

    def auc_of(rows):
        attack, usual = scores[rows & (labels == 1)], scores[rows & (labels == 0)]
        return (np.sign(attack[:, None] - usual).mean() + 1) / 2

    auc = auc_of(np.ones(len(labels), bool))
    without = np.array([auc_of(rows) for rows in ~np.eye(len(labels), dtype=bool)])
    variance = sum((len(own) - 1) * own.var() for own in np.split(without, [benign]))
    half = norm.ppf(0.975) * np.sqrt(variance) / (auc * (1 - auc))
    expected = expit(logit(auc) - half), expit(logit(auc) + half)
    assert Ranking.of(labels, scores).auc_interval == pytest.approx(expected, abs=1e-9)


def test_perfect_separation_has_no_interval():
    assert Ranking.of([0, 0, 1, 1], [1, 2, 3, 4]).auc_interval is None
