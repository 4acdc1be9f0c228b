"""One step of joint training: the exact gradients of a batch, and Adam's move against them.

The loss is the logistic loss of tr(W ρ) + b, with W free, plus a weight times the SWAP test's P(1).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier
from qaeguard.quantum.compression import compression
from qaeguard.quantum.jit import kernel
from qaeguard.training.optimizers import Adam

_RATES = {"encoder": 0.025, "kernel": 0.06, "observable": 0.025}


class Gradients(NamedTuple):
    """A batch's two losses, and the gradients of their weighted sum.

    Attributes:
        loss: the logistic loss.
        swap_loss: the mean P(1).
        theta: computes the gradient by the encoder's weights, which costs as much as all others.
        values: the gradient (k, rows) by the amplitudes before normalisation.
    """

    loss: float
    swap_loss: float
    theta: Callable[[], np.ndarray]
    phi: np.ndarray
    observable: np.ndarray
    bias: np.ndarray
    values: np.ndarray


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Return the logistic function, which never overflows in this form."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


@kernel
def _normalise(values: np.ndarray, scale: np.ndarray, amplitudes: np.ndarray) -> None:
    """Write each column of `values` at length 1, and the factor that took it there."""
    scale[:] = 0
    for k in range(len(values)):
        for row in range(len(scale)):
            scale[row] += values[k, row] * values[k, row]
    for row in range(len(scale)):
        scale[row] = 1 / np.sqrt(scale[row])
    for k in range(len(values)):
        for row in range(len(scale)):
            amplitudes[k, row] = values[k, row] * scale[row]


@kernel
def _d_normalise(
    amplitudes: np.ndarray, scale: np.ndarray, along: np.ndarray, slopes: np.ndarray
) -> None:
    """Turn the gradient by the amplitudes into that by the values, in place."""
    along[:] = 0
    for k in range(len(slopes)):
        for row in range(len(scale)):
            along[row] += amplitudes[k, row] * slopes[k, row]
    for k in range(len(slopes)):
        for row in range(len(scale)):
            slopes[k, row] = (slopes[k, row] - amplitudes[k, row] * along[row]) * scale[row]


class Descent:
    """The trainable state of a classifier's quantum stages."""

    def __init__(self, start: Classifier, settings: Settings, random: np.random.Generator) -> None:
        self.settings, self.random = settings, random
        self.autoencoder = replace(start.autoencoder, weights=start.autoencoder.weights.copy())
        self.feature_map = replace(start.feature_map, weights=start.feature_map.weights.copy())
        self.noise = start.noise
        circuit = self.autoencoder.ansatz.circuit
        self.encoder = compression(circuit, self.autoencoder.n_latent, self.noise)
        self.space = self.feature_map.space(self.noise)
        self._identity = self.space.from_matrix(np.eye(self.space.size, dtype=np.complex64))
        observable = self.space.from_matrix(start.observable.astype(np.complex64))
        self.observable = np.array(observable, self._identity.dtype, order="C")
        self.bias = np.array([start.bias])
        trained = (self.autoencoder.weights, self.feature_map.weights, self.observable, self.bias)
        self._theta, self._phi, self._observable, self._bias = map(Adam, trained)
        self.set_encoder()

    def set_encoder(self, dtype: type = np.float32) -> None:
        """Simulate the encoder at its present weights, for all batches until it next moves."""
        self._encode = self.encoder.at(self.autoencoder.angles.astype(dtype))

    def classifier(self) -> Classifier:
        """Return the present classifier."""
        observable = self.space.to_matrix(self.observable)
        observable = observable.astype(np.promote_types(observable.dtype, np.float64))
        observable = (observable + observable.conj().T) / 2
        bias = float(self.bias[0])
        return Classifier(self.autoencoder, self.feature_map, observable, bias, self.noise)

    def _kept(self, rows: int) -> np.ndarray:
        """Draw the share of the signal that a device keeps in one circuit."""
        return 1 - self.settings.device_noise * self.random.random(rows, np.float32)

    def _measured(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Return probabilities (latent, rows) as a device would give them, and their slope."""
        kept: np.ndarray | float = 1.0
        if self.settings.device_noise:
            kept = self._kept(z.shape[1])
            z = kept * z + (1 - kept) / len(z)
        if self.settings.shots:  # Gaussian, with the multinomial's covariance.
            draws = np.sqrt(z.clip(0) / self.settings.shots)
            draws *= self.random.standard_normal(z.shape, np.float32)
            z = z + draws - z * draws.sum(axis=0)
        return z, kept

    def _expected(
        self, exact: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float, Callable[[np.ndarray], np.ndarray | float]]:
        """Measure expectations (rows,) of W as a device would.

        Returns:
            The results, their slope by the exact ones, and a function that carries a gradient by
            them on to W, along the ways that bypass the exact ones.
        """
        settings, size = self.settings, self.space.size
        if not (settings.device_noise or settings.shots):
            return exact, 1.0, lambda _: 0.0
        mean = float(np.vdot(self._identity, self.observable).real) / size
        centered = self.observable - mean * self._identity
        kept, spread = self._kept(len(exact)), float(np.linalg.norm(centered))
        errors = np.zeros_like(exact)
        if settings.shots:  # With the variance that W has in the maximally mixed state.
            errors = self.random.standard_normal(len(exact), np.float32)
            errors /= (size * settings.shots) ** 0.5

        def d_observable(slopes: np.ndarray) -> np.ndarray:
            by_mean = float(slopes @ (1 - kept)) / size * self._identity
            return by_mean + float(slopes @ errors) / (spread or 1) * centered

        return kept * exact + (1 - kept) * mean + errors * spread, kept, d_observable

    def gradients(
        self, values: np.ndarray, targets: np.ndarray, weights: np.ndarray, swap_weights: np.ndarray
    ) -> Gradients:
        """Run a batch forwards and backwards.

        Args:
            values: (k, rows) amplitudes before normalisation.
            targets: (rows,) each row's share of attack labels.
            weights: (rows,) each row's part in the logistic loss.
            swap_weights: (rows,) its part in the mean P(1).
        """
        feature_map, space = self.feature_map, self.space
        amplitudes = np.zeros((self.encoder.size, len(targets)), values.dtype)
        scale, scratch = np.empty((2, len(targets)), values.dtype)
        _normalise(values, scale, amplitudes)
        outcomes = self._encode(amplitudes.T)
        z, z_kept = self._measured(outcomes.values.T[:-1])
        angles, pullback = feature_map.ansatz.linearised(
            feature_map.weights, feature_map.inputs(z.T)
        )
        states = space.states(angles)
        exact, by_states = space.linearised(states, self.observable)
        expected, kept, bypass = self._expected(exact)
        decisions = expected + float(self.bias[0])

        slopes = weights * (sigmoid(decisions) - targets)
        d_exact = slopes * kept
        d_phi, d_inputs = pullback(space.gradient(angles, states, by_states * d_exact[:, None]))
        d_outcomes = np.empty(outcomes.values.T.shape, values.dtype)
        d_outcomes[-1] = self.settings.swap_weight * swap_weights
        d_outcomes[:-1] = d_inputs.T * (z_kept / feature_map.spread[:, None]).astype(values.dtype)
        d_values = np.ascontiguousarray(outcomes.d_amplitudes(d_outcomes.T).T[: len(values)])
        _d_normalise(amplitudes, scale, scratch, d_values)

        def d_theta() -> np.ndarray:
            encoder = self.autoencoder
            _, by_angles = encoder.ansatz.linearised(encoder.weights)
            return by_angles(outcomes.d_angles(d_outcomes.T))[0]

        return Gradients(
            float(weights @ (np.logaddexp(0, decisions) - targets * decisions)),
            float(swap_weights @ outcomes.values[:, -1]),
            d_theta,
            d_phi,
            space.mixture(states, d_exact) + bypass(slopes),
            slopes.sum(keepdims=True),
            d_values,
        )

    def step_encoder(self, gradient: np.ndarray, pace: float) -> None:
        """Move the encoder at `pace` times its rate."""
        if self.settings.train_encoder:
            self._theta.step(gradient, _RATES["encoder"] * pace)
            self.set_encoder()

    def step(self, gradients: Gradients, pace: float) -> None:
        """Move the kernel and the observable at `pace` times their rates."""
        if self.settings.train_kernel:
            self._phi.step(gradients.phi, _RATES["kernel"] * pace)
        self._observable.step(gradients.observable, _RATES["observable"] * pace)
        self._bias.step(gradients.bias, _RATES["observable"] * pace)
