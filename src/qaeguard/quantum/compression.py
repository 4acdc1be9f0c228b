"""What an encoder does to amplitudes: latent probabilities, the SWAP test, and their gradients.

Both are quadratic forms in the amplitudes, so the circuit is simulated once for all rows: without
noise as its matrix U, and with noise as the observables pulled back through it. Only where there
are fewer rows than U has columns do the rows themselves go through the circuit.
"""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from qaeguard.quantum import library
from qaeguard.quantum.circuit import IDEAL, Circuit, Gate, Noise
from qaeguard.quantum.embedding import Embedding, PureEmbedding, embedding
from qaeguard.quantum.engine import evolution
from qaeguard.quantum.pauli import from_pauli, to_pauli
from qaeguard.quantum.program import check_size


class Outcomes(NamedTuple):
    """The outcomes of a batch, and the functions that carry a gradient by them further back.

    Attributes:
        values: (rows, n_outcomes).
        d_angles: gives the gradient (1, n_angles) by the encoder's angles.
        d_amplitudes: gives that (rows, 2ⁿ) by the amplitudes.
    """

    values: np.ndarray
    d_angles: Callable[[np.ndarray], np.ndarray]
    d_amplitudes: Callable[[np.ndarray], np.ndarray]


type Encoder = Callable[[np.ndarray], Outcomes]  # It takes amplitudes (rows, 2ⁿ).


def best_swap_loss(density: np.ndarray, n_latent: int) -> float:
    """Return the lowest mean P(1) that any encoder reaches on the mean state `density`.

    Any matrix with the same non-zero eigenvalues can stand for it.
    """
    return max(0.0, float(1 - np.linalg.eigvalsh(density)[-(2**n_latent) :].sum()) / 2)


