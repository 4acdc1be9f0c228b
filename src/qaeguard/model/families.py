"""Names an alarm's likely family, by one observable a family on the compressed amplitudes.

The classifier's own kernel states are trained to tell attack from benign, and forget which attack.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.model.stages import check_shape

MAX_FAMILIES = 64
_LATENT = 24  # The leading eigenvectors of the attacks' mean state that are kept.
_ROWS = 4000
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Families:
    """The family is the name whose observable has the largest expectation on P x.

    Attributes:
        projector: P (latent, amplitudes).
        observables: (names, latent, latent).
    """

    names: tuple[str, ...]
    projector: np.ndarray
    observables: np.ndarray

    def __post_init__(self) -> None:
        latent = len(self.projector)
        check_shape("the families' observables", self.observables, len(self.names), latent, latent)

    @classmethod
    def fit(cls, amplitudes: np.ndarray, labels: pl.Series) -> Families:
        """Fit a least-squares SVM on the compressed states' fidelity, one against the rest."""
        names, codes = np.unique(labels.to_numpy(), return_inverse=True)
        projector = np.linalg.eigh(amplitudes.T @ amplitudes)[1].T[-_LATENT:]
        states, (i, j) = projector @ amplitudes.T, np.triu_indices(len(projector))
        weights = np.where(i == j, 1.0, np.sqrt(2))[:, None]
        features = states[i] * states[j] * weights
        normal = features @ features.T + _RIDGE * np.eye(len(i))
        entries = np.linalg.solve(normal, features @ np.eye(len(names))[codes]) / weights
        observables = np.zeros((len(names), len(projector), len(projector)))
        observables[:, i, j] = observables[:, j, i] = entries.T
        return cls(tuple(names), projector, observables)


def family_rows(families: pl.Series, weights: np.ndarray) -> np.ndarray:
    """Draw the rows to fit on by their weights; a family's share grows as the root of its size."""
    rows = pl.DataFrame({"name": families, "weight": weights}).with_row_index("row").drop_nulls()
    if rows.is_empty():
        return np.empty(0, np.intp)
    rows = rows.with_columns(size=pl.col("weight").sum().over("name"))
    largest = rows.unique("name").sort("size", "name", descending=True).head(MAX_FAMILIES)
    rows = rows.filter(pl.col("name").is_in(largest["name"].implode())).sort("name", "row")
    chances = (rows["weight"] / rows["size"].sqrt()).to_numpy().cumsum()
    drawn = np.diff(np.ceil(chances * (_ROWS / chances[-1])), prepend=0).astype(int)
    at_least = rows["name"].is_first_distinct().to_numpy()
    return rows["row"].to_numpy().repeat(np.maximum(drawn, at_least))
