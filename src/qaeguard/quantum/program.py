"""Lowering: any circuit, ideal or noisy, becomes rotations of pairs of real numbers.

An ideal circuit acts on the real and imaginary parts of 2ⁿ amplitudes, a noisy one on the 4ⁿ
Pauli coordinates of a density matrix. In both, a Clifford gate only renames coordinates and
depolarizing noise only scales them, so neither costs anything at run time. Coordinates that must
be zero are never computed, which is why a real circuit runs in real arithmetic.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit, Noise
from qaeguard.quantum.gates import GATES, SignedPermutation
from qaeguard.quantum.pauli import from_pauli, to_pauli

# A program lists its pairs, so its size is the gates times the coordinates.
MAX_IDEAL_QUBITS = 14
MAX_NOISY_QUBITS = 8
MAX_PAIRS = 50_000_000


class Program(NamedTuple):
    """Turns that act on a vector of slots; the inputs fill the first slots.

    Attributes:
        rotations: (rotations, 2) the column of each angle, or −1, and where its pairs end.
        rates: (rotations, 2) a rotation's angle is rates[0] × angle + rates[1].
        pairs: (pairs, 2) the slots that rotate into each other.
        scales: (pairs, 4) the factors that the two slots take first, and their reciprocals.
        slots: (outputs,) the slot of each coordinate that can be non-zero at the end.
        factors: (outputs,) the factor that it takes then.
    """

    rotations: np.ndarray
    rates: np.ndarray
    pairs: np.ndarray
    scales: np.ndarray
    slots: np.ndarray
    factors: np.ndarray

    def astype(self, dtype: np.typing.DTypeLike) -> Program:
        """Return the program in another precision."""
        return Program(*(part.astype(dtype) if part.dtype.kind == "f" else part for part in self))


@cache
def _local_map(name: str, step: int, *, mixed: bool) -> np.ndarray:
    """Return a step's action (a rotation's derivative) on the real coordinates of its qubits."""
    part = GATES[name][step]
    matrix = part.unitary if isinstance(part, SignedPermutation) else -1j * part.generator
    if not mixed:
        return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
    words = from_pauli(np.eye(matrix.size))
    if isinstance(part, SignedPermutation):
        return to_pauli(matrix @ words @ matrix.conj().T).T.round(12)
    return to_pauli(matrix @ words - words @ matrix).T.round(12)


def _spread(local: np.ndarray, bits: list[int], size: int) -> tuple[np.ndarray, ...]:
    """Return for each coordinate its source and factor under `local`, and if the gate sees it."""
    index = np.arange(size)
    inner = sum((index >> bit & 1) << place for place, bit in enumerate(bits))
    columns = np.abs(local).argmax(axis=1)
    moved = sum((columns >> place & 1) << bit for place, bit in enumerate(bits))
    source = index & ~sum(1 << bit for bit in bits) | np.take(moved, inner)
    return source, local[np.arange(len(local)), columns][inner], np.not_equal(inner, 0)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values != 0)


def check_size(circuit: Circuit, noise: Noise) -> None:
    """Refuse a circuit too large to simulate."""
    limit, base = (MAX_NOISY_QUBITS, 4) if noise else (MAX_IDEAL_QUBITS, 2)
    if circuit.n_qubits > limit or len(circuit.gates) * base**circuit.n_qubits > MAX_PAIRS:
        raise InputError(
            f"a circuit of {circuit.n_qubits} qubits and {len(circuit.gates)} gates is too large: "
            f"{'noisy' if noise else 'ideal'} simulation takes {limit} qubits, "
            f"and {MAX_PAIRS:,} gates × coordinates"
        )


def lower(circuit: Circuit, noise: Noise, inputs: np.ndarray) -> tuple[Program, np.ndarray]:
    """Compile a circuit for states that start within the coordinates `inputs`.

    Returns:
        The program, and the coordinates of its outputs in rising order.
    """
    n, mixed = circuit.n_qubits, bool(noise)
    size = 4**n if mixed else 2 << n
    slot, pending = np.full(size, -1), np.zeros(size)
    slot[inputs], pending[inputs] = np.arange(len(inputs)), 1.0
    n_slots, n_pairs = len(inputs), 0
    rotations, rates, pairs, scales = [], [], [np.empty((0, 2))], [np.empty((0, 2))]

    @cache
    def action(name: str, step: int, qubits: tuple[int, ...], back: bool) -> tuple[np.ndarray, ...]:
        local = _local_map(name, step, mixed=mixed)
        bits = [*qubits, *([n + qubit for qubit in qubits] if mixed else [n])]
        return _spread(local.T if back else local, bits, size)

    for gate in circuit.gates:
        steps = list(enumerate(GATES[gate.name]))
        for step, part in reversed(steps) if gate.inverted else steps:
            source, factor, touched = action(gate.name, step, gate.qubits, gate.inverted)
            if isinstance(part, SignedPermutation):
                slot, pending = slot[source], pending[source] * factor
                continue
            second = np.flatnonzero((factor > 0) & ((slot >= 0) | (slot[source] >= 0)))
            both = np.stack([source[second], second], axis=1)
            fresh = both[slot[both] < 0]
            slot[fresh] = n_slots + np.arange(len(fresh))
            n_slots, n_pairs = n_slots + len(fresh), n_pairs + len(both)
            pairs.append(slot[both])
            scales.append(pending[both])
            pending[both] = 1.0
            rate = factor.max()
            rotations.append((gate.angle if part.fixed is None else -1, n_pairs))
            rates.append((rate, 0.0) if part.fixed is None else (0.0, rate * part.fixed))
        if mixed:
            pending[touched] *= 1 - (noise.one_qubit, noise.two_qubit)[len(gate.qubits) - 1]

    outputs = np.flatnonzero(slot >= 0)
    scale = np.concatenate(scales)
    program = Program(
        np.array(rotations, np.int32).reshape(-1, 2),
        np.array(rates, np.float64).reshape(-1, 2),
        np.concatenate(pairs).astype(np.int32),
        np.hstack([scale, _reciprocal(scale)]),
        slot[outputs].astype(np.int32),
        pending[outputs],
    )
    return program, outputs