class IdealCompression:
    """An encoder without noise. Its outcomes are the 2^n_latent probabilities, then P(1)."""

    def __init__(self, circuit: Circuit, n_latent: int) -> None:
        self.size, self.n_outcomes = 2**circuit.n_qubits, 2**n_latent + 1
        self._circuit, self._columns = circuit, PureEmbedding(circuit, tuple(range(self.size)))
        index = np.arange(self.size)
        marginal = index % 2**n_latent == np.arange(2**n_latent)[:, None]
        readout = np.vstack([marginal, (index >= 2**n_latent) / 2])
        self._readout = readout if self._columns.real else np.hstack([readout, readout])

    @cached_property
    def _decoder(self) -> PureEmbedding:
        parts = self.size * (1 if self._columns.real else 2)
        return PureEmbedding(self._circuit.inverse(), tuple(range(parts)))

    def _parts(self, states: np.ndarray) -> np.ndarray:
        """Return states as real rows, with their imaginary parts, if any, on the right."""
        return states if self._columns.real else np.hstack([states.real, states.imag])

    def encode(self, angles: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """Return U x (rows, 2ⁿ) for real amplitudes x (rows, 2ⁿ)."""
        return self._columns.states(angles, amplitudes)

    def decode(self, angles: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return U† ψ (rows, 2ⁿ) for states ψ (rows, 2ⁿ), which must be real if U is."""
        return self._decoder.states(angles, self._parts(states))

    def _rows(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Uᵀ, and U with its imaginary part, if any, stacked below."""
        images = self.encode(angles, np.eye(self.size, dtype=angles.dtype))
        return images, self._parts(images).T

    def squares(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (P, R) such that the outcomes of amplitudes x are R (P x)²."""
        return self._rows(angles)[1], self._readout

    def at(self, angles: np.ndarray) -> Encoder:
        """Return the encoder with one row of angles. It serves any number of batches."""
        matrices, readout = cache(partial(self._rows, angles)), self._readout.astype(angles.dtype)

        def encoder(amplitudes: np.ndarray) -> Outcomes:
            if 0 < 2 * len(amplitudes) < self.size:  # Gradients send a row through it twice.
                return self._by_row(angles, readout, amplitudes)
            return self._by_matrix(angles, readout, amplitudes, *matrices())

        return encoder

    def _by_matrix(
        self,
        angles: np.ndarray,
        readout: np.ndarray,
        amplitudes: np.ndarray,
        images: np.ndarray,
        rows: np.ndarray,
    ) -> Outcomes:
        encoded = rows @ amplitudes.T

        def d_encoded(d_outcomes: np.ndarray) -> np.ndarray:
            slopes = 2 * readout.T @ d_outcomes.T
            return np.multiply(slopes, encoded, out=slopes)

        def d_angles(d_outcomes: np.ndarray) -> np.ndarray:
            d_rows = d_encoded(d_outcomes) @ amplitudes
            if not self._columns.real:
                d_rows = d_rows[: self.size] + 1j * d_rows[self.size :]
            return self._columns.gradient(angles, images, d_rows.T).sum(axis=0, keepdims=True)

        values = (readout @ np.square(encoded)).T
        return Outcomes(values, d_angles, lambda d: (rows.T @ d_encoded(d)).T)

    def _by_row(self, angles: np.ndarray, readout: np.ndarray, amplitudes: np.ndarray) -> Outcomes:
        states = self.encode(angles, amplitudes)

        def d_states(d_outcomes: np.ndarray) -> np.ndarray:
            return 2 * d_outcomes @ readout[:, : self.size] * states

        def d_angles(d_outcomes: np.ndarray) -> np.ndarray:
            each = self._columns.gradient(angles, states, d_states(d_outcomes))
            return each.sum(axis=0, keepdims=True)

        values = np.square(self._parts(states)) @ readout.T
        return Outcomes(values, d_angles, lambda d: self.decode(angles, d_states(d)).real)


def _transfer(circuit: Circuit, noise: Noise) -> np.ndarray:
    """Return the matrix of a noisy circuit without angles, on Pauli coordinates."""
    size = 4**circuit.n_qubits
    return evolution(circuit, noise, tuple(range(size))).forward(np.empty((1, 0)), np.eye(size)).T


def _swap_observable(n_trash: int, noise: Noise) -> np.ndarray:
    """Return the observable on the trash whose expectation is the noisy SWAP test's P(1).

    The controlled swaps share only the auxiliary qubit, so they are contracted one at a time.
    """
    zero, one = to_pauli(np.array([np.diag([1.0, 0.0]), np.diag([0.0, 1.0])]))
    hadamard = _transfer(Circuit(1, (Gate("h", (0,)),)), noise)
    # From the bits (x₂ x₁ x₀ z₂ z₁ z₀), out and in, to one axis a qubit.
    order = [side + qubit + half for side in (0, 6) for qubit in range(3) for half in (0, 3)]
    swap = _transfer(library.controlled_swap(), noise).reshape((2,) * 12).transpose(order)
    trace = zero + one
    step = np.einsum("abcdef,a,b,d->ecf", swap.reshape((4,) * 6), trace, trace, zero)
    step = np.einsum("eij,ecf->ijcf", from_pauli(np.eye(4)), step)
    chain = (hadamard @ zero).reshape(1, 1, 4)
    for _ in range(n_trash):
        chain = np.einsum("ijcf,klf->ikjlc", step, chain).reshape(2 * len(chain), -1, 4)
    return chain @ (one @ hadamard)


class NoisyCompression:
    """An encoder under depolarizing noise; the methods are `IdealCompression`'s."""

    def __init__(self, circuit: Circuit, n_latent: int, noise: Noise) -> None:
        self.size, self.n_outcomes = 2**circuit.n_qubits, 2**n_latent + 1
        n_trash = circuit.n_qubits - n_latent
        projectors = [np.diag(np.tile(row, 2**n_trash)) for row in np.eye(2**n_latent)]
        swap = np.kron(_swap_observable(n_trash, noise), np.eye(2**n_latent))
        coordinates = to_pauli(np.array([*projectors, swap]))
        live = np.flatnonzero(np.abs(coordinates).max(axis=0) > 1e-14)
        self._measured = coordinates[:, live]
        self._evolution = evolution(circuit.inverse(), noise, tuple(live.tolist()))
        self._loader = (
            embedding(library.loading(circuit.n_qubits), noise) if noise.loading else None
        )

    def _observables(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pulled-back observables as coordinates, and as real matrices."""
        pulled = self._evolution.forward(angles, self._measured)
        coordinates = np.zeros((self.n_outcomes, self.size**2), angles.dtype)
        coordinates[:, self._evolution.outputs] = pulled
        return pulled, from_pauli(coordinates, real=True)

    def squares(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self._observables(angles)[1])
        readout = np.eye(self.n_outcomes)[:, :, None] * values
        return vectors.transpose(0, 2, 1).reshape(-1, self.size), readout.reshape(len(values), -1)

    def at(self, angles: np.ndarray) -> Encoder:
        pulled, matrices = self._observables(angles)

        def by_angles(d_matrices: np.ndarray) -> np.ndarray:
            d_pulled = to_pauli(d_matrices)[:, self._evolution.outputs]
            return self._evolution.backward(angles, pulled, d_pulled).sum(axis=0, keepdims=True)

        def loaded_exactly(amplitudes: np.ndarray) -> Outcomes:
            columns = amplitudes.T
            images = (matrices.reshape(-1, self.size) @ columns).reshape(*matrices.shape[:2], -1)

            def d_angles(d_outcomes: np.ndarray) -> np.ndarray:
                weighted = (d_outcomes.T[:, None, :] * columns).reshape(-1, len(amplitudes))
                return by_angles((weighted @ amplitudes).reshape(matrices.shape))

            values = np.einsum("kir,ir->kr", images, columns).T
            return Outcomes(values, d_angles, lambda d: 2 * np.einsum("kir,kr->ir", images, d.T).T)

        def loaded_noisily(loader: Embedding, amplitudes: np.ndarray) -> Outcomes:
            loaded = loader.states(library.loading_angles(amplitudes).astype(angles.dtype))
            return Outcomes(
                loaded @ loader.from_matrix(matrices).T,
                lambda d: by_angles(loader.to_matrix(d.T @ loaded)),
                lambda _: np.zeros_like(amplitudes),  # So the classical encoding stays put.
            )

        return partial(loaded_noisily, self._loader) if self._loader else loaded_exactly


Compression = IdealCompression | NoisyCompression


@lru_cache(maxsize=16)
def compression(circuit: Circuit, n_latent: int, noise: Noise = IDEAL) -> Compression:
    """Return the simulation of an encoder whose lowest `n_latent` qubits are kept."""
    check_size(circuit, noise)
    if noise:
        return NoisyCompression(circuit, n_latent, noise)
    return IdealCompression(circuit, n_latent)
