"""Real states and real bases from few two-qubit gates, all between neighbours on a line.

A layer of RY, then k times a CZ with an RY on both its qubits, has n + 2k angles. With a few more
angles than the target has degrees of freedom, Levenberg-Marquardt finds the ones that reach it.
The circuit's shape is the same for all rows, so it is transpiled once, and it needs no routing.
"""

from itertools import cycle, islice

import numpy as np

from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.embedding import PureEmbedding
from qaeguard.quantum.jit import blocks

# CZ gates by qubits: the fewest with which nearly every target is reached from some start.
_STATE_GATES = {2: 1, 3: 3, 4: 7, 5: 15, 6: 36}
_BASIS_GATES = {1: 0, 2: 2, 3: 13, 4: 64}
_TOLERANCE = 1e-6  # On the amplitudes: far below the shot noise of any run.
_STEPS, _STARTS, _EXTRA_GATES = 60, 24, 3
_BLOCK = 256  # Rows at a time, which bounds the memory of their Jacobians.


def _ladder(n_qubits: int, n_cz: int) -> Circuit:
    gates = [Gate("ry", (qubit,), qubit) for qubit in range(n_qubits)]
    lows = cycle([*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)])
    for step, low in enumerate(islice(lows, n_cz)):
        gates.append(Gate("cz", (low, low + 1)))
        gates += [Gate("ry", (low + side,), n_qubits + 2 * step + side) for side in (0, 1)]
    return Circuit(n_qubits, tuple(gates))


def _fit(circuit: Circuit, targets: np.ndarray) -> np.ndarray | None:
    """Return angles (rows, n_angles) that take |k⟩ to ±targets[row, k], or None if a row fails."""
    n, (rows, columns, size) = circuit.n_angles, targets.shape
    space = PureEmbedding(circuit, tuple(range(columns)))
    shifts = np.vstack([np.zeros(n), np.pi * np.eye(n)])  # ∂ψ/∂θ = ψ(θ + π) / 2 for an RY.
    angles, left = np.empty((rows, n)), np.arange(rows)
    for start in np.random.default_rng(0).uniform(-np.pi, np.pi, (_STARTS, n)):
        angles[left] = start
        for _ in range(_STEPS):
            shifted = (angles[left, None] + shifts).reshape(-1, n)
            initial = np.tile(np.eye(columns), (len(shifted), 1))
            states = space.states(shifted.repeat(columns, axis=0), initial)
            states = np.ascontiguousarray(states).reshape(len(left), n + 1, columns, size)
            signs = np.copysign(1, (states[:, 0] * targets[left]).sum(axis=2, keepdims=True))
            misses = (signs * targets[left] - states[:, 0]).reshape(len(left), -1, 1)
            errors = np.square(misses).sum(axis=1, keepdims=True)
            far = errors.ravel() > _TOLERANCE**2
            if not far.any():
                return angles
            left, slopes = left[far], states[far, 1:].reshape(far.sum(), n, -1) / 2
            normal = slopes @ slopes.mT + (0.05 * errors[far] + 1e-12) * np.eye(n)
            angles[left] += np.linalg.solve(normal, slopes @ misses[far])[..., 0]
    return None


def _shortest(targets: np.ndarray, gates: dict[int, int]) -> tuple[Circuit, np.ndarray] | None:
    n_qubits = targets.shape[-1].bit_length() - 1
    if n_qubits in gates:
        for extra in range(_EXTRA_GATES + 1):
            circuit = _ladder(n_qubits, gates[n_qubits] + extra)
            fitted = []
            for block in blocks(targets, _BLOCK):
                if (angles := _fit(circuit, block)) is None:
                    break
                fitted.append(angles)
            else:
                return circuit, np.vstack(fitted)
    return None


def load_states(amplitudes: np.ndarray, *, fit: bool = True) -> tuple[Circuit, np.ndarray]:
    """Return a circuit, and angles (rows, n_angles) with which it prepares ±amplitudes (rows, 2ⁿ).

    Past six qubits, and without `fit`, this is the tree of multiplexed rotations.
    """
    unit = amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True)
    tree = library.loading(unit.shape[1].bit_length() - 1)
    found = _shortest(unit[:, None], _STATE_GATES) if fit else None
    return found or (tree, library.loading_angles(unit))


def rotate_real_basis(basis: np.ndarray) -> tuple[Circuit, np.ndarray] | None:
    """Return a circuit and one row of angles that take column k of `basis` to ±|k⟩.

    Returns None past four qubits, and where no fit is found.
    """
    found = _shortest(basis.T[None], _BASIS_GATES)
    return found and (found[0].inverse(), found[1])
