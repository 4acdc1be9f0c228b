"""Labelled rows as the kernels and the SVM take them: merged, and two classes at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from qaeguard.errors import InputError
from qaeguard.estimators.base import merged, weights_of
from qaeguard.training.kernel import Problem


@dataclass(frozen=True)
class LabelledRows:
    """Inputs (rows, k), each row's place among the `classes` (rows,), and its weight (rows,)."""

    classes: np.ndarray
    inputs: np.ndarray
    codes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, class_weight: Any = None
    ) -> LabelledRows:
        """Check the arguments of `fit`. A class without weight is no class; its code is −1."""
        X, y = validate_data(estimator, X, y, dtype=np.float64)
        check_classification_targets(y)
        weights = weights_of(sample_weight, len(y))
        if class_weight == "balanced":
            codes = np.unique(y, return_inverse=True)[1]
            totals = np.bincount(codes, weights)
            weights = weights * totals[totals > 0].mean() / np.where(totals, totals, 1)[codes]
        elif class_weight is not None:
            weights = weights_of(weights * compute_sample_weight(class_weight, y), len(y))
        classes = np.unique(y[weights > 0])
        if len(classes) < 2:
            raise InputError("the labels hold one class only; an SVM needs two")
        return cls(classes, X, np.where(weights > 0, classes.searchsorted(y), -1), weights)

    @property
    def _table(self) -> np.ndarray:
        return np.column_stack([self.inputs, self.codes])

    def distinct(self) -> LabelledRows:
        """Merge repeats into weights, in an order that does not depend on the rows'."""
        table, weights = merged(self._table, self.weights)
        return LabelledRows(self.classes, table[:, :-1], table[:, -1].astype(int), weights)

    def copies_of(self, distinct: LabelledRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that repeat one of `distinct`, class by class, and which one each is."""
        ours, theirs = (pl.DataFrame(rows._table, orient="row") for rows in (self, distinct))
        found = ours.with_row_index("row").join(theirs.with_row_index("twin"), on=ours.columns)
        found = found.sort(ours.columns[-1], "row")
        return found["row"].to_numpy().astype(np.intp), found["twin"].to_numpy().astype(np.intp)

    def take(self, rows: np.ndarray) -> LabelledRows:
        """Return some of the rows."""
        return replace(
            self, inputs=self.inputs[rows], codes=self.codes[rows], weights=self.weights[rows]
        )

    def thinned(self, size: int) -> LabelledRows:
        """Return about `size` rows at most, with some of every class."""
        order = np.argsort(self.codes, kind="stable")
        firsts = np.unique(self.codes, return_index=True)[1]
        return self.take(np.union1d(order[:: -(-len(order) // size)], firsts))

    def pairs(self, cost: float) -> Iterator[tuple[np.ndarray, Problem]]:
        """Yield the rows and the problem of each two classes; the later class is positive."""
        for pair in combinations(range(len(self.classes)), 2):
            rows = np.flatnonzero(np.isin(self.codes, pair))
            signs = np.where(self.codes[rows] == pair[1], 1.0, -1.0)
            yield rows, Problem(self.inputs[rows], signs, cost * self.weights[rows])
