import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from qaeguard.report.metrics import Confusion
from qaeguard.study.printed import TABLE_2, TABLE_3, Scores
from qaeguard.study.uncertainty import f1_is_too_high, smallest_test_set


@pytest.mark.parametrize(
    ("scores", "hits"),
    [
        (TABLE_2["Bot-IoT", "ideal", "test"], (61, 66)),
        (TABLE_2["KDD99", "noisy", "test"], (59, 60)),
        (TABLE_3["Bot-IoT"], (10, 12)),
        (TABLE_3["IoT-23"], (27, 32)),
    ],
)
def test_the_smallest_test_sets_that_fit_the_paper(scores, hits):
    found = smallest_test_set(scores)
    assert found == hits
    interval = binomtest(*hits).proportion_ci(method="wilson")
    assert found.interval == pytest.approx([100 * end for end in interval])


def test_two_printed_f1_values_are_too_high():
    too_high = {key for key, scores in (TABLE_2 | TABLE_3).items() if f1_is_too_high(scores)}
    assert too_high == {("Bot-IoT", "ideal", "test"), ("KDD99", "ideal", "test")}


@given(st.integers(1, 40), st.integers(0, 5), st.integers(0, 5), st.integers(1, 40))
def test_true_scores_are_never_faulted_and_their_test_set_is_never_overstated(tn, fp, fn, tp):
    counts = Confusion(tn, fp, fn, tp)
    shares = [counts.accuracy, *map(counts.weighted, ("precision", "recall", "f1"))]
    scores = Scores(*(round(100 * share, 2) for share in shares))
    assert not f1_is_too_high(scores)
    assert smallest_test_set(scores).rows <= counts.rows
