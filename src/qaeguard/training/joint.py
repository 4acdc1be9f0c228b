"""Joint training by exact gradients: the encoding, the encoder and the kernel descend together.

The loss is the logistic loss of tr(W ρ) + b, with W free, plus a weight times the SWAP test's P(1).
Nearly all flows are easy, so the first is taken mostly on rows near or past the boundary, with
noise on their amplitudes. The second is taken on ordinary rows, as they are.
"""

from dataclasses import replace

import numpy as np

from qaeguard.features.encoding import Lookup, Rows
from qaeguard.model.history import History, Progress
from qaeguard.model.runtime.scorer import DECISION, Scorer
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier
from qaeguard.quantum.compression import compression
from qaeguard.quantum.jit import mapped
from qaeguard.training.learned import LearnedEncoding
from qaeguard.training.optimizers import Adam
from qaeguard.training.sampling import systematic

STEPS = 800
BATCH_SIZE = 256
_RATES = {"encoding": 0.1, "encoder": 0.025, "kernel": 0.06, "observable": 0.025}
_WARM_UP = 20
_JITTER = 0.7  # Gaussian noise on the learned amplitudes, without which the tables memorise.
_ROUND = 100  # Steps between two scorings of all rows.
_HARD_SHARE = 0.7
_UNDONE = 0.2  # The power to which the favouring of hard rows is undone by their weights.
_SWAP_SHARE = 8  # One row in so many of a batch is there for the SWAP test.
_BLOCK = 8192  # Rows that one thread scores at a time.
_RECORD = 20  # Steps in one entry of the history.


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


