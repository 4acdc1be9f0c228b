"""Adaptive shots: all rows get a few, and only the rows whose verdict is in doubt get more."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

FIRST_SHOTS = 64
FEWEST_SHOTS = 8  # With fewer, a row's own shots say too little about its standard error.
STANDARD_ERRORS = 3.0  # A verdict is in doubt while its decision is this near the threshold.
_GROWTH = 4  # Each round brings a row's shots to this many times what it had.
_SECOND_SHARE = 1 / 8  # Of all rows, the most that the second round takes.


class Round(NamedTuple):
    """A fresh measurement with `shots`, of at most a `share` of all rows."""

    number: int
    shots: int
    share: float


def rounds(first_shots: int, most_shots: int) -> Iterator[Round]:
    """Yield rounds whose shots add up to `most_shots`.

    The share shrinks as fast as the shots grow, so no later round costs over 3/8 of the first.
    """
    yield Round(0, first_shots, 1.0)
    number, total, share = 1, first_shots, _SECOND_SHARE
    while total < most_shots:
        shots = min(_GROWTH * total, most_shots) - total
        yield Round(number, shots, share)
        number, total, share = number + 1, total + shots, share / _GROWTH


def in_doubt(decisions: np.ndarray, errors: np.ndarray, threshold: float) -> np.ndarray:
    """Return the rows whose verdict is in doubt, the most doubtful first."""
    margins = np.abs(decisions - threshold)
    rows = np.flatnonzero(margins < STANDARD_ERRORS * errors)
    return rows[np.argsort(margins[rows] / errors[rows], kind="stable")]


def measure_in_rounds(
    measure: Callable[[np.ndarray, Round], tuple[np.ndarray, np.ndarray]],
    amplitudes: np.ndarray,
    threshold: float,
    schedule: Iterator[Round],
) -> tuple[np.ndarray, np.ndarray]:
    """Return decision values and standard errors, each row's rounds weighted by their shots."""
    first = next(schedule)
    decisions, errors = measure(amplitudes, first)
    shots = np.full(len(amplitudes), first.shots)
    for later in schedule:
        most = ceil(later.share * len(amplitudes))
        rows = np.sort(in_doubt(decisions, errors, threshold)[:most])
        if not len(rows):
            break
        new_decisions, new_errors = measure(amplitudes[rows], later)
        shots[rows] += later.shots
        weight = later.shots / shots[rows]
        decisions[rows] += weight * (new_decisions - decisions[rows])
        errors[rows] = np.hypot((1 - weight) * errors[rows], weight * new_errors)
    return decisions, errors
