"""What training looked like, step by step."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# Called with the name of a phase, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(phase: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(repr=False)
class Curve:
    """One phase of training, with an entry an iteration.

    Attributes:
        loss: the mean of the iteration's loss estimates: mini-batches, or SPSA's two probes.
        sigma: their sample standard deviation.
        gradient_norm: the norm of the exact gradient by the phase's weights.
    """

    loss: list[float] = field(default_factory=list)
    sigma: list[float] = field(default_factory=list)
    gradient_norm: list[float] = field(default_factory=list)

    def __repr__(self) -> str:
        span = f", loss {self.loss[0]:.4g} to {self.loss[-1]:.4g}" if self.loss else ""
        return f"<Curve: {len(self.loss)} iterations{span}>"

    def record(self, losses: np.ndarray, gradient: np.ndarray) -> None:
        """Add an iteration."""
        self.loss.append(float(np.mean(losses)))
        self.sigma.append(float(np.std(losses, ddof=1)) if len(losses) > 1 else 0.0)
        self.gradient_norm.append(float(np.linalg.norm(gradient)))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The paper's bounds, loss ± 1.96 σ."""
        half = 1.96 * np.array(self.sigma)
        return np.array(self.loss) - half, np.array(self.loss) + half

    @property
    def variation(self) -> np.ndarray:
        """The coefficient of variation, σ / |loss|."""
        size = np.abs(self.loss)
        return np.divide(self.sigma, size, out=np.zeros(len(size)), where=size > 0)


@dataclass
class History:
    """Both phases of training, and how they ended.

    Attributes:
        swap_loss: the trained encoder's exact mean P(1) on the training rows.
        best_swap_loss: the lowest that any noiseless encoder could reach on them.
        support_vectors: the rows with a non-zero dual coefficient, if a dual was solved.
        lowest_eigenvalue: of the last sampled Gram matrix, before its repair.
        repair: ‖K' − K‖ / ‖K‖ of that repair, in the Frobenius norm.
        kernel_diagonal: the mean of that matrix's diagonal.
        kernel_evaluations: the Gram matrices that were measured.
        C: the SVM's cost that training used.
        cross_validation: the accuracy on held-out training rows, if settings were searched.
    """

    autoencoder: Curve = field(default_factory=Curve)
    kernel: Curve = field(default_factory=Curve)
    swap_loss: float | None = None
    best_swap_loss: float | None = None
    support_vectors: int | None = None
    lowest_eigenvalue: float | None = None
    repair: float | None = None
    kernel_diagonal: float | None = None
    kernel_evaluations: int = 0
    C: float | None = None
    cross_validation: float | None = None
