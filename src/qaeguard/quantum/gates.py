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


class Flip(NamedTuple):
    """A Clifford unitary with one entry a column: it only moves and negates coordinates."""

    unitary: np.ndarray


class Turn(NamedTuple):
    """exp(−i θ G), where θ is `fixed` or, without that, the gate's angle.

    G is a multiple of one Pauli word, or of Z − I, so that it pairs coordinates off.
    """

    generator: np.ndarray
    fixed: float | None = None


def pauli(word: str) -> np.ndarray:
    """Return the matrix of a Pauli word whose first letter acts on the gate's first qubit."""
    return reduce(np.kron, [PAULI[letter] for letter in reversed(word)])


def _controlled(letter: str) -> tuple[Flip]:
    return (Flip((pauli("II") + pauli("ZI") + pauli("I" + letter) - pauli("Z" + letter)) / 2),)


def _controlled_rotation(letter: str) -> tuple[Turn, Turn]:
    return Turn(pauli("I" + letter) / 4), Turn(-pauli("Z" + letter) / 4)


_PHASE = (pauli("Z") - pauli("I")) / 2

GATES: dict[str, tuple[Flip | Turn, ...]] = {
    **{letter.lower(): (Flip(pauli(letter)),) for letter in "XYZ"},
    **{"c" + letter.lower(): _controlled(letter) for letter in "XYZ"},
    **{"cr" + letter.lower(): _controlled_rotation(letter) for letter in "XYZ"},
    **{
        "r" + word.lower(): (Turn(pauli(word) / 2),)
        for word in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX")
    },
    "swap": (Flip(np.eye(4, dtype=complex)[[0, 2, 1, 3]]),),
    "s": (Flip(np.diag([1, 1j])),),
    "sdg": (Flip(np.diag([1, -1j])),),
    "h": (Flip(pauli("Z")), Turn(pauli("Y") / 2, np.pi / 2)),
    "t": (Turn(_PHASE, np.pi / 4),),
    "tdg": (Turn(_PHASE, -np.pi / 4),),
    "sx": (Turn(pauli("X"), np.pi / 4), Turn(pauli("I"), -np.pi / 4)),
    "sxdg": (Turn(pauli("X"), -np.pi / 4), Turn(pauli("I"), np.pi / 4)),
    "p": (Turn(_PHASE),),
    "cp": (Turn((pauli("ZI") - pauli("II")) / 4), *_controlled_rotation("Z")),
}


def takes_angle(name: str) -> bool:
    """Tell whether the gate reads an angle."""
    return any(isinstance(step, Turn) and step.fixed is None for step in GATES[name])


def width(name: str) -> int:
    """Return the number of qubits that the gate acts on."""
    return len(GATES[name][0][0]).bit_length() - 1
