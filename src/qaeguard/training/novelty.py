"""Fits the novelty score on benign rows.

Both fits take the bins (columns, rows) of distinct benign rows, and their counts (rows,).
"""

from collections.abc import Iterator

import numpy as np

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.features.encoding import Lookup, Rows, normalised
from qaeguard.model.novelty import Novelty
from qaeguard.model.runtime.scorer import NOVELTY, Scorer
from qaeguard.quantum.jit import blocks
from qaeguard.training.habits import find_habits

RIDGE = 0.75  # ε, in units of the amplitudes before normalisation.
_CONSTANT = 15.0
_MAX_AMPLITUDES = 1024
_CATEGORIES = 96  # The values of one column that may get an amplitude of their own.
_LEVELS = 256
_RARITY_FLOOR = 1e-4
_TEMPER = 0.75  # A row repeated n times weighs n to this power.
_FIT_ROWS = 25_000
_HABIT_ROWS = 4096


def _rarity(shares: np.ndarray) -> np.ndarray:
    """Return 0 for the commonest level, and 1 for one that benign traffic never fills."""
    relative = (shares / shares.max() + _RARITY_FLOOR) / (1 + _RARITY_FLOOR)
    return np.sqrt(np.abs(np.log(relative) / np.log(_RARITY_FLOOR)))


def _offers(column: Column, shares: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the tables that a column could use, each with its claim to an amplitude."""
    if column.edges is None or not shares[1:].any():
        yield 99, 3 * _rarity(shares)
        for bin in np.argsort(-shares, kind="stable")[:_CATEGORIES]:
            if 0 < shares[bin] < 1:
                yield (
                    30 * min(shares[bin], 1 - shares[bin]),
                    3.0 * (np.arange(len(shares)) == bin),
                )
        return
    centers = column.centers[1:]
    low, high = centers[shares[1:] > 0][[0, -1]]
    span = high - low or centers[-1] - centers[0] or 1.0
    # A missing value lies as far under the benign range as any number can.
    place = np.append(-0.25, ((centers - low) / span).clip(-0.25, 1.25))
    levels = np.rint((place + 0.25) * _LEVELS).astype(np.intp) + 1
    levels[MISSING] = 0
    filled = np.bincount(levels, shares)
    rank, inside = (filled.cumsum() - filled / 2)[levels], place.clip(0, 1)
    spread, used = 1 - filled.max(), int(np.count_nonzero(filled))
    yield 99 + spread, 5 * (rank + place - inside)
    if used > 2:
        yield 2 * spread, 5 * _rarity(filled)[levels]
    for k in range(1, min(9, used - 1)):
        yield spread / k, 1.5 * np.cos(np.pi * (k + 1) * (rank + inside) / 2)


def _encoding(discretiser: Discretiser, bins: np.ndarray, weights: np.ndarray, size: int) -> Lookup:
    offers = [
        (claim, place, table)
        for place, column in enumerate(discretiser.columns)
        for claim, table in _offers(column, np.bincount(bins[place], weights, column.size))
    ]
    offers = sorted(offers, key=lambda offer: -offer[0])[: min(size, _MAX_AMPLITUDES) - 1]
    tables = np.zeros((1 + len(offers), discretiser.width), np.float32)
    tables[0] = _CONSTANT
    for row, (_, _, table) in zip(tables[1:], offers, strict=True):
        row[: len(table)] = table
    return Lookup(np.array([0, *(place for _, place, _ in offers)], np.uint32), tables)


def _encoding_and_sample(
    discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray, size: int, rows: int
) -> tuple[Lookup, np.ndarray]:
    """Return an encoding of `size` amplitudes, and shares (n,) of which at most `rows` are not 0.

    Light rows are thinned, and those kept stand for the others.
    """
    weights = counts**_TEMPER / (counts**_TEMPER).sum()
    lookup = _encoding(discretiser, bins, weights, size)
    if len(weights) <= rows:
        return lookup, weights
    reach = np.floor(weights.cumsum() * rows + 0.5)
    return lookup, np.diff(reach, prepend=0) / reach[-1]


def trash_observable(density: np.ndarray, ridge: float) -> np.ndarray:
    """Return ε (ρ + ε)⁻¹ for a mean state ρ (k, k)."""
    eigenvalues, basis = np.linalg.eigh(density)
    return (basis * (ridge / (eigenvalues.clip(0) + ridge))) @ basis.T


def fit_autoencoder(
    discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray, ridge: float = RIDGE
) -> Novelty:
    """Fit the best autoencoder."""
    size = max(96, 2 * len(discretiser.columns) + 14)
    lookup, weights = _encoding_and_sample(discretiser, bins, counts, size, _FIT_ROWS)
    density, mean_square = np.zeros((len(lookup.columns),) * 2), 0.0
    for rows in blocks(np.flatnonzero(weights), 4096):
        values = lookup.values(bins.take(rows, axis=1)).T
        squares = np.einsum("kr,kr->r", values, values)
        values *= np.sqrt(weights[rows] / squares).astype(np.float32)
        density += values @ values.T
        mean_square += weights[rows] @ squares
    return Novelty(lookup, trash_observable(density * mean_square, ridge))


def fit_habits(
    discretiser: Discretiser,
    bins: np.ndarray,
    counts: np.ndarray,
    random: np.random.Generator,
) -> Novelty:
    """Find the habits."""
    size = max(48, len(discretiser.columns) + 23)
    lookup, weights = _encoding_and_sample(discretiser, bins, counts, size, _HABIT_ROWS)
    rows = np.flatnonzero(weights)
    states = normalised(lookup.values(bins.take(rows, axis=1)), len(lookup.columns))
    return Novelty(lookup, habits=find_habits(states, weights[rows], counts[rows], random))


def novelty_of(novelty: Novelty, bins: np.ndarray) -> np.ndarray:
    """Return the scores (rows,) of bins (columns, rows)."""
    return Scorer(novelty=novelty)(Rows.of(bins))[NOVELTY]
