"""A circuit as data: the one description that every simulator and the Qiskit translation read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qaeguard.errors import InputError
from qaeguard.quantum.gates import GATES, takes_angle, width


class Gate(NamedTuple):
    """A gate of `GATES` on `qubits`; `angle` is its column in the matrix of angles."""

    name: str
    qubits: tuple[int, ...]
    angle: int | None = None
    inverted: bool = False


@dataclass(frozen=True)
class Circuit:
    """Gates in the order that they act. Angles come from a matrix with one row a sample."""

    n_qubits: int
    gates: tuple[Gate, ...]

    def __post_init__(self) -> None:
        for name, qubits, angle, _ in self.gates:
            if name not in GATES:
                raise InputError(f"gate {name!r} is not supported; use {', '.join(sorted(GATES))}")
            inside = all(0 <= qubit < self.n_qubits for qubit in qubits)
            if not (inside and len(qubits) == len(set(qubits)) == width(name)):
                raise InputError(f"gate {name!r} cannot act on {qubits} of {self.n_qubits} qubits")
            if takes_angle(name) != (angle is not None and angle >= 0):
                raise InputError(f"gate {name!r} cannot take the angle column {angle}")

    def __repr__(self) -> str:
        return f"<Circuit: {self.n_qubits} qubits, {len(self.gates)} gates>"

    @cached_property
    def n_angles(self) -> int:
        """The number of columns in the matrix of angles."""
        return 1 + max((gate.angle for gate in self.gates if gate.angle is not None), default=-1)

    def inverse(self) -> Circuit:
        """Return the circuit that undoes this one, given the same angles."""
        gates = [gate._replace(inverted=not gate.inverted) for gate in reversed(self.gates)]
        return Circuit(self.n_qubits, tuple(gates))

    def then(self, other: Circuit, qubits: Sequence[int] | None = None) -> Circuit:
        """Append `other` on `qubits`; its columns of angles follow this circuit's."""
        wires = range(other.n_qubits) if qubits is None else qubits
        moved = [
            gate._replace(
                qubits=tuple(wires[qubit] for qubit in gate.qubits),
                angle=None if gate.angle is None else gate.angle + self.n_angles,
            )
            for gate in other.gates
        ]
        return Circuit(max(self.n_qubits, max(wires) + 1), (*self.gates, *moved))


@dataclass(frozen=True)
class Noise:
    """Depolarizing noise after every gate: ρ → (1 − λ) ρ + λ I / 2ᵏ on the gate's k qubits.

    `loading` also puts it on the gates that load the amplitudes, which Aer's `initialize` spares.
    """

    one_qubit: float = 0.0
    two_qubit: float = 0.0
    loading: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.one_qubit < 1 and 0 <= self.two_qubit < 1):
            raise InputError(
                "noise rates must be at least 0 and under 1, "
                f"got {self.one_qubit:g} for one qubit and {self.two_qubit:g} for two"
            )

    def __bool__(self) -> bool:
        return bool(self.one_qubit or self.two_qubit)


IDEAL = Noise()
