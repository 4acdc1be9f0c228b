"""Fits the observables that name an attack's family."""

import numpy as np
import polars as pl

from qaeguard.model.families import Families

MAX_FAMILIES = 64
_LATENT = 24  # The leading eigenvectors of the attacks' mean state that are kept.
_ROWS = 4000
_RIDGE = 1e-3


def family_sample(families: pl.DataFrame) -> pl.DataFrame:
    """Draw the entries of `Examples.families` to fit on, by their weights.

    A family's share grows as the root of its size, and each has at least one row.
    """
    rows = families.with_columns(size=pl.col("weight").sum().over("family"))
    largest = rows.unique("family").sort("size", "family", descending=True).head(MAX_FAMILIES)
    rows = rows.filter(pl.col("family").is_in(largest["family"].implode()))
    chances = (rows["weight"] / rows["size"].sqrt()).to_numpy().cumsum()
    drawn = np.diff(np.ceil(chances * (_ROWS / chances[-1])), prepend=0).astype(int)
    at_least = rows["family"].is_first_distinct().to_numpy()
    return rows[np.arange(rows.height).repeat(np.maximum(drawn, at_least))]


def fit_families(amplitudes: np.ndarray, labels: pl.Series) -> Families:
    """Fit a least-squares SVM on the compressed states' fidelity, one family against the rest."""
    names, codes = np.unique(labels.to_numpy(), return_inverse=True)
    projector = np.linalg.eigh(amplitudes.T @ amplitudes)[1].T[-_LATENT:]
    states, (i, j) = projector @ amplitudes.T, np.triu_indices(len(projector))
    weights = np.where(i == j, 1.0, np.sqrt(2))[:, None]
    features = states[i] * states[j] * weights
    normal = features @ features.T + _RIDGE * np.eye(len(i))
    entries = np.linalg.solve(normal, features @ np.eye(len(names))[codes]) / weights
    observables = np.zeros((len(names), len(projector), len(projector)))
    observables[:, i, j] = observables[:, j, i] = entries.T
    return Families(tuple(names), projector, observables)
