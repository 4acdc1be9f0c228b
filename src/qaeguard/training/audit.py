"""Finds what is suspect about the training rows: conflicting labels and label leakage."""

import numpy as np

from qaeguard.features.discretiser import Discretiser
from qaeguard.model.audit import Audit
from qaeguard.training.examples import Examples

_LEAKAGE = 0.99  # The balanced accuracy from which one column is said to give the label away.
_AUDIT_ROWS = 40_000


def leakage_scores(examples: Examples, bins: np.ndarray, width: int) -> np.ndarray:
    """Return each column's balanced accuracy alone: learnt on half the rows, tried on the rest."""
    halves = []
    for weights in (examples.benign, examples.attack):
        rows = np.flatnonzero(weights)
        rows = rows[:: 1 + 2 * len(rows) // _AUDIT_ROWS]
        halves.append([rows[0::2], rows[1::2]])
    scores = []
    for column in bins:
        (benign, benign_test), (attack, attack_test) = (
            [np.bincount(column[rows], minlength=width) / max(len(rows), 1) for rows in pair]
            for pair in halves
        )
        # A bin that the first half lacks takes the verdict of the last one that it has.
        seen = np.maximum.accumulate(np.where(benign + attack > 0, np.arange(width), 0))
        alarm = (attack > benign)[seen]
        scores.append((benign_test[~alarm].sum() + attack_test[alarm].sum()) / 2)
    return np.array(scores)


def audit_of(examples: Examples, discretiser: Discretiser, leakage: np.ndarray) -> Audit:
    """Count the rows; `leakage` (columns,) comes from `leakage_scores`."""
    named = zip(discretiser.kinds, leakage.tolist(), strict=True)
    return Audit(
        benign=round(examples.benign.sum()),
        attacks=round(examples.attack.sum()),
        distinct=examples.frame.height,
        conflicting=int(np.count_nonzero((examples.benign > 0) & (examples.attack > 0))),
        families=tuple(examples.families["family"].unique().sort()),
        leaks={name: score for name, score in named if score >= _LEAKAGE},
    )
