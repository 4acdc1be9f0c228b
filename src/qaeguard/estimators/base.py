"""What the scikit-learn estimators share: input, seeds, settings and backends."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_random_state, validate_data

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.tables import conform
from qaeguard.model.settings import Settings
from qaeguard.quantum.ansatz import Ansatz
from qaeguard.quantum.executor import Executor, Simulator


class Estimator(BaseEstimator):
    """A base whose parameters take the names of `Settings`."""

    random_state: Any

    def _settings(self, **fixed: Any) -> Settings:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        own = {k: v for k, v in self.get_params(deep=False).items() if hasattr(Settings, k)}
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
    distinct = frame.group_by(pl.exclude("weight")).sum().filter(pl.col("weight") > 0)
    table = distinct.sort(pl.all()).to_numpy(order="c", writable=True)
    return table[:, :-1], table[:, -1]


def executor_of(backend: Any, settings: Settings) -> Executor:
    """Return the executor of a backend's name, a `SamplerV2` or an executor; else the simulator."""
    if backend is None:
        return Simulator(settings.gate_noise, settings.shots or None, settings.seed)
    if hasattr(backend, "swap_test"):
        return backend
    from qaeguard import devices

    opener: Any = devices.open_device if isinstance(backend, str) else devices.Device
    return opener(backend, shots=settings.shots or 1024, seed=settings.seed)


def ansatz_of(circuit: Any, **roles: Any) -> Ansatz:
    """Return an `Ansatz`, or a Qiskit circuit with the `roles` of its parameters, as an ansatz."""
    if isinstance(circuit, Ansatz):
        return circuit
    from qaeguard.devices.translate import from_qiskit

    return from_qiskit(circuit, **roles)
