"""Training a kernel's weights, by SPSA on measured losses or by L-BFGS on exact gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.history import History, Progress, silent
from qaeguard.model.settings import Settings
from qaeguard.model.stages import FeatureMap
from qaeguard.quantum.diagnostics import center
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.quantum.kernels import Fidelity, Kernel
from qaeguard.training import svm
from qaeguard.training.optimizers import spsa

# A measured kernel costs a circuit a pair, and its repair the cube of the rows.
MAX_PAIRWISE_ROWS = 4000


class Problem(NamedTuple):
    """Two classes to separate: the kernel's inputs (rows, k), signs ±1 and costs (rows,)."""

    inputs: np.ndarray
    signs: np.ndarray
    costs: np.ndarray

    def take(self, rows: np.ndarray) -> Problem:
        """Return some of the rows."""
        return Problem(self.inputs[rows], self.signs[rows], self.costs[rows])


class Loss(NamedTuple):
    """A loss, the rows that it depends on, and its gradient by the Gram matrix of those rows."""

    value: float
    rows: np.ndarray
    d_gram: np.ndarray


def svc_loss(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> Loss:
    """The optimum of the SVM's dual, which falls as the margin widens."""
    dual = svm.solve_gram(gram, signs, costs)
    support = np.flatnonzero(dual.coefficients)
    beta = dual.coefficients[support]
    return Loss(dual.loss, support, np.outer(-0.5 * beta, beta))


def alignment_loss(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> Loss:
    """One minus the centered target alignment, in which rows count by their costs."""
    shares, deviations = costs / costs.sum(), signs - np.average(signs, weights=costs)
    target = shares * deviations / np.sqrt(shares @ deviations**2)
    centered = center(gram, shares)
    weighted = centered * np.outer(shares, shares)
    norm = max(np.sqrt(np.vdot(weighted, centered)), 1e-12)
    alignment = float(target @ gram @ target / norm)
    d_gram = (alignment / norm * weighted - np.outer(target, target)) / norm
    return Loss(1 - alignment, np.arange(len(gram)), d_gram)


LOSSES = {"svc": svc_loss, "alignment": alignment_loss}


def check_pairwise(rows: int) -> None:
    """Refuse more rows than a kernel can be measured on."""
    if rows > MAX_PAIRWISE_ROWS:
        raise InputError(
            f"a kernel that is measured pair by pair takes at most {MAX_PAIRWISE_ROWS:,} "
            f"rows, got {rows:,}; take fewer rows, or set shots to 0 for the exact kernel"
        )


@dataclass
class KernelTrainer:
    """Measures a kernel on an executor, trains it, and solves SVMs on it.

    Where there are several problems, one for each two classes, their losses are summed.
    """

    settings: Settings
    executor: Executor
    random: np.random.Generator
    progress: Progress = silent
    history: History = field(default_factory=History)
    kernel: Kernel = field(default_factory=Fidelity)
    loss: Callable[[np.ndarray, np.ndarray, np.ndarray], Loss] = svc_loss

    @property
    def pairwise(self) -> bool:
        """Whether the Gram matrix differs from what the rows' exact states give."""
        return bool(self.executor.shots or self.settings.unit_diagonal)

    def measure(self, feature_map: FeatureMap, inputs: np.ndarray) -> np.ndarray:
        """Return the Gram matrix (rows, rows) as it is measured."""
        check_pairwise(len(inputs))
        circuit = feature_map.ansatz.circuit
        gram = self.kernel.gram(self.executor, circuit, feature_map.angles(inputs))
        if self.settings.unit_diagonal:
            np.fill_diagonal(gram, 1.0)
        self.history.kernel_evaluations += 1
        self.history.kernel_diagonal = float(gram.diagonal().mean())
        return gram

    def repaired(self, gram: np.ndarray) -> np.ndarray:
        """Return a measured Gram matrix without the negative eigenvalues that shots gave it."""
        if self.executor.shots and isinstance(self.kernel, Fidelity):
            gram, (self.history.lowest_eigenvalue, self.history.repair) = svm.repair(gram)
        return gram

    def solve(
        self, feature_map: FeatureMap, inputs: np.ndarray, signs: np.ndarray, costs: np.ndarray
    ) -> tuple[svm.Dual, np.ndarray]:
        """Solve the SVM on the fidelity kernel; return the dual and the observable W."""
        space = feature_map.space(self.settings.gate_noise)
        states = space.states(feature_map.angles(inputs))
        if not self.pairwise:
            return svm.solve_states(space, states, signs, costs)
        gram = self.repaired(self.measure(feature_map, inputs))
        dual = svm.solve_gram(gram, signs, costs)
        return dual, space.mixture(states, dual.coefficients)

    def measured_loss(self, feature_map: FeatureMap, problems: Sequence[Problem]) -> float:
        """Return the loss on the kernel as the executor measures it."""
        return sum(
            self.loss(self.repaired(self.measure(feature_map, inputs)), signs, costs).value
            for inputs, signs, costs in problems
        )

    def exact_loss(
        self, feature_map: FeatureMap, problems: Sequence[Problem]
    ) -> tuple[float, np.ndarray]:
        """Return the simulated loss without shots, and its gradient by the weights."""
        ansatz, noise = feature_map.ansatz, self.settings.gate_noise
        total, gradient = 0.0, np.zeros(ansatz.n_weights)
        for inputs, signs, costs in problems:
            angles, pullback = ansatz.linearised(feature_map.weights, feature_map.inputs(inputs))
            gram = self.kernel.gram(Simulator(noise), ansatz.circuit, angles)
            value, rows, d_gram = self.loss(gram, signs, costs)
            d_angles = np.zeros_like(angles)
            d_angles[rows] = self.kernel.gradient(ansatz.circuit, noise, angles[rows], d_gram)
            gradient += pullback(d_angles)[0]
            total += value
        return total, gradient

    def record(
        self, feature_map: FeatureMap, problems: Sequence[Problem], losses: np.ndarray, steps: int
    ) -> None:
        """Add a step of SPSA to the history, beside the exact gradient, which SPSA never sees."""
        self.history.kernel.record(losses, self.exact_loss(feature_map, problems)[1])
        self.progress("Kernel", len(self.history.kernel.loss), steps)

    def fit_spsa(self, start: FeatureMap, problems: Sequence[Problem], steps: int) -> FeatureMap:
        """Minimise the measured loss by SPSA."""

        def loss(phi: np.ndarray) -> float:
            return self.measured_loss(replace(start, weights=phi), problems)

        fitted = start
        for phi, losses in spsa(loss, start.weights, steps, self.settings, self.random):
            fitted = replace(start, weights=phi)
            self.record(fitted, problems, losses, steps)
        return fitted

    def fit_lbfgs(self, start: FeatureMap, problems: Sequence[Problem], steps: int) -> FeatureMap:
        """Minimise the exact loss by L-BFGS."""
        from scipy.optimize import minimize

        def loss(phi: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.exact_loss(replace(start, weights=phi), problems)
            self.history.kernel.record(np.array([value]), gradient)
            return value, gradient

        if not (steps and len(start.weights)):
            return start
        best = minimize(
            loss, start.weights, jac=True, method="L-BFGS-B", options={"maxiter": steps}
        )
        return replace(start, weights=best.x)
