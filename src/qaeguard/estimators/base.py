"""What the scikit-learn estimators share: input, seeds, settings and backends."""

from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_random_state, validate_data
from threadpoolctl import ThreadpoolController

from qaeguard.errors import InputError
from qaeguard.estimators.searching import refuse_circuits_in_a_grid
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.tables import conform
from qaeguard.model.settings import Settings
from qaeguard.quantum.ansatz import Ansatz
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.training.sampling import merge_repeats

# Woken for the small products here, BLAS threads would spin through the simulator's own work.
one_blas_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Estimator(BaseEstimator):
    """A base whose parameters take the names of `Settings`."""

    random_state: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name."""
        refuse_circuits_in_a_grid(params)
        return super().set_params(**params)

    def _settings(self, **fixed: Any) -> Settings:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        own = {k: v for k, v in self.get_params(deep=False).items() if hasattr(Settings, k)}
        if not isinstance(own.get("noise") or 0, Real):
            raise InputError(
                f"noise is a depolarizing rate, got a {type(own['noise']).__name__}; "
                "for a model of Aer's, pass backend=AerSimulator(noise_model=...)"
            )
        return Settings.of(**own | fixed, seed=int(seed))

    def _table(self, X: Any, discretiser: Discretiser | None = None) -> pl.DataFrame:
        """Return a frame or a matrix as a frame, with the features of `discretiser` once fitted."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=np.float64, ensure_all_finite=False, estimator=self)
        if discretiser is None or not hasattr(X, "columns"):
            validate_data(self, X, reset=discretiser is None, skip_check_array=True)
        return discretiser.conform(X) if discretiser else conform(X)


def weights_of(sample_weight: Any, rows: int) -> np.ndarray:
    """Return one weight a row."""
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if weights.shape != (rows,) or not (np.isfinite(weights).all() and weights.min(initial=0) >= 0):
        raise InputError(f"sample_weight needs {rows} finite values that are not negative")
    if rows and not weights.any():
        raise InputError("sample_weight is zero for every row")
    return weights


def merged(matrix: np.ndarray, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix's distinct rows that have weight, in a fixed order, and their weights."""
    frame = pl.DataFrame(matrix, orient="row")
    frame = frame.with_columns(weight=weights_of(sample_weight, len(matrix)))
    distinct = merge_repeats(frame).drop("row").filter(pl.col("weight") > 0)
    table = distinct.sort(pl.all()).to_numpy(order="c", writable=True)
    return table[:, :-1], table[:, -1]


def executor_of(backend: Any, settings: Settings) -> Executor:
    """Return the executor of a device's name, a backend, a sampler or a `Device`; else simulate."""
    if backend is None:
        return Simulator(settings.gate_noise, settings.shots or None, settings.seed)
    if settings.gate_noise:
        raise InputError(
            "a backend brings its own noise, so it cannot take `noise` too; drop the backend to "
            "simulate depolarizing noise, or pass backend=AerSimulator(noise_model=...) alone"
        )
    if hasattr(backend, "swap_test"):
        if settings.shots not in (0, Settings.of(settings.preset).shots, backend.shots):
            raise InputError(
                f"shots is {settings.shots}, and the device was opened with {backend.shots}; "
                "give the shots to the device alone"
            )
        return backend
    from qaeguard import devices

    opener: Any = devices.open_device if isinstance(backend, str) else devices.Device
    return opener(backend, shots=settings.shots or 1024, seed=settings.seed)


def ansatz_of(circuit: Any, **roles: Any) -> Ansatz:
    """Return an `Ansatz`, or a Qiskit circuit with the `roles` of its parameters, as an ansatz."""
    if isinstance(circuit, Ansatz):
        if roles.get("weights") is not None:
            raise InputError(
                "a translated circuit has its weights already, so it takes no "
                "training_parameters; pass them as from_qiskit(circuit, weights=...)"
            )
        if "inputs" in roles and circuit.n_inputs:
            raise InputError("an ansatz has no inputs; pass from_qiskit(circuit, inputs=())")
        return circuit
    from qaeguard.devices.translate import from_qiskit

    return from_qiskit(circuit, **roles)
