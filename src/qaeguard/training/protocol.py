"""The paper's training: losses are measured on an executor and minimised without gradients.

Exact gradients are simulated only for the history.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.history import History, Progress, silent
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Autoencoder, FeatureMap
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.training import svm
from qaeguard.training.examples import signed_rows
from qaeguard.training.optimizers import spsa

SPSA_STEPS = 50
BATCH_SIZE = 16
SCALES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # Of the ZZ map's inputs; SPSA starts from the best.
# A measured kernel costs a circuit a pair, and its repair the cube of the rows.
MAX_PAIRWISE_ROWS = 4000
_LOSS_ROWS = 512  # The kernel's loss uses at most this many; the final SVM uses all.


@dataclass
class Protocol:
    """One run of the protocol. `weights` and `costs` (rows,) say how much each row counts."""

    settings: Settings
    executor: Executor
    random: np.random.Generator
    progress: Progress = silent
    history: History = field(default_factory=History)

    @property
    def _pairwise(self) -> bool:
        return bool(self.executor.shots or self.settings.unit_diagonal)

    def rows(self, benign: np.ndarray, attack: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the SVM's rows, signs and weights, from each row's copies of either class.

        Where the kernel is measured, every copy is a row with shots of its own. Merged, a hundred
        copies would share one draw, and the SVM would learn its error as a fact about them all.
        """
        rows, signs, weights = signed_rows(benign, attack)
        if not self._pairwise:
            return rows, signs, weights
        copies = np.ceil(weights)
        check_pairwise(int(copies.sum()))
        return tuple(part.repeat(copies.astype(int)) for part in (rows, signs, weights / copies))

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

    def solve(
        self, feature_map: FeatureMap, z: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> tuple[svm.Dual, np.ndarray]:
        """Solve the SVM on the kernel as the executor measures it; return the dual and W."""
        space, angles = feature_map.space(self.settings.gate_noise), feature_map.angles(z)
        if not self._pairwise:
            return svm.solve_states(space, space.states(angles), signs, costs)
        dual = self._measured_dual(feature_map, z, signs, costs)
        return dual, space.mixture(space.states(angles), dual.coefficients)

    def _measured_dual(
        self, feature_map: FeatureMap, z: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> svm.Dual:
        check_pairwise(len(z))
        history = self.history
        gram = self.executor.fidelity(feature_map.ansatz.circuit, feature_map.angles(z))
        if self.settings.unit_diagonal:
            np.fill_diagonal(gram, 1.0)
        history.kernel_evaluations += 1
        history.kernel_diagonal = float(gram.diagonal().mean())
        if self.executor.shots:
            gram, (history.lowest_eigenvalue, history.repair) = svm.repair(gram)
        return svm.solve_gram(gram, signs, costs)

    def _log_kernel(
        self, feature_map: FeatureMap, problem: tuple[np.ndarray, ...], losses: np.ndarray
    ) -> None:
        """Record the losses beside dL/dφ = −Σ βᵢ d tr(W ρᵢ)/dφ at the exact kernel's optimum."""
        z, signs, costs = problem
        noise = self.settings.gate_noise
        space = feature_map.space(noise)
        states = space.states(feature_map.angles(z))
        beta = svm.solve_gram(space.gram(states), signs, costs).coefficients
        gradient, _ = feature_map.gradients(z, noise, space.mixture(states, beta), -beta)
        self.history.kernel.record(losses, gradient)
        self.progress("Kernel", len(self.history.kernel.loss), self._steps)

    @property
    def _steps(self) -> int:
        return SPSA_STEPS if self.settings.steps is None else self.settings.steps

    def _loss_rows(self, signs: np.ndarray) -> np.ndarray:
        """Return rows spread evenly from the first benign one to the last attack."""
        order = np.lexsort([self.random.random(len(signs)), signs])
        return order[
            np.linspace(0, len(signs) - 1, min(len(signs), _LOSS_ROWS)).round().astype(int)
        ]

    def choose_scale(
        self, start: FeatureMap, z: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> FeatureMap:
        """Return the ZZ map whose input scale gives the lowest loss; a poor one concentrates."""
        rows = self._loss_rows(signs)
        exact = replace(self, executor=Simulator(self.settings.gate_noise), history=History())
        maps = [replace(start, weights=np.append(start.weights[:-1], s)) for s in SCALES]
        return min(maps, key=lambda m: exact.solve(m, z[rows], signs[rows], costs[rows])[0].loss)

    def fit_kernel(
        self, start: FeatureMap, z: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> FeatureMap:
        """Minimise the SVC loss, the dual's optimum, by SPSA."""
        rows = self._loss_rows(signs)
        problem = z[rows], signs[rows], costs[rows]

        def loss(phi: np.ndarray) -> float:
            return self._measured_dual(replace(start, weights=phi), *problem).loss

        fitted = start
        steps = self._steps if self.settings.train_kernel else 0
        for phi, losses in spsa(loss, start.weights, steps, self.settings, self.random):
            fitted = replace(start, weights=phi)
            self._log_kernel(fitted, problem, losses)
        return fitted

    def fit_both(
        self,
        autoencoder: Autoencoder,
        feature_map: FeatureMap,
        amplitudes: np.ndarray,
        signs: np.ndarray,
        costs: np.ndarray,
    ) -> tuple[Autoencoder, FeatureMap]:
        """Minimise the SVC loss per unit of cost plus P(1), by SPSA on θ and φ together."""
        rows = self._loss_rows(signs)
        amplitudes, signs, costs = amplitudes[rows], signs[rows], costs[rows]
        start = np.concatenate([autoencoder.weights, feature_map.weights])
        sizes = [len(autoencoder.weights), len(feature_map.weights)]
        free = np.repeat([self.settings.train_encoder, self.settings.train_kernel], sizes)

        def stages(point: np.ndarray) -> tuple[Autoencoder, FeatureMap]:
            theta, phi = np.split(np.where(free, point, start), sizes[:1])
            return replace(autoencoder, weights=theta), replace(feature_map, weights=phi)

        def loss(point: np.ndarray) -> float:
            encoder, kernel = stages(point)
            dual = self._measured_dual(
                kernel, encoder.latent(amplitudes, self.executor), signs, costs
            )
            trash = encoder.swap_test(amplitudes, self.executor)
            return (dual.loss + float(costs @ trash)) / costs.sum()

        fitted = autoencoder, feature_map
        for point, losses in spsa(loss, start, self._steps, self.settings, self.random):
            fitted = stages(point)
            self._log_encoder(fitted[0], self._batches(amplitudes, costs))
            z = fitted[0].latent(amplitudes, Simulator(self.settings.gate_noise))
            self._log_kernel(fitted[1], (z, signs, costs), losses)
        return fitted


def check_pairwise(rows: int) -> None:
    """Refuse more rows than a kernel can be measured on."""
    if rows > MAX_PAIRWISE_ROWS:
        raise InputError(
            f"a kernel that is measured pair by pair takes at most {MAX_PAIRWISE_ROWS:,} "
            f"rows, got {rows:,}; take fewer rows, or set shots to 0 for the exact kernel"
        )
