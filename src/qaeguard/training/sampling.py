"""Merging repeated rows, and drawing samples."""

from collections.abc import Sequence

import numpy as np
import polars as pl


def merge_repeats(marks: pl.DataFrame) -> pl.DataFrame:
    """Merge the rows that agree in every column but `weight`, whose values add up.

    The result is in the order of first appearance, and its column `row` holds that position.
    """
    same = [name for name in marks.columns if name != "weight"]
    groups = marks.with_row_index("row").group_by(same, maintain_order=True)
    return groups.agg(pl.first("row"), pl.sum("weight"))


def class_quotas(benign: int, attacks: int, size: int) -> tuple[int, int]:
    """Divide a stratified sample between the classes: each keeps its share, and at least a row."""
    quota = round(size * attacks / max(benign + attacks, 1))
    quota = min(max(quota, attacks > 0), size - (benign > 0))
    return size - quota, quota


def lowest_keys(keys: np.ndarray, labels: np.ndarray, quotas: Sequence[int]) -> np.ndarray:
    """Return, in order, the rows with each class's lowest keys. Random keys give a sample."""
    chosen = []
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(labels == label)
        chosen.append(rows[keys[rows].argpartition(quota)[:quota]] if len(rows) > quota else rows)
    return np.sort(np.concatenate(chosen))


def systematic(weights: np.ndarray, size: int, offset: float = 0.5) -> np.ndarray:
    """Return `size` rows in order, each as near as can be to its share of the weights (rows,).

    An `offset` that is drawn from 0 to 1 makes the sample a random one.
    """
    reach = weights.cumsum(dtype=np.float64)
    rows = reach.searchsorted((np.arange(size) + offset) * (reach[-1] / max(size, 1)), side="right")
    return rows.clip(max=len(weights) - 1)


def thinned(weights: np.ndarray, most: int) -> np.ndarray:
    """Return weights (rows,) with the same sum, of which at most `most` are not zero."""
    if np.count_nonzero(weights) <= most:
        return weights
    return np.bincount(systematic(weights, most), minlength=len(weights)) * (weights.sum() / most)
