"""Novelty: the trash probability of the best autoencoder for benign traffic.

That encoder rotates into the eigenbasis of ρ, the mean benign state. An outcome with eigenvalue λ
counts as trash by the weight (ε / (λ + ε))ᵖ, so the score is one observable.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qaeguard.model.encoding import Lookup, Rows, n_qubits_for
from qaeguard.model.grid import MISSING, Column, Grid
from qaeguard.model.scorer import NOVELTY, Scorer
from qaeguard.model.stages import check_shape
from qaeguard.quantum.jit import blocks

_CONSTANT = 15.0
_AMPLITUDES = 96  # More only where the columns need them.
_MAX_AMPLITUDES = 1024
_BINS = 256
_RARITY_FLOOR = 1e-4
_TEMPER = 0.75  # A row repeated n times weighs n to this power.
_FIT_ROWS = 25_000


class Focus(NamedTuple):
    """What novelty looks for.

    Attributes:
        ridge: ε, in units of the amplitudes before normalisation.
        power: p.
        center: the rank whose amplitude is zero.
    """

    ridge: float
    power: float = 1.0
    center: float = 0.0


# Alone, novelty must put floods first, which are odd in many columns, and bear attacks in its fit.
BROAD = Focus(0.75)
# Beside a classifier, which has the floods, it looks for flows that break a few exact rules.
SHARP = Focus(0.005, 0.5, 0.5)


def _rarity(shares: np.ndarray) -> np.ndarray:
    """Return 0 for the commonest bin, and 1 for one that benign traffic never fills."""
    relative = (shares / shares.max() + _RARITY_FLOOR) / (1 + _RARITY_FLOOR)
    return np.sqrt(np.abs(np.log(relative) / np.log(_RARITY_FLOOR)))


def _offers(
    column: Column, shares: np.ndarray, center: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the tables that a column could use, each with its claim to an amplitude."""
    if column.edges is None or not shares[1:].any():
        yield 99, 3 * _rarity(shares)
        for cell in np.argsort(-shares, kind="stable")[:_AMPLITUDES]:
            if 0 < shares[cell] < 1:
                yield (
                    30 * min(shares[cell], 1 - shares[cell]),
                    3.0 * (np.arange(len(shares)) == cell),
                )
        return
    centers = column.centers[1:]
    low, high = centers[shares[1:] > 0][[0, -1]]
    span = high - low or centers[-1] - centers[0] or 1.0
    # A missing value lies as far under the benign range as any number can.
    place = np.append(-0.25, ((centers - low) / span).clip(-0.25, 1.25))
    bins = np.rint((place + 0.25) * _BINS).astype(np.intp) + 1
    bins[MISSING] = 0
    filled = np.bincount(bins, shares)
    rank, inside = (filled.cumsum() - filled / 2)[bins], place.clip(0, 1)
    spread, used = 1 - filled.max(), int(np.count_nonzero(filled))
    yield 99 + spread, 5 * (rank - center + place - inside)
    if used > 2:
        yield 2 * spread, 5 * _rarity(filled)[bins]
    for k in range(1, min(9, used - 1)):
        yield spread / k, 1.5 * np.cos(np.pi * (k + 1) * (rank + inside) / 2)


def _encoding(grid: Grid, cells: np.ndarray, weights: np.ndarray, center: float) -> Lookup:
    offers = [
        (claim, place, table)
        for place, column in enumerate(grid.columns)
        for claim, table in _offers(column, np.bincount(cells[place], weights, column.size), center)
    ]
    size = min(max(_AMPLITUDES, 2 * len(grid.columns) + 14), _MAX_AMPLITUDES)
    offers = sorted(offers, key=lambda offer: -offer[0])[: size - 1]
    tables = np.zeros((1 + len(offers), grid.width), np.float32)
    tables[0] = _CONSTANT
    for row, (_, _, table) in zip(tables[1:], offers, strict=True):
        row[: len(table)] = table
    return Lookup(np.array([0, *(place for _, place, _ in offers)], np.uint32), tables)


def trash_observable(density: np.ndarray, ridge: float, power: float = 1.0) -> np.ndarray:
    """Return (ε (ρ + ε)⁻¹)ᵖ for a mean state ρ (k, k)."""
    eigenvalues, basis = np.linalg.eigh(density)
    return (basis * (ridge / (eigenvalues.clip(0) + ridge)) ** power) @ basis.T


@dataclass(frozen=True, eq=False)
class Novelty:
    """An encoding of its own, and the observable (k, k) on its normalised amplitudes."""

    lookup: Lookup
    observable: np.ndarray

    def __post_init__(self) -> None:
        size = len(self.lookup.columns)
        check_shape("the novelty observable", self.observable, size, size)

    @classmethod
    def fit(cls, grid: Grid, cells: np.ndarray, counts: np.ndarray, focus: Focus) -> "Novelty":
        """Fit on the cells (columns, rows) of distinct benign rows with their counts (rows,)."""
        weights = counts**_TEMPER / (counts**_TEMPER).sum()
        lookup = _encoding(grid, cells, weights, focus.center)
        # Light rows are thinned, and those kept stand for the others.
        reach = np.floor(weights.cumsum() * _FIT_ROWS + 0.5)
        if len(weights) > _FIT_ROWS:
            weights = np.diff(reach, prepend=0) / reach[-1]
        density, mean_square = np.zeros((len(lookup.columns),) * 2), 0.0
        kept = np.flatnonzero(weights)
        for rows in blocks(kept, 4096):
            values = lookup.values(cells.take(rows, axis=1)).T
            squares = np.einsum("kr,kr->r", values, values)
            values *= np.sqrt(weights[rows] / squares).astype(np.float32)
            density += values @ values.T
            mean_square += weights[rows] @ squares
        return cls(lookup, trash_observable(density * mean_square, focus.ridge, focus.power))

    @property
    def n_qubits(self) -> int:
        """The qubits that hold its amplitudes."""
        return n_qubits_for(len(self.observable))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(novelty=(self.lookup, self.observable))

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the trash probabilities (rows,) of cells (columns, rows)."""
        return self._scorer(Rows.of(cells))[NOVELTY]
