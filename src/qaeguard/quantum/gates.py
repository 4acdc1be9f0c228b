"""The gate set. Each gate is a few signed permutations and rotations, under Qiskit's names."""

from functools import reduce
from typing import NamedTuple

import numpy as np

PAULI = {
    "I": np.eye(2, dtype=complex),
    "X": np.array([[0, 1], [1, 0]], dtype=complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1 + 0j]),
}


class SignedPermutation(NamedTuple):
    """A Clifford unitary with one entry a column: it only moves and negates coordinates."""

    unitary: np.ndarray


class PauliRotation(NamedTuple):
    """exp(−i θ G), where θ is `fixed` or, without that, the gate's angle.

    G is a multiple of one Pauli word, or of Z − I, so that it pairs coordinates off.
    """

    generator: np.ndarray
    fixed: float | None = None


def pauli(word: str) -> np.ndarray:
    """Return the matrix of a Pauli word whose first letter acts on the gate's first qubit."""
    return reduce(np.kron, [PAULI[letter] for letter in reversed(word)])


def _controlled(letter: str) -> tuple[SignedPermutation]:
    return (
        SignedPermutation(
            (pauli("II") + pauli("ZI") + pauli("I" + letter) - pauli("Z" + letter)) / 2
        ),
    )


def _controlled_rotation(letter: str) -> tuple[PauliRotation, PauliRotation]:
    return PauliRotation(pauli("I" + letter) / 4), PauliRotation(-pauli("Z" + letter) / 4)


_PHASE = (pauli("Z") - pauli("I")) / 2

GATES: dict[str, tuple[SignedPermutation | PauliRotation, ...]] = {
    **{letter.lower(): (SignedPermutation(pauli(letter)),) for letter in "XYZ"},
    **{"c" + letter.lower(): _controlled(letter) for letter in "XYZ"},
    **{"cr" + letter.lower(): _controlled_rotation(letter) for letter in "XYZ"},
    **{
        "r" + word.lower(): (PauliRotation(pauli(word) / 2),)
        for word in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX")
    },
    "swap": (SignedPermutation(np.eye(4, dtype=complex)[[0, 2, 1, 3]]),),
    "s": (SignedPermutation(np.diag([1, 1j])),),
    "sdg": (SignedPermutation(np.diag([1, -1j])),),
    "h": (SignedPermutation(pauli("Z")), PauliRotation(pauli("Y") / 2, np.pi / 2)),
    "t": (PauliRotation(_PHASE, np.pi / 4),),
    "tdg": (PauliRotation(_PHASE, -np.pi / 4),),
    "sx": (PauliRotation(pauli("X"), np.pi / 4), PauliRotation(pauli("I"), -np.pi / 4)),
    "sxdg": (PauliRotation(pauli("X"), -np.pi / 4), PauliRotation(pauli("I"), np.pi / 4)),
    "p": (PauliRotation(_PHASE),),
    "cp": (PauliRotation((pauli("ZI") - pauli("II")) / 4), *_controlled_rotation("Z")),
}


def takes_angle(name: str) -> bool:
    """Tell whether the gate reads an angle."""
    return any(isinstance(step, PauliRotation) and step.fixed is None for step in GATES[name])


def width(name: str) -> int:
    """Return the number of qubits that the gate acts on."""
    return len(GATES[name][0][0]).bit_length() - 1
