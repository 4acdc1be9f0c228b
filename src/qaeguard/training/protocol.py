"""The paper's training: losses are measured on an executor and minimised without gradients.

Exact gradients are simulated only for the history.
"""

from dataclasses import replace

import numpy as np

from qaeguard.model.stages import Autoencoder, Classifier, FeatureMap
from qaeguard.quantum.executor import Simulator
from qaeguard.training import svm
from qaeguard.training.examples import signed_rows
from qaeguard.training.kernel import KernelTrainer, Problem, check_pairwise
from qaeguard.training.optimizers import spsa

SPSA_STEPS = 50
BATCH_SIZE = 16
# Cross-validation chooses the scale of the ZZ map's inputs, where SPSA starts, and the SVM's cost.
SCALES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
COSTS = (1.0, 10.0, 100.0)
FOLDS = 3
# The most rows of the search, and of SPSA's loss, which is measured 150 times. The SVM uses all.
_SEARCH_ROWS, _LOSS_ROWS = 512, 160


def with_scale(zz_map: FeatureMap, scale: float) -> FeatureMap:
    """Return a ZZ map with another scale of its inputs."""
    return replace(zz_map, weights=np.append(zz_map.weights[:-1], scale))


def _held_out(weights: np.ndarray) -> np.ndarray:
    """Deal the rows' copies to the folds in turn; return (FOLDS, rows), the weight in each."""
    copies = np.ceil(weights)
    dealt = (np.append(0, copies.cumsum()) + np.arange(FOLDS)[:, None]) // FOLDS
    return np.diff(dealt) / copies * weights


