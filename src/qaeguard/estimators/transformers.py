"""The encoding and the autoencoder as scikit-learn transformers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from qaeguard.errors import InputError
from qaeguard.estimators.base import (
    Estimator,
    ansatz_of,
    executor_of,
    merged,
    one_blas_thread,
    weights_of,
)
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import ZScore, n_qubits_for, normalised, numbers_of
from qaeguard.model.stages import Autoencoder
from qaeguard.quantum.compression import IdealCompression, best_swap_loss, compression
from qaeguard.quantum.executor import Simulator
from qaeguard.training.examples import Examples
from qaeguard.training.initialisation import new_autoencoder
from qaeguard.training.learned import LearnedEncoding
from qaeguard.training.protocol import Protocol

_LOADED_ROWS = 512


def _principal_rows(amplitudes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return at most 2ⁿ rows whose states sum to the data's mean state, and so have its loss."""
    weighted = amplitudes * np.sqrt(shares)[:, None]
    if len(weighted) <= weighted.shape[1]:
        return weighted
    eigenvalues, basis = np.linalg.eigh(weighted.T @ weighted)
    return (basis * np.sqrt(eigenvalues.clip(0))).T


@dataclass(repr=False, eq=False, kw_only=True)
class AmplitudeEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Turns a table of numbers and categories into unit vectors of 2ⁿ amplitudes.

    Args:
        encoding: "paper" is z-score, L2 and padding. "learned" is where `Detector`'s tables
            start: a constant amplitude, then clipped z-scores of the signed log1p.
        qubits: n; by default the fewest that hold the columns.
        random_state: seeds the categories' amplitudes of the learned encoding.
    """

    encoding: str = "learned"
    qubits: int | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's scale or categories."""
        settings, frame = self._settings(), self._table(X)
        weights = weights_of(sample_weight, frame.height)
        examples = Examples.merge(frame, np.zeros(frame.height), weights)
        self.discretiser_ = Discretiser.fit(examples.frame, examples.votes)
        bins, learned = self.discretiser_.bins(examples.frame), settings.encoding == "learned"
        needed = n_qubits_for(frame.width + learned)
        if (settings.qubits or needed) < needed:
            raise InputError(f"{frame.width} columns need {needed} qubits, got {settings.qubits}")
        self._n_features_out = size = 2 ** (settings.qubits or needed)
        self.encoding_: Any
        if learned:
            random = np.random.default_rng(settings.seed)
            tables = LearnedEncoding(
                self.discretiser_, bins, examples.votes, np.zeros(frame.width), size, random
            )
            self.encoding_ = tables.lookup()
        else:
            self.encoding_ = ZScore.fit(numbers_of(examples.frame, bins), examples.weights)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the amplitudes (rows, 2ⁿ)."""
        check_is_fitted(self)
        frame = self._table(X, self.discretiser_)
        bins = self.discretiser_.bins(frame)
        source = numbers_of(frame, bins) if isinstance(self.encoding_, ZScore) else bins
        return normalised(self.encoding_.values(source).astype(np.float64), self._n_features_out)


@dataclass(repr=False, eq=False, kw_only=True)
class QuantumAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Compresses amplitudes into the probabilities of the lowest qubits, by the SWAP-test loss.

    Rows are padded to a power of two and normalised.

    Args:
        latent_qubits: by default four, or one fewer than all.
        reps: the repetitions of RealAmplitudes.
        ansatz: a Qiskit circuit in its place; all of its parameters are trained.
        optimizer: "lbfgs" on the exact loss, whose steps cost the same for any number of rows;
            the paper's "cobyla" on measured mini-batches; or None.
        max_iter: its iterations.
        batch_size: the rows of one of COBYLA's mini-batches; by default 16.
        batches: the mini-batches of one of its iterations.
        noise: the simulator's one-qubit depolarizing rate.
        two_qubit_noise: the two-qubit rate; by default ten times `noise`.
        noisy_loading: put noise on the gates that load the amplitudes too.
        shots: sample COBYLA's losses and the results; 0 is exact.
        backend: a device's name, a Qiskit backend, a `SamplerV2` or a `Device` to sample on.
        random_state: seeds the first weights, the batches and the shots.

    Attributes:
        autoencoder_: the circuit and its trained `weights`.
        history_: the training curve, and the final loss beside the best possible.
    """

    latent_qubits: int | None = None
    reps: int = 5
    ansatz: Any = None
    optimizer: str | None = "lbfgs"
    max_iter: int = 150
    batch_size: int | None = None
    batches: int = 5
    noise: float = 0.0
    two_qubit_noise: float | None = None
    noisy_loading: bool = False
    shots: int = 0
    backend: Any = None
    random_state: Any = 0

    @one_blas_thread
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the encoder on amplitudes (rows, k)."""
        if self.optimizer not in ("lbfgs", "cobyla", None):
            raise InputError(f"optimizer must be lbfgs, cobyla or None; got {self.optimizer!r}")
        self.settings_ = settings = self._settings(optimizer=None, encoder_steps=self.max_iter)
        values, weights = merged(validate_data(self, X, dtype=np.float64), sample_weight)
        ansatz = None if self.ansatz is None else ansatz_of(self.ansatz, inputs=())
        n_qubits = ansatz.circuit.n_qubits if ansatz else n_qubits_for(values.shape[1])
        if values.shape[1] > 2**n_qubits:
            raise InputError(f"{n_qubits} qubits cannot hold {values.shape[1]} amplitudes")
        random = np.random.default_rng(settings.seed)
        fitted = new_autoencoder(n_qubits, settings, random, ansatz)
        amplitudes, shares = normalised(values, 2**n_qubits), weights / weights.sum()
        principal = _principal_rows(amplitudes, shares)
        protocol = Protocol(settings, executor_of(self.backend, settings), random)
        self.history_ = protocol.history
        if self.optimizer == "cobyla":
            fitted = protocol.fit_encoder(fitted, amplitudes, weights)
        elif self.optimizer and len(fitted.weights):
            if settings.noisy_loading:  # Then P(1) is not quadratic in the amplitudes.
                rows = amplitudes[random.choice(len(shares), _LOADED_ROWS, p=shares)]
                fitted = self._descend(fitted, rows, 1 / _LOADED_ROWS)
            else:
                fitted = self._descend(fitted, principal, 1.0)
        losses = fitted.swap_test(amplitudes, Simulator(settings.gate_noise))
        self.history_.swap_loss = float(shares @ losses)
        self.history_.best_swap_loss = best_swap_loss(principal @ principal.T, fitted.n_latent)
        self.autoencoder_, self._n_features_out = fitted, 2**fitted.n_latent
        self._phases = self._usual_phases(principal, shares @ amplitudes)
        self.n_iter_ = max(len(self.history_.autoencoder.loss), 1)
        return self

    def _descend(self, start: Autoencoder, rows: np.ndarray, share: float) -> Autoencoder:
        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            encoder = replace(start, weights=theta)
            total, gradient = encoder.swap_gradient(rows, self.settings_.gate_noise)
            self.history_.autoencoder.record(np.array([share * total]), share * gradient)
            return share * total, share * gradient

        options = {"maxiter": self.max_iter}
        best = minimize(loss, start.weights, jac=True, method="L-BFGS-B", options=options)
        return replace(start, weights=best.x)

    @property
    def _ideal(self) -> IdealCompression:
        ideal = compression(self.autoencoder_.ansatz.circuit, self.autoencoder_.n_latent)
        assert isinstance(ideal, IdealCompression)
        return ideal

    def _encode(self, amplitudes: np.ndarray) -> np.ndarray:
        """Return the latent amplitudes where the trash is all zeros; they are not normalised."""
        return self._ideal.encode(self.autoencoder_.angles, amplitudes)[:, : self._n_features_out]

    def _decode(self, latent: np.ndarray) -> np.ndarray:
        """Run the encoder backwards on latent amplitudes and fresh trash; keep the real part."""
        states = np.pad(latent, ((0, 0), (0, self._ideal.size - latent.shape[1])))
        decoded = self._ideal.decode(self.autoencoder_.angles, states).real
        return normalised(decoded[:, : self.n_features_in_], self.n_features_in_)

    def _usual_phases(self, principal: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the phases of the data's leading latent state, on the side of the mean row."""
        leading = np.linalg.svd(self._encode(principal), full_matrices=False).Vh[0]
        leading *= np.sign(np.vdot(leading, self._encode(mean[None])[0])) or 1
        return np.sign(np.where(leading, leading, 1))

    def _amplitudes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, reset=False)
        return normalised(values, 2**self.autoencoder_.ansatz.circuit.n_qubits)

    def transform(self, X: Any) -> np.ndarray:
        """Return the latent probabilities (rows, 2^latent_qubits)."""
        amplitudes = self._amplitudes(X)
        return self.autoencoder_.latent(amplitudes, executor_of(self.backend, self.settings_))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode latent probabilities into unit rows (rows, k), without noise.

        Probabilities have lost their amplitudes' signs, so these are taken from the leading latent
        state of the training rows. That suits rows that lie near one direction, such as rows of
        positive values. For centered rows, use `reconstruct`.
        """
        check_is_fitted(self)
        probabilities = check_array(X, dtype=np.float64)
        if probabilities.shape[1] != self._n_features_out or probabilities.min() < -1e-9:
            raise InputError(
                f"X must hold {self._n_features_out} latent probabilities a row, as `transform` "
                f"gives; got {probabilities.shape[1]} values, the lowest {probabilities.min():g}"
            )
        return self._decode(np.sqrt(probabilities.clip(0)) * self._phases)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Return unit rows (rows, k) after encoding, finding the trash all zeros, and decoding.

        Nothing else is measured on the way, so the signs survive. There is no noise.
        """
        amplitudes = self._amplitudes(X)
        return self._decode(self._encode(amplitudes))

    def swap_test(self, X: Any) -> np.ndarray:
        """Return the SWAP test's P(1) (rows,), which is 0 for a row that compresses fully."""
        amplitudes = self._amplitudes(X)
        return self.autoencoder_.swap_test(amplitudes, executor_of(self.backend, self.settings_))
