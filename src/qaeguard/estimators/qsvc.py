"""The trainable fidelity kernel and the SVM on it, as scikit-learn estimators."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from qaeguard.errors import InputError
from qaeguard.estimators.base import Estimator, ansatz_of, executor_of, merged
from qaeguard.model.settings import Settings
from qaeguard.model.stages import FeatureMap
from qaeguard.training import svm
from qaeguard.training.initialisation import new_feature_map
from qaeguard.training.optimizers import spsa
from qaeguard.training.primal import expectations
from qaeguard.training.protocol import Protocol

_THREAD_POOLS = ThreadpoolController()
# L-BFGS can take 20 iterations just to leave the plateau of a nearly linear boundary.
_ITERATIONS = {"lbfgs": 60, "spsa": 20, None: 0}
_LOSS_ROWS = 2000  # The kernel's loss uses at most this many; the SVM uses all.


@dataclass
class _Problem:
    """Distinct rows with their classes (rows,), numbered from 0, and their weights (rows,)."""

    classes: np.ndarray
    inputs: np.ndarray
    codes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> _Problem:
        X, y = validate_data(estimator, X, y, dtype=np.float64)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        table, weights = merged(np.column_stack([X, codes]), sample_weight)
        present, codes = np.unique(table[:, -1].astype(int), return_inverse=True)
        if len(present) < 2:
            raise InputError("the labels hold one class only; an SVM needs two")
        return cls(classes[present], table[:, :-1], codes, weights)

    def pairs(self, cost: float) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield inputs, signs and costs for each two classes; the later class is positive."""
        for pair in combinations(range(len(self.classes)), 2):
            rows = np.isin(self.codes, pair)
            signs = np.where(self.codes[rows] == pair[1], 1.0, -1.0)
            yield self.inputs[rows], signs, cost * self.weights[rows]

    def thinned(self, size: int) -> _Problem:
        order = np.argsort(self.codes, kind="stable")
        firsts = np.unique(self.codes, return_index=True)[1]
        rows = np.union1d(order[:: -(-len(order) // size)], firsts)
        return _Problem(self.classes, self.inputs[rows], self.codes[rows], self.weights[rows])


@dataclass(repr=False, eq=False)
class TrainableQuantumKernel(Estimator):
    """The fidelity kernel K(x, y) = |⟨0|Φ(y, φ)† Φ(x, φ)|0⟩|², with φ trained on the SVC loss.

    It also works unfitted, with its first weights, and can be the `kernel` of scikit-learn's `SVC`.

    Args:
        feature_map: "affine", "zz", or a Qiskit circuit whose angles are polynomials.
        training_parameters: that circuit's parameters to train; the others take the inputs.
        initial_point: the first weights; by default random.
        kernel_qubits: the qubits of the affine map.
        kernel_reps: the repetitions of the affine or ZZ map.
        optimizer: "lbfgs" on exact gradients, the paper's "spsa", or None.
        max_iter: its iterations; by default 60 of L-BFGS, or 20 of SPSA.
        C: the SVM's cost in the loss.
        noise: the one-qubit depolarizing rate; it and the later parameters are `Detector`'s.

    Attributes:
        feature_map_: the circuit and its weights.
        history_: the training curve.
    """

    feature_map: Any = "affine"
    training_parameters: Any = None
    initial_point: Any = None
    kernel_qubits: int = 4
    kernel_reps: int = 2
    optimizer: str | None = "lbfgs"
    max_iter: int | None = None
    C: float = 1.0
    noise: float = 0.0
    two_qubit_noise: float | None = None
    shots: int = 0
    unit_diagonal: bool = False
    spsa_a: float | None = None
    spsa_c: float = 0.2
    spsa_alpha: float = 0.602
    spsa_gamma: float = 0.101
    backend: Any = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _own_settings(self) -> Settings:
        named = self.feature_map if isinstance(self.feature_map, str) else None
        return self._settings(optimizer=None, feature_map=named)

    def _first_map(self, center: np.ndarray, spread: np.ndarray, settings: Settings) -> FeatureMap:
        ansatz = None
        if not isinstance(self.feature_map, str):
            ansatz = ansatz_of(self.feature_map, weights=self.training_parameters)
        first = new_feature_map(
            center, spread, settings, np.random.default_rng(settings.seed), ansatz
        )
        if self.initial_point is None:
            return first
        return replace(first, weights=np.asarray(self.initial_point, np.float64))

    def protocol(self) -> Protocol:
        """Return what measures this kernel and solves SVMs on it."""
        settings = self._own_settings()
        executor = executor_of(self.backend, settings)
        return Protocol(settings, executor, np.random.default_rng(settings.seed))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the SVC loss, summed over each two classes, on inputs (rows, k)."""
        if self.optimizer not in _ITERATIONS:
            raise InputError(f"optimizer must be lbfgs, spsa or None; got {self.optimizer!r}")
        problem, protocol = _Problem.of(self, X, y, sample_weight), self.protocol()
        settings, self.history_ = protocol.settings, protocol.history
        center = np.average(problem.inputs, axis=0, weights=problem.weights)
        spread = np.average((problem.inputs - center) ** 2, axis=0, weights=problem.weights) ** 0.5
        spread[spread <= 1e-12 * np.abs(center)] = 1.0
        start = self._first_map(center, spread, settings)
        pairs = list(problem.thinned(_LOSS_ROWS).pairs(self.C))

        def exact(phi: np.ndarray) -> tuple[float, np.ndarray]:
            candidate, noise = replace(start, weights=phi), settings.gate_noise
            space, loss, gradient = candidate.space(noise), 0.0, np.zeros(len(phi))
            for inputs, signs, costs in pairs:
                states = space.states(candidate.angles(inputs))
                dual, observable = svm.solve_states(space, states, signs, costs)
                loss += dual.loss
                gradient += candidate.gradients(inputs, noise, observable, -dual.coefficients)[0]
            return loss, gradient

        def logged(phi: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = exact(phi)
            self.history_.kernel.record(np.array([loss]), gradient)
            return loss, gradient

        def measured(phi: np.ndarray) -> float:
            return sum(protocol.solve(replace(start, weights=phi), *pair)[0].loss for pair in pairs)

        weights = start.weights
        iterations = _ITERATIONS[self.optimizer] if self.max_iter is None else self.max_iter
        if self.optimizer == "spsa":
            steps = spsa(measured, start.weights, iterations, settings, protocol.random)
            for weights, losses in steps:
                self.history_.kernel.record(losses, exact(weights)[1])
        elif self.optimizer and len(weights) and iterations:
            options = {"maxiter": iterations}
            weights = minimize(logged, weights, jac=True, method="L-BFGS-B", options=options).x
        self.feature_map_ = replace(start, weights=weights)
        self.n_iter_ = max(len(self.history_.kernel.loss), 1)
        return self

    def evaluate(self, x: Any, y: Any = None) -> np.ndarray:
        """Return the Gram matrix (len(x), len(y)); `y` defaults to `x`."""
        same = y is None or y is x
        x = check_array(np.atleast_2d(x), dtype=np.float64)
        y = x if same else check_array(np.atleast_2d(y), dtype=np.float64)
        settings, fitted = self._own_settings(), getattr(self, "feature_map_", None)
        feature_map = fitted or self._first_map(np.zeros(x.shape[1]), np.ones(x.shape[1]), settings)
        if not x.shape[1] == y.shape[1] == feature_map.ansatz.n_inputs:
            raise InputError(
                f"the kernel takes {feature_map.ansatz.n_inputs} inputs, "
                f"got {x.shape[1]} and {y.shape[1]}"
            )
        # Woken for so small a product, BLAS threads would spin through the kernel's own work.
        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            a, b = feature_map.angles(x), None if same else feature_map.angles(y)
        gram = executor_of(self.backend, settings).fidelity(feature_map.ansatz.circuit, a, b)
        if same and self.unit_diagonal:
            np.fill_diagonal(gram, 1.0)
        return gram

    def __call__(self, x: Any, y: Any = None) -> np.ndarray:
        """The same as `evaluate`."""
        return self.evaluate(x, y)


@dataclass(repr=False, eq=False)
class QSVC(ClassifierMixin, BaseEstimator):
    """An SVM on a quantum kernel, collapsed to one observable for each two classes.

    It decides as scikit-learn's `SVC` does on the precomputed kernel, keeps no training row and,
    unless the kernel is sampled, builds no Gram matrix of all rows.

    Args:
        kernel: a `TrainableQuantumKernel`; an unfitted one is trained first, on a copy.
        C: the cost of a violated margin.

    Attributes:
        kernel_: the fitted kernel.
        observables_: (pairs, 2ⁿ, 2ⁿ) each pair's W; its decision is tr(W ρ(x)) + b.
        intercept_: (pairs,) each pair's b.
    """

    kernel: TrainableQuantumKernel | None = None
    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual on all rows (rows, k)."""
        if not self.C > 0:
            raise InputError(f"C must be positive, got {self.C}")
        problem = _Problem.of(self, X, y, sample_weight)
        kernel = copy.copy(self.kernel or TrainableQuantumKernel())
        if not hasattr(kernel, "feature_map_"):
            kernel.fit(problem.inputs, problem.codes, problem.weights)
        protocol = kernel.protocol()
        solved = [protocol.solve(kernel.feature_map_, *pair) for pair in problem.pairs(self.C)]
        space = kernel.feature_map_.space(protocol.settings.gate_noise)
        self.observables_ = np.array([space.to_matrix(observable) for _, observable in solved])
        self.intercept_ = np.array([dual.bias for dual, _ in solved])
        self.kernel_, self.classes_, self.history_ = kernel, problem.classes, protocol.history
        return self

    def _pairwise(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        feature_map, protocol = self.kernel_.feature_map_, self.kernel_.protocol()
        angles = feature_map.angles(validate_data(self, X, dtype=np.float64, reset=False))
        if self.kernel_.backend is None:
            space = feature_map.space(protocol.settings.gate_noise)
            states = space.states(angles)
            values = [expectations(space, states, w) for w in space.from_matrix(self.observables_)]
        else:
            circuit, spectra = feature_map.ansatz.circuit, [*map(np.linalg.eigh, self.observables_)]
            values = protocol.executor.run(
                lambda on: [
                    on.measure(circuit, angles, basis) @ values for values, basis in spectra
                ]
            )
        return np.stack(values, axis=1) + self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Return (rows,) for two classes, or (rows, classes) votes whose ties margins break."""
        margins = self._pairwise(X)
        if len(self.classes_) == 2:
            return margins[:, 0]
        losers, winners = np.eye(len(self.classes_))[
            np.array(np.triu_indices(len(self.classes_), 1))
        ]
        total = margins @ (winners - losers)
        return (margins > 0) @ winners + (margins <= 0) @ losers + total / (3 * (np.abs(total) + 1))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        decisions = self.decision_function(X)
        winners = decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1)
        return self.classes_[winners.astype(np.intp)]
