"""Counts what benign flows hold, so that a reason can say how rare a value is."""

import re
from itertools import combinations

import numpy as np
import polars as pl

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.model.profile import LEVELS, Profile, Usual

_PAIRED_COLUMNS = 16
# The names of columns whose numbers are codes: "dest_port", "Dst Port", "dport", "id.resp_p".
_PORT = re.compile(r"((^|[\W_])[sd]?|src|dst|dest|source|destination)port$|(orig|resp)_p$", re.I)


def _usual(column: Column, series: pl.Series, bins: np.ndarray, counts: np.ndarray) -> Usual:
    """Describe a column by its commonest value or, if it is a quantity, by its median and range."""
    is_quantity = column.edges is not None and not _PORT.search(column.name)
    typical = counts.argmax()
    if is_quantity and 2 * counts[MISSING] < counts.sum():
        reach = counts[1:].cumsum()
        typical = 1 + reach.searchsorted(reach[-1] / 2)
    value = None if typical == MISSING else series[int((bins == typical).argmax())]
    if column.edges is None:
        return Usual(category=value)
    known = series.to_numpy()[bins != MISSING]
    if not (is_quantity and len(known)):
        return Usual(value)
    return Usual(value, lowest=float(known.min()), highest=float(known.max()))


def _levels(counts: np.ndarray) -> np.ndarray:
    """Merge neighbouring bins (columns, bins) into levels; a common value stays nearly alone."""
    mass = np.sqrt(counts)
    middles = (mass.cumsum(axis=1) - mass / 2) / mass.sum(axis=1, keepdims=True)
    return (middles * LEVELS).clip(max=LEVELS - 1).astype(np.uint8)


def fit_profile(
    discretiser: Discretiser, frame: pl.DataFrame, bins: np.ndarray, weights: np.ndarray
) -> tuple[tuple[Usual, ...], Profile]:
    """Describe benign rows, given also as their bins (columns, rows), with weights (rows,)."""
    counts = np.array([np.bincount(column, weights, discretiser.width) for column in bins])
    usual = tuple(map(_usual, discretiser.columns, frame, bins, counts, strict=True))

    # Pairs are counted for the categories, and then for the numbers that vary most.
    variety = 1 - counts.max(axis=1) / weights.sum()
    is_category = np.array([column.edges is None for column in discretiser.columns])
    paired = np.argsort(-(variety + is_category * (variety > 0)), kind="stable")[:_PAIRED_COLUMNS]
    levels = _levels(counts[paired])
    pair_counts = [
        np.bincount(first * LEVELS + second, weights, LEVELS**2)
        for first, second in combinations(np.take_along_axis(levels, bins[paired], axis=1), 2)
    ]
    return usual, Profile(
        counts.astype(np.float32),
        np.array([column.highest is not None for column in usual]),
        paired,
        levels,
        np.array(pair_counts, np.float32).reshape(-1, LEVELS, LEVELS),
    )
