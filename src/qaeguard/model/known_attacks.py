"""How like the training attacks a flow is, measured on the classifier's amplitudes."""

from dataclasses import dataclass

import numpy as np

from qaeguard.features.checks import check_shape


@dataclass(frozen=True, eq=False)
class KnownAttacks:
    """The similarity of normalised amplitudes x (k,) to the training attacks.

    Attributes:
        matrix: (n, k) states that cover the attacks. The similarity is max (matrix x)², which is
            at least 1 within a state's radius.
        covering: false in formats 2 and 3, whose matrix (k, k) is the observable of an autoencoder
            of attacks. They measure xᵀ matrix x.
    """

    matrix: np.ndarray
    covering: bool = True

    def check(self, size: int) -> None:
        """Refuse a matrix that does not fit `size` amplitudes."""
        rows = max(len(self.matrix), 1) if self.covering else size
        check_shape("the known attacks", self.matrix, rows, size)
