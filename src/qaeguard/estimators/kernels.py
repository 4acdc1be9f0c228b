"""The trainable fidelity and projected kernels, as scikit-learn estimators."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from qaeguard.errors import InputError
from qaeguard.estimators.base import Estimator, ansatz_of, executor_of, one_blas_thread
from qaeguard.estimators.labelled import LabelledRows
from qaeguard.model.settings import Settings
from qaeguard.model.stages import FeatureMap
from qaeguard.quantum import diagnostics, library
from qaeguard.quantum.executor import Simulator
from qaeguard.quantum.kernels import Fidelity, Kernel, Projected, bloch_vectors
from qaeguard.training.initialisation import new_feature_map
from qaeguard.training.kernel import LOSSES, KernelTrainer
from qaeguard.training.protocol import with_scale

# L-BFGS can take 20 iterations just to leave the plateau of a nearly linear boundary.
_ITERATIONS = {"lbfgs": 60, "spsa": 20, None: 0}
# The most rows of each loss; the SVM uses all. Alignment is a mean over pairs, and needs fewer.
_LOSS_ROWS = {"svc": 2000, "alignment": 500}
_AFFINE_QUBITS = 4


@dataclass(repr=False, eq=False)
class TrainableQuantumKernel(Estimator):
    """The fidelity kernel K(x, y) = |⟨0|Φ(y, φ)† Φ(x, φ)|0⟩|², with trainable weights φ.

    It also works unfitted, with its first weights, and can be the `kernel` of scikit-learn's `SVC`.
    Fitting logs a warning if the kernel has concentrated.

    Args:
        feature_map: "affine", "zz", or a Qiskit circuit whose angles are polynomials.
        training_parameters: that circuit's parameters to train; the others take the inputs.
        initial_point: the first weights; by default random.
        kernel_qubits: by default four for the affine map, and one an input for the ZZ map.
        kernel_reps: the repetitions of the affine or ZZ map.
        optimizer: "lbfgs" on exact gradients, the paper's "spsa" on measured losses, or None.
        max_iter: its iterations; by default 60 of L-BFGS, or 20 of SPSA.
        C: the SVM's cost in the "svc" loss.
        noise: the simulator's one-qubit depolarizing rate.
        two_qubit_noise: the two-qubit rate; by default ten times `noise`.
        shots: the shots of each circuit; 0 is exact, or 1,024 on a backend.
        unit_diagonal: write 1 for K(x, x), as Qiskit ML does, although noise lowers it.
        spsa_a: SPSA's rate, by default calibrated; `spsa_alpha` is its decay.
        spsa_c: SPSA's perturbation; `spsa_gamma` is its decay.
        backend: a device's name, a Qiskit backend, a `SamplerV2` or a `Device` to sample on.
        random_state: seeds the first weights, SPSA and the shots.
        loss: "svc", the optimum of the SVM's dual, or "alignment", one minus the centered target
            alignment. Either is summed over each two classes, on up to 2,000 or 500 rows.

    Attributes:
        feature_map_: the circuit and its trained `weights`.
        history_: the training curve, as `history_.kernel`.
    """

    feature_map: Any = "affine"
    training_parameters: Any = None
    initial_point: Any = None
    kernel_qubits: int | None = None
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
    loss: str = "svc"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _kernel(self) -> Kernel:
        return Fidelity()

    def _trainer(self) -> KernelTrainer:
        """Return what measures this kernel, trains it and solves SVMs on it."""
        if self.loss not in LOSSES:
            raise InputError(f"loss must be {' or '.join(LOSSES)}; got {self.loss!r}")
        settings = self._settings(
            optimizer=None,
            feature_map=self.feature_map if isinstance(self.feature_map, str) else None,
            kernel_qubits=_AFFINE_QUBITS if self.kernel_qubits is None else self.kernel_qubits,
        )
        executor, random = executor_of(self.backend, settings), np.random.default_rng(settings.seed)
        return KernelTrainer(
            settings, executor, random, kernel=self._kernel(), loss=LOSSES[self.loss]
        )

    def _first_map(self, center: np.ndarray, spread: np.ndarray, settings: Settings) -> FeatureMap:
        ansatz, named = None, isinstance(self.feature_map, str)
        if not named:
            ansatz = ansatz_of(self.feature_map, weights=self.training_parameters)
        elif self.feature_map == "zz":
            ansatz = library.zz_map(len(center), self.kernel_reps, max_qubits=self.kernel_qubits)
        random = np.random.default_rng(settings.seed)
        first = new_feature_map(center, spread, settings, random, ansatz)
        if self.initial_point is not None:
            return replace(first, weights=np.asarray(self.initial_point, np.float64))
        return with_scale(first, 1.0) if named and self.feature_map == "zz" else first

    @one_blas_thread
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the weights on inputs (rows, k) and their classes (rows,)."""
        if self.optimizer not in _ITERATIONS:
            raise InputError(f"optimizer must be lbfgs, spsa or None; got {self.optimizer!r}")
        rows, trainer = LabelledRows.of(self, X, y, sample_weight).distinct(), self._trainer()
        center = np.average(rows.inputs, axis=0, weights=rows.weights)
        spread = np.average((rows.inputs - center) ** 2, axis=0, weights=rows.weights) ** 0.5
        spread[spread <= 1e-12 * np.abs(center)] = 1.0
        fitted = self._first_map(center, spread, trainer.settings)
        problems = [problem for _, problem in rows.thinned(_LOSS_ROWS[self.loss]).pairs(self.C)]
        steps = _ITERATIONS[self.optimizer] if self.max_iter is None else self.max_iter
        if self.optimizer == "spsa":
            fitted = trainer.fit_spsa(fitted, problems, steps)
        elif self.optimizer:
            fitted = trainer.fit_lbfgs(fitted, problems, steps)
        self.feature_map_, self.history_ = fitted, trainer.history
        self.n_iter_ = max(len(self.history_.kernel.loss), 1)
        angles = fitted.angles(rows.thinned(diagnostics.CONCENTRATION_ROWS).inputs)
        exact = Simulator(trainer.settings.gate_noise)
        diagnostics.warn_if_concentrated(trainer.kernel.gram(exact, fitted.ansatz.circuit, angles))
        return self

    def _angles(self, settings: Settings, *inputs: Any) -> tuple[FeatureMap, list[np.ndarray]]:
        """Return the fitted or the first feature map, and its angles for each matrix of inputs."""
        matrices = [check_array(np.atleast_2d(x), dtype=np.float64) for x in inputs]
        width, fitted = matrices[0].shape[1], getattr(self, "feature_map_", None)
        feature_map = fitted or self._first_map(np.zeros(width), np.ones(width), settings)
        for matrix in matrices:
            if matrix.shape[1] != feature_map.ansatz.n_inputs:
                raise InputError(
                    f"the kernel takes {feature_map.ansatz.n_inputs} inputs, got {matrix.shape[1]}"
                )
        return feature_map, [feature_map.angles(matrix) for matrix in matrices]

    @one_blas_thread
    def evaluate(self, x: Any, y: Any = None) -> np.ndarray:
        """Return the Gram matrix (len(x), len(y)); `y` defaults to `x`."""
        trainer, same = self._trainer(), y is None or y is x
        feature_map, angles = self._angles(trainer.settings, *([x] if same else [x, y]))
        gram = trainer.kernel.gram(trainer.executor, feature_map.ansatz.circuit, *angles)
        if same and self.unit_diagonal:
            np.fill_diagonal(gram, 1.0)
        return gram

    def __call__(self, x: Any, y: Any = None) -> np.ndarray:
        """The same as `evaluate`."""
        return self.evaluate(x, y)

    def diagnose(self, X: Any, y: Any = None) -> diagnostics.KernelDiagnostics:
        """Return the diagnostics of the Gram matrix of up to 4,000 rows, with their classes y."""
        diagnostics.check_rows(len(X))
        return diagnostics.diagnose(self.evaluate(X), y, X)


