"""The states that a feature map prepares, their fidelities, and observables on them.

The kernel needs N states and no pair of circuits: K = |S S†|² without noise, and tr(ρᵢ ρⱼ) with
it, since depolarizing noise is self-adjoint and commutes with the gate that it follows.
"""

from functools import lru_cache

import numpy as np

from qaeguard.quantum.circuit import IDEAL, Circuit, Noise
from qaeguard.quantum.engine import evolution, new_tile
from qaeguard.quantum.jit import kernel, spread
from qaeguard.quantum.pauli import from_pauli, to_pauli, z_signs
from qaeguard.quantum.program import check_size
from qaeguard.quantum.simd import LANES, SUMS, dots, store


@kernel
def _fidelities(
    a: np.ndarray,
    b: np.ndarray,
    tiles: np.ndarray,
    start: int,
    stop: int,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """Fill columns of |⟨a|b⟩|², for states whose real and imaginary parts alternate."""
    size = a.shape[1]
    plain, turned = tiles[:size], tiles[size:]  # A tile of b, and of i b.
    for column in range(start, stop, LANES):
        for k in range(0, size, 2):
            for lane in range(LANES):
                plain[k, lane] = turned[k + 1, lane] = b[column + lane, k]
                plain[k + 1, lane], turned[k, lane] = (
                    b[column + lane, k + 1],
                    -b[column + lane, k + 1],
                )
        for row in range(column if symmetric else 0, len(out), SUMS // 2):
            real, imaginary = dots(a, row, plain, size), dots(a, row, turned, size)
            for k in range(SUMS // 2):
                store(out, row + k, column, real[k] * real[k] + imaginary[k] * imaginary[k])
        if symmetric:
            for block in range(column + LANES, len(out), LANES):
                for i in range(np.uint64(column), np.uint64(column + LANES)):
                    for j in range(np.uint64(block), np.uint64(block + LANES)):
                        out[i, j] = out[j, i]


def _interleaved(states: np.ndarray) -> np.ndarray:
    """Return complex states as rows of floats in C order, filled up to whole tiles."""
    padded = np.zeros((-(-len(states) // LANES) * LANES, states.shape[1]), np.complex128)
    padded[: len(states)] = states
    return padded.view(np.float64)


class PureEmbedding:
    """Ideal states as rows of amplitudes, real if the circuit is; observables as matrices."""

    def __init__(self, circuit: Circuit, inputs: tuple[int, ...] = (0,)) -> None:
        self.n_qubits, self.size = circuit.n_qubits, 2**circuit.n_qubits
        self.evolution = evolution(circuit, IDEAL, inputs)
        self.initial = np.ones((1, 1))
        self.real = bool(self.evolution.outputs[-1] < self.size)

    def _split(self, states: np.ndarray) -> np.ndarray:
        parts = states if self.real else np.hstack([states.real, states.imag])
        outputs = self.evolution.outputs
        return parts if len(outputs) == parts.shape[1] else parts[:, outputs]

    def states(self, angles: np.ndarray, initial: np.ndarray | None = None) -> np.ndarray:
        """Return the states (rows, 2ⁿ) for angles (rows, n_angles)."""
        live = self.evolution.forward(angles, self.initial if initial is None else initial)
        parts, width = live, self.size * (1 if self.real else 2)
        if live.shape[1] < width:
            parts = np.zeros((len(live), width), live.dtype)
            parts[:, self.evolution.outputs] = live
        return parts if self.real else parts[:, : self.size] + 1j * parts[:, self.size :]

    def gradient(self, angles: np.ndarray, states: np.ndarray, d_states: np.ndarray) -> np.ndarray:
        """Carry a gradient by the states on to each row's angles."""
        return self.evolution.backward(angles, self._split(states), self._split(d_states))

    def gram(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        """Return the fidelities (len(a), len(b)) between states; `b` defaults to `a`."""
        others = a if b is None else b
        if self.real:
            overlaps = a @ others.T
            return np.square(overlaps, out=overlaps)
        left = _interleaved(a)
        right = left if b is None else _interleaved(b)
        out = np.empty((len(left), len(right)))

        def fill(start: int, stop: int) -> None:
            tiles = new_tile(4 * self.size, np.float64)
            _fidelities(left, right, tiles, start, stop, b is None, out)

        spread(fill, len(right), grain=4 * LANES)
        return out[: len(a), : len(others)]

    def d_gram(self, states: np.ndarray, d_gram: np.ndarray) -> np.ndarray:
        """Carry a symmetric gradient by the states' own Gram matrix on to the states."""
        return 4 * (d_gram * (states @ states.conj().T)) @ states

    def _halves(self, columns: np.ndarray, qubit: int) -> np.ndarray:
        """View states (2ⁿ, rows) as their amplitudes where a qubit is 0, and where it is 1."""
        return columns.reshape(self.size >> qubit + 1, 2, 1 << qubit, -1).swapaxes(0, 1)

    def bloch(self, states: np.ndarray) -> np.ndarray:
        """Return (rows, 3n): ⟨X⟩ of each qubit, then ⟨Y⟩ of each, then ⟨Z⟩ of each."""
        columns = np.ascontiguousarray(states.T)
        conjugates, qubits = columns.conj(), range(self.n_qubits)
        halves = ((self._halves(conjugates, k)[0], self._halves(columns, k)[1]) for k in qubits)
        coherences = np.array([np.einsum("abr,abr->r", low, high) for low, high in halves])
        z = z_signs(self.n_qubits).T @ (conjugates * columns).real
        return np.vstack([2 * coherences.real, 2 * coherences.imag, z]).T

    def d_bloch(self, states: np.ndarray, d_bloch: np.ndarray) -> np.ndarray:
        """Carry a gradient by the Bloch vectors on to the states."""
        columns, (d_x, d_y, d_z) = np.ascontiguousarray(states.T), np.split(d_bloch.T, 3)
        d_columns = np.ascontiguousarray(z_signs(self.n_qubits) @ d_z * columns)
        for qubit, d_coherence in enumerate(d_x if self.real else d_x + 1j * d_y):
            low, high = self._halves(columns, qubit)
            d_low, d_high = self._halves(d_columns, qubit)
            d_low += d_coherence.conj() * high
            d_high += d_coherence * low
        return 2 * d_columns.T

    def mixture(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the observable Σ weightᵢ |ψᵢ⟩⟨ψᵢ|."""
        return (states.T * weights) @ states.conj()

    def expectation(self, states: np.ndarray, observable: np.ndarray) -> np.ndarray:
        """Return ⟨ψ|W|ψ⟩ (rows,)."""
        return self.linearised(states, observable)[0]

    def linearised(
        self, states: np.ndarray, observable: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's `expectation`, and its gradient by the row's state."""
        images = 2 * observable @ states.T
        return np.einsum("kr,kr->r", states.T.conj(), images).real / 2, images.T

    def probabilities(self, states: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, 2ⁿ) of measuring each column of `basis`."""
        return np.abs(states @ basis.conj()) ** 2

    def to_matrix(self, observable: np.ndarray) -> np.ndarray:
        """Return an observable as a Hermitian matrix."""
        return observable

    def from_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return the observable of a Hermitian matrix."""
        return matrix.real if self.real else matrix


class MixedEmbedding:
    """Noisy states and observables as Pauli coordinates; the methods are `PureEmbedding`'s."""

    def __init__(self, circuit: Circuit, noise: Noise) -> None:
        self.size = 2**circuit.n_qubits
        self.evolution = evolution(circuit, noise, tuple(range(self.size)))
        self.initial = np.full((1, self.size), self.size**-0.5)  # |0⟩⟨0| is the mean of all Zᶻ.
        x, z = np.divmod(self.evolution.outputs, self.size)
        self.real = not (np.bitwise_count(x & z) % 2).any()
        bits = 1 << np.arange(circuit.n_qubits)
        words = np.concatenate([bits * self.size, bits * self.size + bits, bits])  # X, Y and Z.
        self._to_bloch = (self.evolution.outputs[:, None] == words) * self.size**0.5

    def states(self, angles: np.ndarray) -> np.ndarray:
        return self.evolution.forward(angles, self.initial)

    def gradient(self, angles: np.ndarray, states: np.ndarray, d_states: np.ndarray) -> np.ndarray:
        return self.evolution.backward(angles, states, d_states)

    def gram(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        return a @ (a if b is None else b).T

    def d_gram(self, states: np.ndarray, d_gram: np.ndarray) -> np.ndarray:
        return 2 * d_gram @ states

    def bloch(self, states: np.ndarray) -> np.ndarray:
        return states @ self._to_bloch

    def d_bloch(self, states: np.ndarray, d_bloch: np.ndarray) -> np.ndarray:
        return d_bloch @ self._to_bloch.T

    def mixture(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights @ states

    def expectation(self, states: np.ndarray, observable: np.ndarray) -> np.ndarray:
        return states @ observable

    def linearised(
        self, states: np.ndarray, observable: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return states @ observable, np.broadcast_to(observable[:, None], states.T.shape).T

    def probabilities(self, states: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return states @ self.from_matrix(np.einsum("ik,jk->kij", basis, basis.conj())).T

    def to_matrix(self, observable: np.ndarray) -> np.ndarray:
        coordinates = np.zeros((*observable.shape[:-1], self.size**2), observable.dtype)
        coordinates[..., self.evolution.outputs] = observable
        return from_pauli(coordinates, real=self.real)

    def from_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return to_pauli(matrix)[..., self.evolution.outputs]


Embedding = PureEmbedding | MixedEmbedding


@lru_cache(maxsize=64)
def embedding(circuit: Circuit, noise: Noise = IDEAL) -> Embedding:
    """Return the simulation of a circuit that starts from all zeros."""
    check_size(circuit, noise)
    return MixedEmbedding(circuit, noise) if noise else PureEmbedding(circuit)
