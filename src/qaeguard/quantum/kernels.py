"""The two ways to compare a feature map's states: as wholes, or qubit by qubit.

Rows are given as the circuit's angles (rows, n_angles).
"""

from dataclasses import dataclass

import numpy as np

from qaeguard.quantum.circuit import Circuit, Gate, Noise
from qaeguard.quantum.embedding import embedding
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.quantum.jit import blocks, spread
from qaeguard.quantum.pauli import z_signs

_STATE_ROWS = 4096  # Rows at a time, which bounds memory where a state is a density matrix.
_GRAM_ROWS = 48  # Rows of a Gram matrix that stay in the cache between two passes.


@dataclass(frozen=True)
class Fidelity:
    """K(a, b) = tr(ρₐ ρᵦ), which takes one compute-uncompute circuit for each pair of rows."""

    def gram(
        self, executor: Executor, circuit: Circuit, a: np.ndarray, b: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the kernel (len(a), len(b)) as the executor measures it; `b` defaults to `a`."""
        return executor.fidelity(circuit, a, b)

    def gradient(
        self, circuit: Circuit, noise: Noise, angles: np.ndarray, d_gram: np.ndarray
    ) -> np.ndarray:
        """Carry a symmetric gradient by the exact Gram matrix on to each row's angles."""
        space = embedding(circuit, noise)
        states = space.states(angles)
        return space.gradient(angles, states, space.d_gram(states, d_gram))


@dataclass(frozen=True)
class Projected:
    """K(a, b) = exp(−γ Σₖ ‖ρₖ(a) − ρₖ(b)‖²), where ρₖ is the state of qubit k alone.

    The sum is half the squared distance between the qubits' Bloch vectors, and these take three
    circuits for each row. The methods are `Fidelity`'s.
    """

    gamma: float = 1.0

    def gram(
        self, executor: Executor, circuit: Circuit, a: np.ndarray, b: np.ndarray | None = None
    ) -> np.ndarray:
        def work(on: Executor) -> np.ndarray:
            left = bloch_vectors(on, circuit, a)
            return self.between(left, left if b is None else bloch_vectors(on, circuit, b))

        return executor.run(work)

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the kernel (len(a), len(b)) between rows of Bloch vectors."""
        # With two more columns, one matrix product gives the whole exponent.
        left = np.column_stack([a, -0.5 * np.vecdot(a, a), np.ones(len(a))]) * self.gamma
        right = np.vstack([b.T, np.ones(len(b)), -0.5 * np.vecdot(b, b)])
        gram = np.empty((len(a), len(b)))

        def fill(start: int, stop: int) -> None:
            exponents = np.matmul(left[start:stop], right, out=gram[start:stop])
            np.exp(exponents, out=exponents)

        spread(fill, len(a), grain=_GRAM_ROWS)
        return gram

    def gradient(
        self, circuit: Circuit, noise: Noise, angles: np.ndarray, d_gram: np.ndarray
    ) -> np.ndarray:
        space, kept = embedding(circuit, noise), _kept_by_readout(circuit, noise)
        states = space.states(angles)
        vectors = space.bloch(states) * kept
        pulls = d_gram * self.between(vectors, vectors)
        d_vectors = 2 * self.gamma * (pulls @ vectors - pulls.sum(axis=1)[:, None] * vectors)
        return space.gradient(angles, states, space.d_bloch(states, d_vectors * kept))


type Kernel = Fidelity | Projected


def _kept_by_readout(circuit: Circuit, noise: Noise) -> np.ndarray:
    """Reading X or Y takes one more gate than reading Z, and that gate depolarizes too."""
    return np.repeat([1 - noise.one_qubit, 1 - noise.one_qubit, 1], circuit.n_qubits)


def bloch_vectors(executor: Executor, circuit: Circuit, angles: np.ndarray) -> np.ndarray:
    """Return (rows, 3n): ⟨X⟩ of each qubit, then ⟨Y⟩ of each, then ⟨Z⟩ of each."""
    n = circuit.n_qubits
    if isinstance(executor, Simulator) and not executor.shots:
        space = embedding(circuit, executor.noise)
        parts = [space.bloch(space.states(part)) for part in blocks(angles, _STATE_ROWS)]
        return np.concatenate(parts) * _kept_by_readout(circuit, executor.noise)
    readouts = [tuple(Gate(name, (qubit,)) for qubit in range(n)) for name in ("h", "sx")]
    circuits = [*(circuit.then(Circuit(n, gates)) for gates in readouts), circuit]
    return np.hstack([executor.measure(c, angles, np.eye(2**n)) @ z_signs(n) for c in circuits])