class Descent:
    """The trainable state of a classifier, and one step of Adam on it."""

    def __init__(
        self,
        start: Classifier,
        encoding: LearnedEncoding | None,
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self.encoding, self.settings, self.random = encoding, settings, random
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
        self._optimizers = [Adam(values) for values in trained]

    def classifier(self) -> Classifier:
        """Return the present classifier."""
        observable = self.space.to_matrix(self.observable)
        observable = observable.astype(np.promote_types(observable.dtype, np.float64))
        observable = (observable + observable.conj().T) / 2
        bias = float(self.bias[0])
        return Classifier(self.autoencoder, self.feature_map, observable, bias, self.noise)

    def _depolarisation(self, rows: int) -> np.ndarray:
        """Draw the share of the signal that a device loses in one circuit."""
        return self.settings.device_noise * self.random.random(rows, np.float32)

    def _measured(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Return probabilities (latent, rows) as a device would give them, and their slope."""
        kept: np.ndarray | float = 1.0
        if self.settings.device_noise:
            kept = 1 - self._depolarisation(z.shape[1])
            z = kept * z + (1 - kept) / len(z)
        if self.settings.shots:  # Gaussian, with the multinomial's covariance.
            draws = np.sqrt(z.clip(0) / self.settings.shots)
            draws *= self.random.standard_normal(z.shape, np.float32)
            z = z + draws - z * draws.sum(axis=0)
        return z, kept

    def _decide(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return measured decisions, their slope by the exact ones, and their shots' errors."""
        exact = self.space.expectation(states, self.observable)
        mean, centered = self._centered()
        kept, errors = 1 - self._depolarisation(len(exact)), None
        measured = kept * exact + (1 - kept) * mean + float(self.bias[0])
        if self.settings.shots:  # With the variance that W has in the maximally mixed state.
            errors = self.random.standard_normal(len(exact), np.float32)
            errors /= (self.space.size * self.settings.shots) ** 0.5
            measured += errors * np.linalg.norm(centered)
        return measured, kept, errors

    def _centered(self) -> tuple[float, np.ndarray]:
        mean = float(np.vdot(self._identity, self.observable).real) / self.space.size
        return mean, self.observable - mean * self._identity

    def gradients(
        self, values: np.ndarray, targets: np.ndarray, weights: np.ndarray, swap_weights: np.ndarray
    ) -> tuple[tuple[float, float], list[np.ndarray], np.ndarray]:
        """Run a batch forwards and backwards.

        Args:
            values: (k, rows) amplitudes before normalisation.
            targets: (rows,) each row's share of attack labels.
            weights: (rows,) each row's part in the logistic loss.
            swap_weights: (rows,) its part in the mean P(1).

        Returns:
            The logistic loss and the mean P(1); the gradients by θ, φ, W and b; that by `values`.
        """
        ansatz, rows = self.feature_map.ansatz, len(targets)
        scale = 1 / np.sqrt(np.einsum("kr,kr->r", values, values))
        amplitudes = np.zeros((self.encoder.size, rows), values.dtype)
        np.multiply(values, scale, out=amplitudes[: len(values)])
        theta = self.autoencoder.angles.astype(values.dtype)
        outcomes, pullback = self.encoder.outcomes(theta, amplitudes.T)
        z, z_kept = self._measured(outcomes.T[:-1])
        inputs = self.feature_map.inputs(z.T)
        angles = ansatz.angles(self.feature_map.weights, inputs)
        states = self.space.states(angles)
        measured, kept, errors = self._decide(states)
        loss = float(weights @ (np.logaddexp(0, measured) - targets * measured))

        slopes = weights * (_sigmoid(measured) - targets)
        d_observable = self.space.mixture(states, slopes * kept)
        d_observable += float(slopes @ (1 - kept)) / self.space.size * self._identity
        if errors is not None:
            centered = self._centered()[1]
            d_observable += float(slopes @ errors / (np.linalg.norm(centered) or 1)) * centered
        d_states = self.space.d_expectation(states, self.observable) * (slopes * kept)[:, None]
        d_angles = self.space.gradient(angles, states, d_states)
        d_phi, d_inputs = ansatz.gradients(self.feature_map.weights, inputs, d_angles)
        d_outcomes = np.empty(outcomes.T.shape, values.dtype)
        d_outcomes[-1] = self.settings.swap_weight * swap_weights
        d_outcomes[:-1] = d_inputs.T * z_kept / self.feature_map.spread[:, None]
        d_theta, d_amplitudes = pullback(d_outcomes.T)
        d_theta, _ = self.autoencoder.ansatz.gradients(self.autoencoder.weights, None, d_theta)
        d_values, amplitudes = d_amplitudes.T[: len(values)], amplitudes[: len(values)]
        d_values = (d_values - amplitudes * np.einsum("kr,kr->r", amplitudes, d_values)) * scale
        gradients = [d_theta, d_phi, d_observable, slopes.sum(keepdims=True)]
        return (loss, float(swap_weights @ outcomes[:, -1])), gradients, d_values

    def step(self, gradients: list[np.ndarray], pace: float) -> None:
        """Move the quantum stages at `pace` times their rates."""
        rates = (
            _RATES["encoder"] * self.settings.train_encoder,
            _RATES["kernel"] * self.settings.train_kernel,
            _RATES["observable"],
            _RATES["observable"],
        )
        for optimizer, gradient, rate in zip(self._optimizers, gradients, rates, strict=True):
            optimizer.step(gradient, rate * pace)


def decisions(classifier: Classifier, lookup: Lookup | None, rows: Rows) -> np.ndarray:
    """Return the decision values of all rows, by the fused scorer."""
    scorer = Scorer(classifier, lookup or len(rows.given))

    def work(start: int) -> np.ndarray:
        return scorer(Rows(*(part[:, start : start + _BLOCK] for part in rows)))[DECISION]

    return np.concatenate(mapped(work, range(0, rows.bins.shape[1], _BLOCK)))


def row_weights(counts: np.ndarray) -> np.ndarray:
    """Return the weight of rows that came so often; a flood of one must not drown the others."""
    return np.sqrt(counts)


def _draw(chances: np.ndarray, shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """Sample rows systematically, so that each comes as near its expected count as it can."""
    rows = systematic(chances, shape[0] * shape[1], random.random())
    return random.permutation(rows).reshape(shape)


def descend(
    descent: Descent,
    rows: Rows,
    targets: np.ndarray,
    counts: np.ndarray,
    history: History,
    progress: Progress,
) -> None:
    """Train on rows with their shares of attack labels (rows,) and their counts (rows,)."""
    settings, random, encoding = descent.settings, descent.random, descent.encoding
    size = settings.batch_size or BATCH_SIZE
    # Few rows are learnt, and then memorised, long before the full schedule ends.
    steps = min(STEPS, 200 + len(targets) // 8) if settings.steps is None else settings.steps
    chances = weights = row_weights(counts) / row_weights(counts).sum()
    ordinary = weights + counts / counts.sum()  # Compress the distinct rows, and the traffic too.
    targets, by_row = targets.astype(np.float32), np.ascontiguousarray(rows.bins.T)
    jitter = _JITTER * random.standard_normal((descent.encoder.size, 8 * size), np.float32)
    jitter[0] = 0
    plain = size // _SWAP_SHARE  # The first rows of a batch, which the SWAP test takes.
    swap_weights = (np.arange(size) < plain).astype(np.float32) / max(plain, 1)
    losses = []
    for step in range(steps):
        if step % _ROUND == 0:
            if step:
                now = decisions(descent.classifier(), encoding.lookup() if encoding else None, rows)
                wrong = targets * _sigmoid(2 - now) + (1 - targets) * _sigmoid(2 + now)
                hard = weights * np.sqrt(wrong + 1e-12)
                chances = _HARD_SHARE * hard / hard.sum() + (1 - _HARD_SHARE) * weights
            batches = _draw(chances, (_ROUND, size), random)
            parts = ((weights[batches] / chances[batches]) ** _UNDONE / size).astype(np.float32)
            if plain:
                batches[:, :plain], parts[:, :plain] = _draw(ordinary, (_ROUND, plain), random), 0
        batch = batches[step % _ROUND]
        if encoding:
            bins = np.ascontiguousarray(by_row[batch].T)
            values, shift = encoding.values(bins), random.integers(7 * size)
            values[:, plain:] += jitter[: len(values), shift + plain : shift + size]
        else:
            values = rows.given.take(batch, axis=1)
        loss, gradients, d_values = descent.gradients(
            values, targets[batch], parts[step % _ROUND], swap_weights
        )
        pace = min(1, (step + 1) / _WARM_UP) * (1 - step / steps)
        descent.step(gradients, pace)
        if encoding:
            encoding.step(bins, np.ascontiguousarray(d_values), _RATES["encoding"] * pace)
        losses.append(loss)
        if len(losses) == _RECORD or step == steps - 1:
            history.kernel.record(np.array(losses)[:, 0], gradients[1])
            history.autoencoder.record(np.array(losses)[:, 1], gradients[0])
            losses.clear()
            progress("Encoder and kernel", step + 1, steps)