@dataclass(repr=False, eq=False)
class ProjectedQuantumKernel(TrainableQuantumKernel):
    """The projected kernel K(x, y) = exp(−γ Σₖ ‖ρₖ(x) − ρₖ(y)‖²) of Huang et al. (2021).

    ρₖ is the state of qubit k alone, and the norm is Frobenius'. The kernel takes three circuits
    a row, where the fidelity kernel takes one a pair, and its Gram matrix never needs repair.
    The other parameters are `TrainableQuantumKernel`'s.

    Args:
        gamma: the bandwidth γ. sQUlearn's `gamma`, which acts on Pauli expectations, is half of it.
    """

    gamma: float = 1.0

    def _kernel(self) -> Projected:
        if not (isinstance(self.gamma, Real) and 0 < self.gamma < math.inf):
            raise InputError(f"gamma must be a positive number, got {self.gamma!r}")
        return Projected(self.gamma)

    def bloch_vectors(self, X: Any) -> np.ndarray:
        """Return (rows, 3n): ⟨X⟩ of each qubit, then ⟨Y⟩ of each, then ⟨Z⟩ of each."""
        trainer = self._trainer()
        feature_map, (angles,) = self._angles(trainer.settings, X)
        circuit = feature_map.ansatz.circuit
        return trainer.executor.run(lambda on: bloch_vectors(on, circuit, angles))
