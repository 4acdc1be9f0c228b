"""Names an alarm's likely family, by one observable a family on the compressed amplitudes.

The classifier's own kernel states are trained to tell attack from benign, and forget which attack.
"""

from dataclasses import dataclass

import numpy as np

from qaeguard.features.checks import check_shape


@dataclass(frozen=True, eq=False)
class Families:
    """The family is the name whose observable has the largest expectation on P x.

    Attributes:
        projector: P (latent, amplitudes).
        observables: (names, latent, latent).
    """

    names: tuple[str, ...]
    projector: np.ndarray
    observables: np.ndarray

    def __post_init__(self) -> None:
        latent = len(self.projector)
        check_shape("the families' observables", self.observables, len(self.names), latent, latent)
