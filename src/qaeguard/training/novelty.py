"""Fits the novelty score on benign rows.

Both fits take the bins (columns, rows) of distinct benign rows, and their counts (rows,).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.features.encoding import Lookup, Rows, normalised
from qaeguard.model.novelty import Novelty
from qaeguard.model.runtime.scorer import NOVELTY, Scorer
from qaeguard.training.habits import find_habits
from qaeguard.training.sampling import thinned

_RIDGE = 0.75  # ε, in units of the amplitudes before normalisation.
_CONSTANT = 15.0
_MAX_AMPLITUDES = 1024
_CATEGORIES = 96  # The values of one column that may get an amplitude of their own.
_LEVELS = 256
_FIRST = 99.0  # The claim of a column's first amplitude, which comes before any second one.
_MISSING_PLACE = -0.25  # A missing number lies this share of the benign range under it.
_OUTSIDE = 16.0  # The amplitude of a number that lies one whole benign range outside it.
_RARITY_FLOOR = 1e-4
_TEMPER = 0.75  # A row repeated n times weighs n to this power.
_FIT_ROWS = 25_000
_HABIT_ROWS = 4096


class _Offer(NamedTuple):
    """A table (bins,) that a column could use; the highest claims get an amplitude."""

    claim: float
    table: np.ndarray


def _rarity(shares: np.ndarray) -> np.ndarray:
    """Return 0 for the commonest level, and 1 for one that benign traffic never fills."""
    relative = (shares / shares.max() + _RARITY_FLOOR) / (1 + _RARITY_FLOOR)
    return np.sqrt(np.abs(np.log(relative) / np.log(_RARITY_FLOOR)))


def _category_offers(shares: np.ndarray) -> Iterator[_Offer]:
    yield _Offer(_FIRST, 3 * _rarity(shares))
    for bin in np.argsort(-shares, kind="stable")[:_CATEGORIES]:
        if 0 < shares[bin] < 1:
            claim = 30 * min(shares[bin], 1 - shares[bin])
            yield _Offer(claim, 3.0 * (np.arange(len(shares)) == bin))


def _number_offers(place: np.ndarray, shares: np.ndarray) -> Iterator[_Offer]:
    """Yield a number's rank, its rarity, and cosines of its rank. None changes past the range."""
    inside = place.clip(0, 1)
    levels = np.rint(inside * _LEVELS).astype(np.intp) + 1
    levels[MISSING] = 0
    filled = np.bincount(levels, shares)
    rank = (filled.cumsum() - filled / 2)[levels]
    rank[MISSING] += place[MISSING]
    spread, used = 1 - filled.max(), int(np.count_nonzero(filled))
    if used > 1:
        yield _Offer(_FIRST + spread, 5 * rank)
    if used > 2:
        yield _Offer(2 * spread, 5 * _rarity(filled)[levels])
    for k in range(1, min(9, used - 1)):
        yield _Offer(spread / k, 1.5 * np.cos(np.pi * (k + 1) * (rank.clip(0) + inside) / 2))


def places(column: Column, shares: np.ndarray) -> np.ndarray:
    """Return where each bin of a number lies in the benign range, which runs from 0 to 1."""
    centers = column.centers[1:]
    low, high = centers[shares[1:] > 0][[0, -1]]
    return np.append(_MISSING_PLACE, (centers - low) / (high - low or 1.0))


def _outside(place: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the table that is 0 for all benign values, and grows with the distance from them."""
    seen = place[1:][shares[1:] > 0]
    distance = np.abs(place - place.clip(seen[0], seen[-1])) * (shares == 0)
    return _OUTSIDE * distance


def _encoding(
    discretiser: Discretiser, bins: np.ndarray, weights: np.ndarray, size: int
) -> tuple[Lookup, int]:
    """Return an encoding, and how many of its first amplitudes benign rows use: at most `size`."""
    offers, outside = [], []
    for index, column in enumerate(discretiser.columns):
        shares = np.bincount(bins[index], weights, column.size)
        if column.edges is None or not shares[1:].any():
            offers += [(index, offer) for offer in _category_offers(shares)]
        else:
            place = places(column, shares)
            offers += [(index, offer) for offer in _number_offers(place, shares)]
            outside.append((index, _outside(place, shares)))
    offers.sort(key=lambda entry: -entry[1].claim)
    chosen = [(0, np.full(discretiser.width, _CONSTANT))]
    chosen += [(index, offer.table) for index, offer in offers[: min(size, _MAX_AMPLITUDES) - 1]]
    tables = np.zeros((len(chosen + outside), discretiser.width), np.float32)
    for row, (_, table) in zip(tables, chosen + outside, strict=True):
        row[: len(table)] = table
    columns = np.array([index for index, _ in chosen + outside], np.uint32)
    return Lookup(columns, tables), len(chosen)


def _encoded_sample(
    discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray, size: int, most: int
) -> tuple[Lookup, np.ndarray, np.ndarray, np.ndarray]:
    """Return an encoding, and at most `most` rows with their shares and the amplitudes they use.

    Light rows are thinned, and those kept stand for the others.
    """
    shares = counts**_TEMPER / (counts**_TEMPER).sum()
    lookup, used = _encoding(discretiser, bins, shares, size)
    shares = thinned(shares, most)
    rows = np.flatnonzero(shares)
    inside = Lookup(lookup.columns[:used], lookup.tables[:used])
    return lookup, rows, shares[rows], inside.values(bins.take(rows, axis=1))


def _trash_observable(density: np.ndarray, ridge: float) -> np.ndarray:
    """Return ε (ρ + ε)⁻¹ for a mean state ρ (k, k)."""
    eigenvalues, basis = np.linalg.eigh(density)
    return (basis * (ridge / (eigenvalues.clip(0) + ridge))) @ basis.T


def fit_autoencoder(discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray) -> Novelty:
    """Fit the best autoencoder."""
    size = max(96, 2 * len(discretiser.columns) + 14)
    lookup, _, shares, values = _encoded_sample(discretiser, bins, counts, size, _FIT_ROWS)
    squares = np.einsum("rk,rk->r", values, values)
    values *= np.sqrt(shares / squares).astype(np.float32)[:, None]
    density = (values.T @ values).astype(np.float64)
    return Novelty(lookup, _trash_observable(density * (shares @ squares), _RIDGE))


def fit_habits(
    discretiser: Discretiser,
    bins: np.ndarray,
    counts: np.ndarray,
) -> Novelty:
    """Find the habits."""
    size = max(48, len(discretiser.columns) + 23)
    lookup, rows, shares, values = _encoded_sample(discretiser, bins, counts, size, _HABIT_ROWS)
    states = normalised(values, values.shape[1])
    return Novelty(lookup, habits=find_habits(states, shares, counts[rows]))


def novelty_of(novelty: Novelty, bins: np.ndarray) -> np.ndarray:
    """Return the scores (rows,) of bins (columns, rows)."""
    return Scorer(novelty=novelty)(Rows.of(bins))[NOVELTY]
