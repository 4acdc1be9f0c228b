"""The circuits of the pipeline."""

import math
from itertools import pairwise

import numpy as np

from qaeguard.quantum.ansatz import Ansatz, Term
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.pauli import walsh


def _rotations(n_qubits: int, name: str = "ry") -> Circuit:
    return Circuit(n_qubits, tuple(Gate(name, (qubit,), qubit) for qubit in range(n_qubits)))


def _layers(n_qubits: int, layers: int, *, entangle: bool, final_chain: bool) -> Circuit:
    chain = [Gate("cx", pair) for pair in pairwise(range(n_qubits))] if entangle else []
    gates = []
    for layer in range(layers):
        gates += [Gate("ry", (qubit,), layer * n_qubits + qubit) for qubit in range(n_qubits)]
        if final_chain or layer < layers - 1:
            gates += chain
    return Circuit(n_qubits, tuple(gates))


def real_amplitudes(n_qubits: int, reps: int, *, entangle: bool = True) -> Ansatz:
    """The paper's encoder: `reps` times a layer of RY and a linear chain of CX."""
    circuit = _layers(n_qubits, reps, entangle=entangle, final_chain=True)
    terms = tuple(Term(angle, weights=(angle,)) for angle in range(circuit.n_angles))
    return Ansatz(circuit, terms, 0, circuit.n_angles)


def affine_map(n_qubits: int, n_inputs: int, layers: int, *, entangle: bool = True) -> Ansatz:
    """Layers of RY(A z + b) with a chain of CX between them; the weights are [b | A], by rows."""
    circuit = _layers(n_qubits, layers, entangle=entangle, final_chain=False)
    terms = tuple(
        Term(angle, weights=(angle * (n_inputs + 1) + column,), inputs=inputs)
        for angle in range(circuit.n_angles)
        for column, inputs in enumerate([(), *((index,) for index in range(n_inputs))])
    )
    return Ansatz(circuit, terms, n_inputs, len(terms))


def zz_map(
    n_inputs: int, reps: int, *, max_qubits: int | None = None, entangle: bool = True
) -> Ansatz:
    """A trainable RY layer, then `reps` layers of Qiskit's linear ZZ feature map of s·z.

    The weights are the RY angles and, last, the scale s of the inputs. There is one qubit for each
    input, up to `max_qubits`. Beyond that, each layer takes the next inputs in turn, and layers
    are added if some inputs would be left out.
    """
    n_qubits = min(n_inputs, max_qubits or n_inputs)
    gates = list(_rotations(n_qubits).gates)
    terms = [Term(qubit, weights=(qubit,)) for qubit in range(n_qubits)]
    scale, columns = (n_qubits,), dict[tuple[int, ...], int]()

    def phase(qubit: int, *inputs: int) -> Gate:
        return Gate("p", (qubit,), columns.setdefault(inputs, n_qubits + len(columns)))

    for layer in range(max(reps, math.ceil(n_inputs / n_qubits))):
        inputs = [(layer * n_qubits + qubit) % n_inputs for qubit in range(n_qubits)]
        gates += [Gate("h", (qubit,)) for qubit in range(n_qubits)]
        gates += [phase(qubit, inputs[qubit]) for qubit in range(n_qubits)]
        for a, b in pairwise(range(n_qubits if entangle else 0)):
            gates += [Gate("cx", (a, b)), phase(b, inputs[a], inputs[b]), Gate("cx", (a, b))]
    for factors, angle in columns.items():
        if len(factors) == 1:
            terms.append(Term(angle, 2.0, scale, factors))
        else:  # 2 (π − s zᵢ)(π − s zⱼ), multiplied out.
            terms += [Term(angle, 2 * np.pi**2), Term(angle, 2.0, scale * 2, factors)]
            terms += [Term(angle, -2 * np.pi, scale, (index,)) for index in factors]
    return Ansatz(Circuit(n_qubits, tuple(gates)), tuple(terms), n_inputs, n_qubits + 1)


def loading(n_qubits: int) -> Circuit:
    """Prepare real amplitudes by a tree of multiplexed RY: 2ⁿ − 1 angles and 2ⁿ − 2 CX."""
    gates = []
    for level in range(n_qubits):
        target = n_qubits - 1 - level
        for step in range(1 << level):
            gates.append(Gate("ry", (target,), (1 << level) - 1 + step))
            if level:  # The control is the bit in which the Gray code changes next.
                changed = min(((step + 1) & -(step + 1)).bit_length(), level)
                gates.append(Gate("cx", (target + changed, target)))
    return Circuit(n_qubits, tuple(gates))


def loading_angles(amplitudes: np.ndarray) -> np.ndarray:
    """Return the angles (rows, 2ⁿ − 1) with which `loading` prepares amplitudes (rows, 2ⁿ)."""
    levels = []
    while amplitudes.shape[1] > 1:
        low, high = amplitudes[:, 0::2], amplitudes[:, 1::2]
        steps = np.arange(low.shape[1])
        signs = walsh(len(steps))[:, steps ^ (steps >> 1)]
        levels.append(2 * np.arctan2(high, low) @ signs / len(steps))
        amplitudes = np.hypot(low, high)
    return np.hstack(levels[::-1])


def controlled_swap() -> Circuit:
    """Swap qubits 1 and 2 if qubit 0 is set, in Qiskit's one- and two-qubit decomposition."""
    steps = "cx21 h2 cx12 tdg2 cx02 t2 cx12 tdg2 cx02 t1 t2 h2 cx01 t0 tdg1 cx01 cx21"
    names = [(step.rstrip("012"), step) for step in steps.split()]
    gates = [Gate(name, tuple(map(int, step[len(name) :]))) for name, step in names]
    return Circuit(3, tuple(gates))


def swap_test(encoder: Circuit, n_latent: int) -> Circuit:
    """The encoder, then a SWAP test of its trash against fresh qubits; the last is measured."""
    n_trash = encoder.n_qubits - n_latent
    auxiliary = encoder.n_qubits + n_trash
    hadamard = Circuit(1, (Gate("h", (0,)),))
    circuit = encoder.then(hadamard, [auxiliary])
    for trash in range(n_latent, encoder.n_qubits):
        circuit = circuit.then(controlled_swap(), [auxiliary, trash, trash + n_trash])
    return circuit.then(hadamard, [auxiliary])


def compute_uncompute(feature_map: Circuit) -> Circuit:
    """Φ(a), then Φ(b)†, for the angles [a | b]; all zeros is read with probability K(a, b)."""
    return feature_map.then(feature_map.inverse())
