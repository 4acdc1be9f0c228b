"""From a row to amplitudes, before normalisation. Each amplitude depends on one column alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.features.checks import check_shape
from qaeguard.features.discretiser import Discretiser


class Rows(NamedTuple):
    """Rows as the scorer takes them: bins (columns, rows), and given amplitudes (k, rows)."""

    bins: np.ndarray
    given: np.ndarray

    @classmethod
    def of(cls, bins: np.ndarray) -> Rows:
        """Return rows whose amplitudes all come from look-ups."""
        return cls(np.ascontiguousarray(bins), np.empty((0, bins.shape[1]), np.float32))

    def take(self, rows: np.ndarray) -> Rows:
        """Return a copy of some rows."""
        return Rows(self.bins.take(rows, axis=1), self.given.take(rows, axis=1))


def n_qubits_for(size: int) -> int:
    """Return the qubits that hold `size` amplitudes; an autoencoder needs at least two."""
    return max(2, (size - 1).bit_length())


def normalised(values: np.ndarray, size: int) -> np.ndarray:
    """Pad values (rows, k) to (rows, size) and scale them to unit length; zeros become |0⟩."""
    amplitudes = np.zeros((size, len(values)), values.dtype).T
    peak = np.abs(values).max(axis=1, keepdims=True)
    amplitudes[:, : values.shape[1]] = values / np.where(peak > 0, peak, 1)
    amplitudes[peak[:, 0] == 0, 0] = 1
    return amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Amplitude i is tables[i, the bin of columns[i]]."""

    columns: np.ndarray
    tables: np.ndarray

    def check(self, discretiser: Discretiser) -> None:
        """Refuse tables that a bin of the discretiser could fall outside."""
        check_shape("an encoding's tables", self.tables, len(self.columns), discretiser.width)
        if not set(self.columns.tolist()) <= set(range(len(discretiser.columns))):
            raise InputError("an encoding names a column that the model lacks")

    def values(self, bins: np.ndarray) -> np.ndarray:
        """Return the amplitudes (rows, k) of bins (columns, rows)."""
        out = np.empty((len(self.columns), bins.shape[1]), self.tables.dtype)
        for row, column, table in zip(out, self.columns, self.tables, strict=True):
            table.take(bins[column], out=row, mode="clip")
        return out.T


@dataclass(frozen=True, eq=False)
class ZScore:
    """The paper's encoding: (x − mean) / deviation, where a category's x is its bin.

    A missing value is the mean.
    """

    mean: np.ndarray
    deviation: np.ndarray

    # Beyond this a value swamps its row anyway, and its square would overflow float32.
    LIMIT = 1e15

    @classmethod
    def fit(cls, numbers: np.ndarray, weights: np.ndarray) -> ZScore:
        """Fit on numbers (columns, rows) with weights (rows,)."""
        known = np.isfinite(numbers)
        shares = known * weights / np.maximum((known * weights).sum(axis=1, keepdims=True), 1e-300)
        numbers = np.where(known, numbers, 0).clip(-1e150, 1e150)
        mean = (shares * numbers).sum(axis=1)
        deviation = np.sqrt((shares * (numbers - mean[:, None]) ** 2).sum(axis=1))
        return cls(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """Return the amplitudes (rows, columns) of numbers (columns, rows)."""
        with np.errstate(over="ignore"):
            scores = (numbers.T - self.mean) / self.deviation
        scores = np.where(np.isfinite(numbers.T), scores, 0).clip(-self.LIMIT, self.LIMIT)
        scores[np.abs(scores).max(axis=1) < 1 / self.LIMIT, 0] = 1
        return scores

    def rows(self, bins: np.ndarray, numbers: np.ndarray) -> Rows:
        """Return bins and numbers (columns, rows) as the scorer takes them."""
        return Rows(bins, np.ascontiguousarray(self.values(numbers).T, np.float32))


def numbers_of(frame: pl.DataFrame, bins: np.ndarray) -> np.ndarray:
    """Return a frame as numbers (columns, rows), with categories as their bins."""
    columns = zip(frame, bins, strict=True)
    return np.array([c if s.dtype == pl.String else s.to_numpy() for s, c in columns], np.float64)
