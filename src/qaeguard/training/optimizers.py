"""Adam for exact gradients, and SPSA for losses that can only be measured."""

from collections.abc import Callable, Iterator

import numpy as np

from qaeguard.model.settings import Settings
from qaeguard.quantum.jit import kernel

# Adam's decays and its ε. The last keeps idle weights' moments out of the slow subnormal range.
_FAST, _SLOW, _EPSILON, _IDLE = np.array([0.9, 0.99, 1e-8, 1e-30], np.float32)
_CALIBRATION_PAIRS = 25
_FIRST_STEP = 2 * np.pi / 10  # As Qiskit's SPSA calibrates it.
_LONGEST_STEP = 1.0  # Qiskit's trust region.


@kernel
def _adam_step(
    values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int
) -> None:
    pace = np.float32(rate * np.sqrt(1 - _SLOW**step) / (1 - _FAST**step))
    for k in range(len(values)):
        slope = np.float32(gradient[k])
        mean = moments[0, k] = slope + _FAST * (moments[0, k] - slope) + _IDLE
        square = moments[1, k] = slope**2 + _SLOW * (moments[1, k] - slope**2) + _IDLE
        values[k] -= pace * mean / (np.sqrt(square) + _EPSILON)


class Adam:
    """Moves a C-ordered array in place."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values.reshape(-1).view(values.real.dtype)
        self._moments = np.zeros((2, len(self._values)), np.float32)
        self._dtype, self._steps = values.dtype, 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        """Take one step against the gradient."""
        self._steps += 1
        flat = np.ascontiguousarray(gradient, self._dtype).reshape(-1).view(self._values.dtype)
        _adam_step(self._values, flat, self._moments, rate, self._steps)


def spsa(
    loss: Callable[[np.ndarray], float],
    start: np.ndarray,
    steps: int,
    gains: Settings,
    random: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Minimise a loss; after each step, yield the new point and the two losses measured.

    Step k has the rate a / (k + stability)^alpha and the perturbation c / k^gamma. Without `a`,
    50 evaluations calibrate it so that the first step is about 2π / 10 in each weight. A start
    on a plateau makes that rate far too high, so its steps are cut to a length of 1.
    """

    def probe(point: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
        direction = random.choice([-1.0, 1.0], len(point))
        losses = np.array([loss(point + size * direction), loss(point - size * direction)])
        return (losses[0] - losses[1]) / (2 * size) * direction, losses

    if not steps or not len(start):
        return
    a, c, point = gains.spsa_a, gains.spsa_c, start
    if a is None:
        slope = np.mean([abs(probe(start, c)[0][0]) for _ in range(_CALIBRATION_PAIRS)])
        a = _FIRST_STEP * (1 + gains.spsa_stability) ** gains.spsa_alpha / (float(slope) or 1.0)
    for k in range(1, steps + 1):
        gradient, losses = probe(point, c / k**gains.spsa_gamma)
        step = a / (k + gains.spsa_stability) ** gains.spsa_alpha * gradient
        if gains.spsa_a is None:
            step /= max(1.0, float(np.linalg.norm(step)) / _LONGEST_STEP)
        point = point - step
        yield point, losses
