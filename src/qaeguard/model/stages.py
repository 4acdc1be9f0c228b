"""The fitted quantum stages as plain arrays, and their evaluation on any executor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.features.checks import check_shape
from qaeguard.quantum.ansatz import Ansatz
from qaeguard.quantum.circuit import Noise
from qaeguard.quantum.compression import compression
from qaeguard.quantum.embedding import Embedding, embedding
from qaeguard.quantum.executor import Executor, Simulator


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """An encoder U(θ) that keeps its lowest `n_latent` qubits."""

    ansatz: Ansatz
    weights: np.ndarray
    n_latent: int

    def __post_init__(self) -> None:
        check_shape("the encoder's weights", self.weights, self.ansatz.n_weights)
        n_qubits = self.ansatz.circuit.n_qubits
        if not 0 < self.n_latent < n_qubits:
            raise InputError(
                f"latent qubits must be from 1 to {n_qubits - 1}, which leaves the encoder's "
                f"{n_qubits} qubits some trash; got {self.n_latent}"
            )

    @property
    def angles(self) -> np.ndarray:
        """The circuit's one row of angles."""
        return self.ansatz.angles(self.weights)

    def latent(self, amplitudes: np.ndarray, executor: Executor) -> np.ndarray:
        """Return the latent probabilities (rows, 2^n_latent) of amplitudes (rows, 2ⁿ)."""
        angles = self.angles.astype(amplitudes.dtype)
        return executor.latent(self.ansatz.circuit, angles, self.n_latent, amplitudes)

    def swap_test(self, amplitudes: np.ndarray, executor: Executor) -> np.ndarray:
        """Return the SWAP test's P(1) (rows,)."""
        return executor.swap_test(self.ansatz.circuit, self.angles, self.n_latent, amplitudes)

    def swap_gradient(self, amplitudes: np.ndarray, noise: Noise) -> tuple[float, np.ndarray]:
        """Return the exact sum of P(1) over the rows, and its gradient by the weights."""
        encoder = compression(self.ansatz.circuit, self.n_latent, noise)
        angles, pullback = self.ansatz.linearised(self.weights)
        outcomes = encoder.at(angles)(amplitudes)
        direction = np.zeros_like(outcomes.values)
        direction[:, -1] = 1
        d_weights, _ = pullback(outcomes.d_angles(direction))
        return float(outcomes.values[:, -1].sum()), d_weights


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The kernel's circuit Φ((z − center) / spread, φ)."""

    ansatz: Ansatz
    weights: np.ndarray
    center: np.ndarray
    spread: np.ndarray

    def __post_init__(self) -> None:
        check_shape("the kernel's weights", self.weights, self.ansatz.n_weights)
        check_shape("the kernel's center", self.center, self.ansatz.n_inputs)
        check_shape("the kernel's spread", self.spread, self.ansatz.n_inputs)
        if not self.spread.all():
            raise InputError("the kernel's spread must not be zero")

    def inputs(self, z: np.ndarray) -> np.ndarray:
        """Return the circuit's inputs (rows, n_inputs)."""
        return (z - self.center.astype(z.dtype)) / self.spread.astype(z.dtype)

    def angles(self, z: np.ndarray) -> np.ndarray:
        """Return the circuit's angles (rows, n_angles)."""
        return self.ansatz.angles(self.weights, self.inputs(z))

    def space(self, noise: Noise) -> Embedding:
        """Return the circuit's simulation."""
        return embedding(self.ansatz.circuit, noise)

    def gradients(
        self, z: np.ndarray, noise: Noise, observable: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients of Σ slopeᵢ tr(W ρᵢ) by the weights and by z."""
        space = self.space(noise)
        angles, pullback = self.ansatz.linearised(self.weights, self.inputs(z))
        states = space.states(angles)
        d_states = space.linearised(states, observable)[1] * slopes[:, None]
        d_weights, d_inputs = pullback(space.gradient(angles, states, d_states))
        return d_weights, d_inputs / self.spread


class Weights(NamedTuple):
    """The trained numbers of a classifier.

    Attributes:
        encoder: θ, the weights of the encoder's ansatz.
        kernel: φ, those of the feature map.
        observable: W, the SVM as a Hermitian matrix on the kernel's qubits.
        bias: b, which is added to the expectation of W.
    """

    encoder: np.ndarray
    kernel: np.ndarray
    observable: np.ndarray
    bias: float


@dataclass(frozen=True, eq=False)
class Classifier:
    """Encoder, kernel and the whole SVM as one observable: the decision is tr(W ρ(z)) + bias."""

    autoencoder: Autoencoder
    feature_map: FeatureMap
    observable: np.ndarray
    bias: float
    noise: Noise

    def __post_init__(self) -> None:
        size = 2**self.feature_map.ansatz.circuit.n_qubits
        check_shape("the observable", self.observable, size, size)
        check_shape("the kernel's inputs", self.feature_map.center, 2**self.autoencoder.n_latent)

    @property
    def weights(self) -> Weights:
        """Copies of the trained numbers."""
        arrays = self.autoencoder.weights, self.feature_map.weights, self.observable
        encoder, kernel, observable = (array.copy() for array in arrays)
        return Weights(encoder, kernel, observable, self.bias)

    def states(self, amplitudes: np.ndarray) -> np.ndarray:
        """Return the exact kernel states of amplitudes (rows, 2ⁿ)."""
        z = self.autoencoder.latent(amplitudes, Simulator(self.noise))
        return self.feature_map.space(self.noise).states(self.feature_map.angles(z))

    def decide(self, amplitudes: np.ndarray) -> np.ndarray:
        """Return the exact decision values (rows,), in the amplitudes' precision."""
        space = self.feature_map.space(self.noise)
        observable = space.from_matrix(self.observable)
        return space.expectation(self.states(amplitudes), observable) + self.bias

    def measure(self, amplitudes: np.ndarray, executor: Executor) -> tuple[np.ndarray, np.ndarray]:
        """Return decision values and their standard errors, from two circuits a row.

        The error has the shots of both circuits: the first's pass through the decision's gradient.
        """
        values, basis = np.linalg.eigh(self.observable)
        z = self.autoencoder.latent(amplitudes, executor)
        circuit = self.feature_map.ansatz.circuit
        outcomes = executor.measure(circuit, self.feature_map.angles(z), basis)
        observable = self.feature_map.space(self.noise).from_matrix(self.observable)
        _, slopes = self.feature_map.gradients(z, self.noise, observable, np.ones(len(z)))
        variance = _variance(outcomes, values) + _variance(z, slopes)
        return outcomes @ values + self.bias, np.sqrt(variance / (executor.shots or np.inf))


def _variance(probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
    mean = (probabilities * values).sum(axis=1, keepdims=True)
    return (probabilities * (values - mean) ** 2).sum(axis=1).clip(0)
