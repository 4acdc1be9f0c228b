"""Hermitian matrices as real vectors in the orthonormal Pauli basis.

Coordinate x·2ⁿ + z belongs to i^|x∧z| Xˣ Zᶻ / √2ⁿ, so that tr(A B) is a dot product.
"""

from functools import cache

import numpy as np


def _overlaps(size: int) -> np.ndarray:
    index = np.arange(size)
    return np.bitwise_count(index[:, None] & index)


@cache
def walsh(size: int) -> np.ndarray:
    """Return the matrix of (−1)^|i∧j|."""
    return 1.0 - 2.0 * (_overlaps(size) % 2)


def z_signs(n_qubits: int) -> np.ndarray:
    """Return (2ⁿ, n): the value of each qubit's Z in each basis state."""
    return 1.0 - 2.0 * (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits) & 1)


@cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each word's phase, and the flat places of M[i ⊕ x, i] and of their inverse."""
    index = np.arange(size)
    places = ((index[:, None] ^ index) * size + index).ravel()
    phase = np.array([1, 1j, -1, -1j])[_overlaps(size) % 4] / np.sqrt(size)
    return phase, places, np.argsort(places)


def to_pauli(matrices: np.ndarray) -> np.ndarray:
    """Map Hermitian matrices (..., 2ⁿ, 2ⁿ) to coordinates (..., 4ⁿ)."""
    size = matrices.shape[-1]
    phase, places, _ = _tables(size)
    bands = matrices.reshape(-1, size * size).take(places, axis=1).reshape(-1, size)
    sums = (bands @ walsh(size).astype(bands.real.dtype)).reshape(-1, size, size)
    if np.iscomplexobj(sums):
        return (sums * phase.conj()).real.reshape(*matrices.shape[:-2], -1)
    return (sums * phase.real.astype(sums.dtype)).reshape(*matrices.shape[:-2], -1)


def from_pauli(coordinates: np.ndarray, *, real: bool = False) -> np.ndarray:
    """Map coordinates (..., 4ⁿ) to matrices (..., 2ⁿ, 2ⁿ), or only to their `real` parts."""
    size = round(coordinates.shape[-1] ** 0.5)
    phase, _, places = _tables(size)
    factor = phase.real.astype(coordinates.dtype) if real else phase
    terms = (coordinates.reshape(-1, size, size) * factor).reshape(-1, size)
    bands = (terms @ walsh(size).astype(coordinates.dtype)).reshape(-1, size * size)
    return bands.take(places, axis=1).reshape(*coordinates.shape[:-1], size, size)
