"""Novelty: how much of a flow's state the states of benign traffic cannot account for.

Without labels it is the trash probability of the best autoencoder, which rotates into the
eigenbasis of ρ, the mean benign state. An outcome with eigenvalue λ counts as trash by the weight
ε / (λ + ε), so the score is one observable. Beside a classifier it is 1 less the fidelity with the
nearest benign habit, as SWAP tests measure it. That sees finer faults, but attacks hidden in the
fit would become habits.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from qaeguard.errors import InputError
from qaeguard.features.checks import check_shape
from qaeguard.features.encoding import Lookup, n_qubits_for


@dataclass(frozen=True, eq=False)
class Novelty:
    """An encoding of its own, and one way to score its normalised amplitudes.

    The first k amplitudes, x, are those that benign flows use. Each of the others says how far one
    number lies outside its benign range. They are all trash, so further out is never less novel.

    Attributes:
        observable: (k, k) the score is xᵀ observable x, plus the others' probability.
        habits: (n, k) the score is 1 − max (habits x)².
    """

    lookup: Lookup
    observable: np.ndarray | None = None
    habits: np.ndarray | None = None

    def __post_init__(self) -> None:
        if (self.observable is None) == (self.habits is None) or not len(self.matrix):
            raise InputError("novelty needs either an observable or habits")
        size = min(self.matrix.shape[-1], len(self.lookup.columns))
        rows = size if self.habits is None else len(self.habits)
        check_shape("novelty's matrix", self.matrix, rows, size)

    @property
    def matrix(self) -> np.ndarray:
        """The observable or the habits, whichever it has."""
        return cast(np.ndarray, self.observable if self.habits is None else self.habits)

    @property
    def n_qubits(self) -> int:
        """The qubits that hold its amplitudes."""
        return n_qubits_for(len(self.lookup.columns))
