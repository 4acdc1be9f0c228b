"""Names an alarm's likely family: one observable a family, on the classifier's kernel states."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.model.stages import check_shape
from qaeguard.quantum.embedding import Embedding

MAX_FAMILIES = 64
_ROWS = 1200
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Families:
    """The family is the name whose observable (names, 2ⁿ, 2ⁿ) has the largest expectation."""

    names: tuple[str, ...]
    observables: np.ndarray

    def __post_init__(self) -> None:
        check_shape("the families", self.observables, len(self.names), *self.observables.shape[1:])

    @classmethod
    def fit(cls, space: Embedding, states: np.ndarray, labels: pl.Series) -> "Families":
        """Fit a least-squares SVM on the quantum kernel, each family against the rest."""
        names, codes = np.unique(labels.to_numpy(), return_inverse=True)
        gram = space.gram(states) + _RIDGE * np.eye(len(states))
        coefficients = np.linalg.solve(gram, np.eye(len(names))[codes])
        observables = [space.to_matrix(space.mixture(states, beta)) for beta in coefficients.T]
        return cls(tuple(names), np.array(observables))


def family_rows(families: pl.Series) -> np.ndarray:
    """Choose the rows to fit on: of each family, a number that grows as the root of its size."""
    rows = families.rename("name").to_frame().with_row_index("row").drop_nulls()
    groups = rows.group_by("name").agg("row", size=pl.len())
    groups = groups.sort("size", "name", descending=True).head(MAX_FAMILIES)
    quota = (pl.col("size").sqrt() / pl.col("size").sqrt().sum() * _ROWS).ceil().cast(pl.Int64)
    return np.array(groups.select(pl.col("row").list.head(quota).explode())["row"], np.intp)
