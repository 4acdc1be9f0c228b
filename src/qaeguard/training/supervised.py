"""Training the classifier: its encoding, encoder, kernel and SVM, by the chosen optimiser."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import Lookup, Rows, ZScore, n_qubits_for, normalised, numbers_of
from qaeguard.model.history import History, Progress
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier
from qaeguard.quantum.compression import best_swap_loss
from qaeguard.quantum.diagnostics import CONCENTRATION_ROWS, warn_if_concentrated
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.quantum.jit import blocks, mapped
from qaeguard.training import svm
from qaeguard.training.descent import Descent
from qaeguard.training.examples import Examples, signed_rows
from qaeguard.training.families import family_sample, fit_families
from qaeguard.training.initialisation import OwnCircuits, new_autoencoder, new_feature_map
from qaeguard.training.joint import decisions, descend, row_weights
from qaeguard.training.known_attacks import fit_known_attacks
from qaeguard.training.learned import LearnedEncoding
from qaeguard.training.primal import expectations
from qaeguard.training.protocol import Protocol
from qaeguard.training.sampling import thinned

_QUBITS, _MAX_QUBITS = 6, 7
# A soft margin orders unseen attacks best, but the rarer class's costs must add up to this much.
_LEAST_C, _CLASS_COST = 0.03, 300.0
_COVERED_ROWS = 100_000
_BLOCK = 2048
_SUMMARY_ROWS = 4096


@dataclass
class _Source:
    """The training rows' amplitudes, made on demand."""

    rows: Rows
    lookup: Lookup | None
    size: int

    def amplitudes(self, chosen: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        rows = self.rows.take(chosen)
        values = self.lookup.values(rows.bins) if self.lookup else rows.given.T
        return normalised(values.astype(dtype, copy=False), self.size)

    def states(self, classifier: Classifier, chosen: np.ndarray) -> np.ndarray:
        def work(part: np.ndarray) -> np.ndarray:
            return classifier.states(self.amplitudes(part, np.float32))

        return np.concatenate(mapped(work, blocks(chosen, _BLOCK)))


@dataclass
class Supervised:
    """One training run of the classifier."""

    settings: Settings
    circuits: OwnCircuits
    random: np.random.Generator
    history: History
    progress: Progress
    executor: Executor | None

    def _n_qubits(self, columns: int) -> int:
        settings = self.settings
        if settings.encoding == "learned":
            return settings.qubits or min(max(_QUBITS, n_qubits_for(columns + 1)), _MAX_QUBITS)
        needed = n_qubits_for(columns)
        if settings.qubits and settings.qubits < needed:
            raise InputError(f"the paper's encoding of {columns} columns needs {needed} qubits")
        return settings.qubits or max(needed, (settings.latent_qubits or 0) + 1)

    def _untrained(self, n_qubits: int) -> Classifier:
        autoencoder = new_autoencoder(n_qubits, self.settings, self.random, self.circuits.ansatz)
        uniform = np.full(2**autoencoder.n_latent, 0.5**autoencoder.n_latent)
        feature_map = new_feature_map(
            uniform, uniform, self.settings, self.random, self.circuits.feature_map
        )
        size = 2**feature_map.ansatz.circuit.n_qubits
        noise = self.settings.gate_noise
        return Classifier(autoencoder, feature_map, np.zeros((size, size)), 0.0, noise)

    def fit(
        self, examples: Examples, discretiser: Discretiser, bins: np.ndarray, merit: np.ndarray
    ) -> dict[str, Any]:
        """Return the fields of `Model` that make the classifier; `merit` ranks the columns."""
        n_qubits = self._n_qubits(len(discretiser.columns))
        start, rows = self._untrained(n_qubits), Rows.of(bins)
        learned = zscore = None
        if self.settings.encoding == "learned":
            learned = LearnedEncoding(
                discretiser, bins, examples.votes, merit, 2**n_qubits, self.random
            )
        else:
            numbers = numbers_of(examples.frame, bins)
            zscore = ZScore.fit(numbers, examples.weights)
            rows = zscore.rows(bins, numbers)
        source = _Source(rows, learned.lookup() if learned else None, 2**n_qubits)
        if self.settings.optimizer == "adam":
            classifier = self._by_gradients(start, learned, source, examples)
        else:
            classifier = self._by_measurements(start, source, examples)
        self._summarise(classifier, source, examples.weights)
        _check_concentration(classifier, source, examples)

        size = len(source.lookup.columns) if source.lookup else len(discretiser.columns)
        families = None
        if examples.families.height:
            named = family_sample(examples.families)
            amplitudes = source.amplitudes(named["row"].to_numpy())[:, :size]
            families = fit_families(amplitudes, named["family"])
        stages: dict[str, Any] = {"classifier": classifier, "families": families}
        if self.settings.novelty:
            attacks = source.amplitudes(np.flatnonzero(examples.attack)[:_COVERED_ROWS], np.float32)
            stages["known_attacks"] = fit_known_attacks(attacks[:, :size])
        return {"lookup": source.lookup, "zscore": zscore, "history": self.history, **stages}

    def _by_gradients(
        self,
        start: Classifier,
        learned: LearnedEncoding | None,
        source: _Source,
        examples: Examples,
    ) -> Classifier:
        if self.executor is not None:
            raise InputError("a device gives no exact gradients; use the optimizer cobyla+spsa")
        descent = Descent(start, self.settings, self.random)
        total = examples.weights
        targets = np.divide(examples.attack, total, out=np.zeros(len(total)), where=total > 0)
        weights = row_weights(total)
        descend(descent, learned, source.rows, targets, total, self.history, self.progress)
        source.lookup = learned.lookup() if learned else None
        classifier = descent.classifier()
        if self.settings.shots or self.settings.device_noise:
            return classifier  # The SVM's W ignores the variance that shots give it.
        chosen, signs, shares = signed_rows(weights * (1 - targets), weights * targets)
        space, guess = descent.space, decisions(classifier, source.lookup, source.rows)[chosen]
        self.progress("Support vectors", 0, 1)
        rarer = min(shares[signs > 0].sum(), shares[signs < 0].sum())
        self.history.C = self.settings.C or max(_LEAST_C, _CLASS_COST / rarer)
        costs = shares * self.history.C

        def states_of(rows: np.ndarray) -> np.ndarray:
            return source.states(classifier, chosen[rows])

        def scan(observable: np.ndarray) -> np.ndarray:
            if classifier.noise.loading:  # The fused scorer leaves that noise out.
                return expectations(space, states_of(np.arange(len(chosen))), observable)
            trial = replace(classifier, observable=space.to_matrix(observable), bias=0.0)
            return decisions(trial, source.lookup, source.rows)[chosen]

        dual, observable = svm.solve_lazily(space, states_of, scan, signs, costs, guess=guess)
        self.progress("Support vectors", 1, 1)
        return self._collapse(classifier, dual, observable)

    def _by_measurements(
        self, start: Classifier, source: _Source, examples: Examples
    ) -> Classifier:
        settings = self.settings
        simulator = Simulator(start.noise, settings.shots or None, self.random)
        executor = self.executor or simulator
        protocol = Protocol(settings, executor, self.random, self.progress, self.history)
        chosen, signs, weights = protocol.rows(examples.benign, examples.attack)
        return self._collapse(*protocol.fit(start, source.amplitudes(chosen), signs, weights))

    def _collapse(
        self, classifier: Classifier, dual: svm.Dual, observable: np.ndarray
    ) -> Classifier:
        self.history.support_vectors = int(np.count_nonzero(dual.coefficients))
        matrix = classifier.feature_map.space(classifier.noise).to_matrix(observable)
        return replace(classifier, observable=matrix, bias=dual.bias)

    def _summarise(self, classifier: Classifier, source: _Source, weights: np.ndarray) -> None:
        """Record how far the encoder is from the best compression of the training rows."""
        weights = thinned(weights, _SUMMARY_ROWS)
        rows = np.flatnonzero(weights)
        amplitudes, shares = source.amplitudes(rows), weights[rows] / weights[rows].sum()
        autoencoder = classifier.autoencoder
        losses = autoencoder.swap_test(amplitudes, Simulator(classifier.noise))
        self.history.swap_loss = float(shares @ losses)
        density = (amplitudes.T * shares) @ amplitudes
        self.history.best_swap_loss = best_swap_loss(density, autoencoder.n_latent)


def _check_concentration(classifier: Classifier, source: _Source, examples: Examples) -> None:
    """Look at as many attacks as benign rows. A trained kernel may well make one class alike."""
    classes = [np.flatnonzero(weights) for weights in (examples.benign, examples.attack)]
    rows = np.concatenate([np.resize(own, CONCENTRATION_ROWS // 2) for own in classes])
    space = classifier.feature_map.space(classifier.noise)
    warn_if_concentrated(space.gram(classifier.states(source.amplitudes(rows))))
