"""The SVM on a quantum kernel, as a scikit-learn classifier."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted, validate_data

from qaeguard.errors import InputError
from qaeguard.estimators.base import one_blas_thread
from qaeguard.estimators.kernels import ProjectedQuantumKernel, TrainableQuantumKernel
from qaeguard.estimators.labelled import LabelledRows
from qaeguard.estimators.searching import refuse_circuits_in_a_grid
from qaeguard.quantum.jit import blocks
from qaeguard.training.primal import expectations

_BLOCK = 1024  # Rows that are compared with all support vectors at a time.


def _as_kernel(kernel: Any) -> TrainableQuantumKernel:
    """Return a kernel as it is, and a feature map as its fidelity kernel."""
    if isinstance(kernel, TrainableQuantumKernel):
        return kernel
    if kernel is None:
        return TrainableQuantumKernel()
    if callable(kernel) or hasattr(kernel, "evaluate"):
        raise InputError(
            f"QSVC cannot take a {type(kernel).__name__}; pass its feature map, as in "
            "QSVC(circuit), or a TrainableQuantumKernel or ProjectedQuantumKernel"
        )
    return TrainableQuantumKernel(kernel)


@dataclass(repr=False, eq=False)
class QSVC(ClassifierMixin, BaseEstimator):
    """An SVM on a quantum kernel, for two or more classes.

    It decides as scikit-learn's `SVC` does on the precomputed kernel. On the fidelity kernel it
    collapses to one observable for each two classes, keeps no training row and, unless the kernel
    is sampled, builds no Gram matrix of all rows. Without a backend it then scores exactly.

    Args:
        kernel: a `TrainableQuantumKernel` or `ProjectedQuantumKernel`; an unfitted one is trained
            first, on a copy. A Qiskit circuit, "affine" or "zz" stands for its fidelity kernel.
        C: the cost of a violated margin.
        class_weight: "balanced", or a dictionary of the factor by which each class's C grows.

    Attributes:
        kernel_: the fitted kernel.
        support_: the positions of the support vectors among the training rows, class by class.
            Repeats of a row share its coefficient.
        n_support_: (classes,) the support vectors of each class.
        dual_coef_: (classes − 1, support vectors) the coefficients α y, laid out as `SVC`'s. Of
            each two classes the later is positive; with three or more, `SVC` has the opposite sign.
        intercept_: (pairs,) each pair's b.
        observables_: (pairs, 2ⁿ, 2ⁿ) each pair's W on the fidelity kernel; the pair's decision is
            tr(W ρ(x)) + b.
    """

    kernel: Any = None
    C: float = 1.0
    class_weight: Any = None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those named `kernel__…` also reach the default kernel, or a circuit's."""
        refuse_circuits_in_a_grid(params)
        if any(name.startswith("kernel__") for name in params):
            params["kernel"] = _as_kernel(params.get("kernel", self.kernel))
        return super().set_params(**params)

    @one_blas_thread
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual on inputs (rows, k) and their classes (rows,)."""
        if not self.C > 0:
            raise InputError(f"C must be positive, got {self.C}")
        given = LabelledRows.of(self, X, y, sample_weight, self.class_weight)
        rows, kernel = given.distinct(), copy.copy(_as_kernel(self.kernel))
        if not hasattr(kernel, "feature_map_"):
            kernel.fit(rows.inputs, rows.codes, rows.weights)
        self.kernel_, self.classes_ = kernel, rows.classes
        if isinstance(kernel, ProjectedQuantumKernel):
            coefficients = self._solve_projected(kernel, rows)
        else:
            coefficients = self._solve_fidelity(rows)
        self._keep_support(given, rows, coefficients)
        return self

    def _no_coefficients(self, rows: LabelledRows) -> np.ndarray:
        count = len(self.classes_)
        return np.zeros((count * (count - 1) // 2, len(rows.codes)))

    def _solve_fidelity(self, rows: LabelledRows) -> np.ndarray:
        """Keep each pair's W and b; return the coefficients (pairs, rows)."""
        trainer, feature_map = self.kernel_._trainer(), self.kernel_.feature_map_
        space = feature_map.space(trainer.settings.gate_noise)
        coefficients, observables, biases = self._no_coefficients(rows), [], []
        for beta, (members, problem) in zip(coefficients, rows.pairs(self.C), strict=True):
            dual, observable = trainer.solve(feature_map, *problem)
            beta[members] = dual.coefficients
            observables.append(space.to_matrix(observable))
            biases.append(dual.bias)
        self.observables_, self.intercept_ = np.array(observables), np.array(biases)
        self.history_ = trainer.history
        return coefficients

    def _solve_projected(self, kernel: ProjectedQuantumKernel, rows: LabelledRows) -> np.ndarray:
        """Keep the support vectors' Bloch vectors and each b; return the coefficients likewise."""
        vectors = kernel.bloch_vectors(rows.inputs)
        coefficients, biases = self._no_coefficients(rows), []
        for beta, (members, problem) in zip(coefficients, rows.pairs(self.C), strict=True):
            svc = SVC(gamma=kernel.gamma / 2).fit(vectors[members], problem.signs, problem.costs)
            beta[members[svc.support_]] = svc.dual_coef_[0]
            biases.append(svc.intercept_[0])
        support = coefficients.any(axis=0)
        self._vectors, self._coefficients = vectors[support], coefficients[:, support]
        self.intercept_ = np.array(biases)
        return coefficients

    def _keep_support(
        self, given: LabelledRows, rows: LabelledRows, coefficients: np.ndarray
    ) -> None:
        """Share each distinct row's coefficients (pairs, rows) among its copies in `given`."""
        support, count = np.flatnonzero(coefficients.any(axis=0)), len(self.classes_)
        self.support_, twins = given.copies_of(rows.take(support))
        twins, codes = support[twins], given.codes[self.support_]
        shares = given.weights[self.support_] / rows.weights[twins]
        self.n_support_ = np.bincount(codes, minlength=count)
        self.dual_coef_ = np.zeros((count - 1, len(codes)))
        for beta, first, second in zip(coefficients, *np.triu_indices(count, 1), strict=True):
            for own, place in ((codes == first, second - 1), (codes == second, first)):
                self.dual_coef_[place, own] = beta[twins[own]] * shares[own]

    def _fidelity_sums(self, X: np.ndarray) -> np.ndarray:
        feature_map, trainer = self.kernel_.feature_map_, self.kernel_._trainer()
        angles = feature_map.angles(X)
        if self.kernel_.backend is None:
            space = feature_map.space(trainer.settings.gate_noise)
            states = space.states(angles)
            values = [expectations(space, states, w) for w in space.from_matrix(self.observables_)]
        else:
            circuit, spectra = feature_map.ansatz.circuit, [*map(np.linalg.eigh, self.observables_)]
            values = trainer.executor.run(
                lambda on: [
                    on.measure(circuit, angles, basis) @ values for values, basis in spectra
                ]
            )
        return np.stack(values, axis=1)

    def _projected_sums(self, kernel: ProjectedQuantumKernel, X: np.ndarray) -> np.ndarray:
        between, parts = kernel._kernel().between, blocks(kernel.bloch_vectors(X), _BLOCK)
        return np.concatenate([between(p, self._vectors) @ self._coefficients.T for p in parts])

    def decision_function(self, X: Any) -> np.ndarray:
        """Return (rows,) for two classes, or (rows, classes) votes whose ties margins break."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        if isinstance(self.kernel_, ProjectedQuantumKernel):
            margins = self._projected_sums(self.kernel_, X) + self.intercept_
        else:
            margins = self._fidelity_sums(X) + self.intercept_
        count = len(self.classes_)
        if count == 2:
            return margins[:, 0]
        losers, winners = np.eye(count)[np.array(np.triu_indices(count, 1))]
        total = margins @ (winners - losers)
        return (margins > 0) @ winners + (margins <= 0) @ losers + total / (3 * (np.abs(total) + 1))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        decisions = self.decision_function(X)
        winners = decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1)
        return self.classes_[winners.astype(np.intp)]
