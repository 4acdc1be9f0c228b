"""The four measurements that the pipeline needs, and their simulation: exact, noisy or sampled."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from qaeguard.errors import InputError
from qaeguard.quantum.circuit import IDEAL, Circuit, Noise
from qaeguard.quantum.compression import compression
from qaeguard.quantum.embedding import embedding
from qaeguard.quantum.jit import blocks

_BLOCK = 4096  # Rows at a time, which bounds memory where a row's state is a density matrix.

# Takes rows of amplitudes and an executor; returns their decision values and standard errors.
type Measurement = Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]


class Executor(Protocol):
    """Runs the pipeline's circuits. `shots` is None where results are exact."""

    shots: int | None

    def run[T](self, work: Callable[[Any], T]) -> T:
        """Return work(self). A paid device first rehearses it, to ask for its whole cost once."""

    def decide(
        self, measurement: Measurement, amplitudes: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's decision value and its standard error.

        A device gives more shots to the rows whose side of `threshold` is in doubt.
        """

    def describe(self) -> str:
        """Say in a sentence what runs the circuits."""

    def swap_test(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        """Return P(1) (rows,) for amplitudes (rows, 2ⁿ) and one row of angles (1, n_angles)."""

    def latent(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities (rows, 2^n_latent) of the encoder's lowest qubits."""

    def fidelity(
        self, feature_map: Circuit, a: np.ndarray, b: np.ndarray | None = None
    ) -> np.ndarray:
        """Return compute-uncompute's P(0…0) (len(a), len(b)) between rows of angles.

        Without `b` the matrix is symmetric, and its diagonal is measured like any other entry.
        """

    def measure(self, feature_map: Circuit, angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, 2ⁿ) of finding each state in each column of `basis`."""


class Simulator:
    """An `Executor` that computes exact probabilities and, given `shots`, draws from them."""

    def __init__(
        self,
        noise: Noise = IDEAL,
        shots: int | None = None,
        seed: int | np.random.Generator | None = 0,
    ) -> None:
        if shots is not None and shots < 1:
            raise InputError(f"shots must be at least 1, got {shots}")
        self.noise, self.shots, self._random = noise, shots, np.random.default_rng(seed)

    def run[T](self, work: Callable[[Any], T]) -> T:
        return work(self)

    def decide(
        self, measurement: Measurement, amplitudes: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return measurement(amplitudes, self)

    def describe(self) -> str:
        if self.shots is None:
            return "Simulated exactly."
        return f"Simulated with {self.shots:,} shots a circuit."

    def _binomial(self, probability: np.ndarray) -> np.ndarray:
        if self.shots is None:
            return probability
        return self._random.binomial(self.shots, probability.clip(0, 1)) / self.shots

    def _multinomial(self, probabilities: np.ndarray) -> np.ndarray:
        if self.shots is None:
            return probabilities
        clipped = probabilities.clip(0, None).astype(np.float64)
        clipped /= clipped.sum(axis=1, keepdims=True)
        return self._random.multinomial(self.shots, clipped) / self.shots

    def _outcomes(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        outcomes = compression(encoder, n_latent, self.noise).at(angles)
        return np.concatenate([outcomes(block).values for block in blocks(amplitudes, _BLOCK)])

    def swap_test(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        return self._binomial(self._outcomes(encoder, angles, n_latent, amplitudes)[:, -1])

    def latent(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        return self._multinomial(self._outcomes(encoder, angles, n_latent, amplitudes)[:, :-1])

    def fidelity(
        self, feature_map: Circuit, a: np.ndarray, b: np.ndarray | None = None
    ) -> np.ndarray:
        space = embedding(feature_map, self.noise)
        gram = space.gram(space.states(a), None if b is None else space.states(b))
        if b is not None or self.shots is None:
            return self._binomial(gram)
        upper = np.triu_indices(len(a))
        gram[upper] = gram.T[upper] = self._binomial(gram[upper])
        return gram

    def measure(self, feature_map: Circuit, angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
        space = embedding(feature_map, self.noise)
        parts = [space.probabilities(space.states(part), basis) for part in blocks(angles, _BLOCK)]
        return self._multinomial(np.concatenate(parts))
