"""How uncertain the paper's printed scores are. It gives no test sizes, so they are inferred."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

from qaeguard.report.metrics import Confusion, wilson
from qaeguard.study.printed import Scores


class Hits(NamedTuple):
    """The rows of a test set that were classified correctly, and all of its rows."""

    correct: int
    rows: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the accuracy, in per cent."""
        low, high = wilson(*self) or (0, 1)
        return 100 * low, 100 * high


def _prints_as(share: float | None, printed: float) -> bool:
    """Tell whether a share, rounded or cut to two decimals of a per cent, gives the printed one."""
    return share is not None and -0.005 - 1e-9 < 100 * share - printed < 0.01 - 1e-9


def _confusions(hits: Hits) -> Iterator[Confusion]:
    errors = hits.rows - hits.correct
    for tn in range(1, hits.correct):
        for fp in range(errors + 1):
            yield Confusion(tn, fp, errors - fp, hits.correct - tn)


@cache
def smallest_test_set(scores: Scores) -> Hits:
    """Return the smallest test set that gives the printed scores; a multiple of it would too.

    Recall that equals accuracy is the mark of metrics weighted over both classes. The precision
    must then fit as well.
    """
    candidates = (Hits(round(rows * scores.accuracy / 100), rows) for rows in count(2))
    return next(
        hits
        for hits in candidates
        if _prints_as(hits.correct / hits.rows, scores.accuracy)
        and (
            scores.recall != scores.accuracy
            or any(_prints_as(c.weighted("precision"), scores.precision) for c in _confusions(hits))
        )
    )


def f1_is_too_high(scores: Scores) -> bool:
    """Tell whether F1 exceeds the mean of precision and recall by more than rounding can.

    A harmonic mean never exceeds the arithmetic one, and averaging over classes keeps that order.
    """
    return scores.f1 > (scores.precision + scores.recall) / 2 + 0.01