class Protocol(KernelTrainer):
    """One run of the protocol. `weights` (rows,) say how much each row counts."""

    def rows(self, benign: np.ndarray, attack: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the SVM's rows, signs and weights, from each row's copies of either class.

        Where the kernel is measured, every copy is a row with shots of its own. Merged, a hundred
        copies would share one draw, and the SVM would learn its error as a fact about them all.
        """
        rows, signs, weights = signed_rows(benign, attack)
        if not self.pairwise:
            return rows, signs, weights
        copies = np.ceil(weights)
        check_pairwise(int(copies.sum()))
        return tuple(part.repeat(copies.astype(int)) for part in (rows, signs, weights / copies))

    def fit(
        self, start: Classifier, amplitudes: np.ndarray, signs: np.ndarray, weights: np.ndarray
    ) -> tuple[Classifier, svm.Dual, np.ndarray]:
        """Train the encoder, the kernel and the SVM; return the circuits, the dual and W."""
        autoencoder, jointly = start.autoencoder, self.settings.optimizer == "spsa"
        if not jointly:
            autoencoder = self.fit_encoder(autoencoder, amplitudes, weights)
        z, rows = autoencoder.latent(amplitudes, self.executor), self._sample(signs, _SEARCH_ROWS)
        feature_map, cost = self.search(start.feature_map, z[rows], signs[rows], weights[rows])
        costs, rows = cost * weights, self._sample(signs, _LOSS_ROWS)
        if jointly:
            problem = Problem(amplitudes, signs, costs).take(rows)
            autoencoder, feature_map = self._fit_jointly(autoencoder, feature_map, problem)
            z = autoencoder.latent(amplitudes, self.executor)
        elif self.settings.train_kernel:
            problem = Problem(z, signs, costs).take(rows)
            feature_map = self.fit_spsa(feature_map, [problem], self._steps)
        trained = replace(start, autoencoder=autoencoder, feature_map=feature_map)
        return trained, *self.solve(feature_map, z, signs, costs)

    def _batches(self, amplitudes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        count = self.settings.batches * (self.settings.batch_size or BATCH_SIZE)
        return amplitudes[self.random.choice(len(weights), count, p=weights / weights.sum())]

    def _log_encoder(self, autoencoder: Autoencoder, batches: np.ndarray) -> float:
        losses = autoencoder.swap_test(batches, self.executor)
        _, gradient = autoencoder.swap_gradient(batches, self.settings.gate_noise)
        means = losses.reshape(self.settings.batches, -1).mean(axis=1)
        self.history.autoencoder.record(means, gradient / len(batches))
        return float(means.mean())

    def fit_encoder(
        self, start: Autoencoder, amplitudes: np.ndarray, weights: np.ndarray
    ) -> Autoencoder:
        """Minimise the SWAP test's P(1) by COBYLA, on new mini-batches at each iteration."""
        from scipy.optimize import minimize

        if not (self.settings.train_encoder and self.settings.encoder_steps and len(start.weights)):
            return start
        # COBYLA needs its first simplex and one step beyond it.
        steps = max(self.settings.encoder_steps, len(start.weights) + 2)

        def loss(theta: np.ndarray) -> float:
            self.progress("Autoencoder", len(self.history.autoencoder.loss), steps)
            batches = self._batches(amplitudes, weights)
            return self._log_encoder(replace(start, weights=theta), batches)

        best = minimize(loss, start.weights, method="COBYLA", options={"maxiter": steps})
        return replace(start, weights=best.x)

    @property
    def _steps(self) -> int:
        return SPSA_STEPS if self.settings.steps is None else self.settings.steps

    def _sample(self, signs: np.ndarray, size: int) -> np.ndarray:
        """Return shuffled rows, spread evenly from the first benign one to the last attack."""
        order = np.lexsort([self.random.random(len(signs)), signs])
        return order[np.linspace(0, len(signs) - 1, min(len(signs), size)).round().astype(int)]

    def search(
        self, start: FeatureMap, z: np.ndarray, signs: np.ndarray, weights: np.ndarray
    ) -> tuple[FeatureMap, float]:
        """Return the feature map and the cost C that do best on held-out rows.

        Each scale's Gram matrix is measured once, and serves every cost and fold. The folds are
        stratified if the rows come class by class.
        """
        settings, history = self.settings, self.history
        maps = [with_scale(start, s) for s in SCALES] if settings.feature_map == "zz" else [start]
        costs = (settings.C,) if settings.C else COSTS
        rarer = min(np.ceil(weights[signs == sign]).sum() for sign in (-1, 1))
        best_map = best_cost = 0
        if rarer >= FOLDS and len(maps) * len(costs) > 1:
            grams = (self.measure(candidate, z) for candidate in maps)
            scores = np.array([self._validate(gram, signs, weights, costs) for gram in grams])
            best_map, best_cost = divmod(int(scores.argmax()), len(costs))
            history.cross_validation = float(scores.max())
        history.C = costs[best_cost]
        return maps[best_map], costs[best_cost]

    def _validate(
        self, gram: np.ndarray, signs: np.ndarray, weights: np.ndarray, costs: tuple[float, ...]
    ) -> np.ndarray:
        """Return the cross-validated accuracy of each cost."""
        correct = np.zeros(len(costs))
        for held in _held_out(weights):
            kept = np.flatnonzero(held < weights)
            known = self.repaired(gram[np.ix_(kept, kept)])
            for place, cost in enumerate(costs):
                dual = svm.solve_gram(known, signs[kept], cost * (weights - held)[kept])
                decisions = gram[:, kept] @ dual.coefficients + dual.bias
                correct[place] += held @ (signs * decisions > 0)
        return correct / weights.sum()

    def _fit_jointly(
        self, autoencoder: Autoencoder, feature_map: FeatureMap, problem: Problem
    ) -> tuple[Autoencoder, FeatureMap]:
        """Minimise the SVC loss per unit of cost plus P(1), by SPSA on θ and φ together."""
        amplitudes, signs, costs = problem
        start = np.concatenate([autoencoder.weights, feature_map.weights])
        sizes = [len(autoencoder.weights), len(feature_map.weights)]
        free = np.repeat([self.settings.train_encoder, self.settings.train_kernel], sizes)

        def stages(point: np.ndarray) -> tuple[Autoencoder, FeatureMap]:
            theta, phi = np.split(np.where(free, point, start), sizes[:1])
            return replace(autoencoder, weights=theta), replace(feature_map, weights=phi)

        def loss(point: np.ndarray) -> float:
            encoder, kernel = stages(point)
            z = encoder.latent(amplitudes, self.executor)
            margin = self.measured_loss(kernel, [Problem(z, signs, costs)])
            trash = encoder.swap_test(amplitudes, self.executor)
            return (margin + float(costs @ trash)) / costs.sum()

        fitted = autoencoder, feature_map
        for point, losses in spsa(loss, start, self._steps, self.settings, self.random):
            fitted = stages(point)
            self._log_encoder(fitted[0], self._batches(amplitudes, costs))
            z = fitted[0].latent(amplitudes, Simulator(self.settings.gate_noise))
            self.record(fitted[1], [Problem(z, signs, costs)], losses, self._steps)
        return fitted
