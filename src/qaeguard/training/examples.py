"""Training rows with their repeats merged into weights, and what is suspect about them."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser

COMMON = 3  # A value that fewer rows hold gets no weight of its own.
_LEAKAGE = 0.99  # The balanced accuracy from which one column is said to give the label away.
_AUDIT_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct rows, in an order that does not depend on the input's.

    Attributes:
        frame: the features.
        benign: (rows,) the weight of each row's benign copies.
        attack: (rows,) that of its attack copies.
        families: the commonest family of its attack copies, or null.
    """

    frame: pl.DataFrame
    benign: np.ndarray
    attack: np.ndarray
    families: pl.Series

    @classmethod
    def merge(
        cls,
        frame: pl.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray,
        families: pl.Series | None = None,
    ) -> Examples:
        """Merge equal rows; labels (rows,) are 1 for an attack."""
        if not (np.isfinite(weights).all() and (weights >= 0).all()):
            raise InputError("weights must be finite and not negative")
        attack, weight = pl.col("label") == 1, pl.col("weight")
        copies = (
            pl.DataFrame({"key": frame.hash_rows(), "label": labels, "weight": weights})
            .with_columns(
                family=pl.lit(None, pl.String) if families is None else families.cast(pl.String)
            )
            .with_row_index("row")
            .filter(weight > 0)
        )
        merged = copies.group_by("key").agg(
            pl.first("row"), attack=(weight * attack).sum(), benign=(weight * ~attack).sum()
        )
        votes = copies.filter(attack).group_by("key", "family").agg(weight.sum())
        winners = votes.sort("weight", "family", descending=True).unique("key", keep="first")
        merged = merged.join(winners, on="key", how="left").sort("key")
        benign, attacks = merged["benign"].to_numpy(), merged["attack"].to_numpy()
        return cls(frame[merged["row"]], benign, attacks, merged["family"])

    @property
    def weights(self) -> np.ndarray:
        """(rows,) the weight of all copies."""
        return self.benign + self.attack

    @property
    def votes(self) -> np.ndarray:
        """(rows,) the root of the copies, up to the few that make a row's values common."""
        return np.sqrt(self.weights).clip(1, COMMON).astype(np.intp)

    def sample(self, size: int, random: np.random.Generator) -> Examples:
        """Draw `size` of the copies, keeping the share of each class, and each class."""
        totals = [math.ceil(weights.sum()) for weights in (self.benign, self.attack)]
        if sum(totals) <= size:
            return self
        attacks = round(size * totals[1] / sum(totals))
        attacks = min(max(attacks, totals[1] > 0), size - (totals[0] > 0))
        counts = []
        for weights, total, quota in zip(
            (self.benign, self.attack), totals, (size - attacks, attacks), strict=True
        ):
            copies = random.choice(total, quota, replace=False)
            rows = weights.cumsum().searchsorted(copies, side="right")
            counts.append(np.bincount(rows, minlength=len(weights)).astype(np.float64))
        rows = np.flatnonzero(counts[0] + counts[1])
        return Examples(self.frame[rows], counts[0][rows], counts[1][rows], self.families[rows])


def signed_rows(benign: np.ndarray, attack: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return an SVM's rows, signs and weights; a row with both labels comes twice."""
    both = np.stack([benign, attack], axis=1)
    rows, is_attack = np.nonzero(both)
    return rows, 2.0 * is_attack - 1, both[rows, is_attack]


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


@dataclass(frozen=True)
class Audit:
    """The training data in figures.

    Attributes:
        benign: the benign rows, with their repeats.
        attacks: the attack rows, with theirs.
        distinct: the rows that differ in their features.
        conflicting: the distinct rows that come with both labels.
        families: the attack families that the labels name.
        leaks: the columns that give the label away alone, with their balanced accuracy.
        unused: the columns that got no amplitude in the classifier.
        trimmed: the rows taken for hidden attacks and kept out of novelty's fit and threshold.
    """

    benign: int
    attacks: int
    distinct: int
    conflicting: int
    families: tuple[str, ...] = ()
    leaks: dict[str, float] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    trimmed: int = 0

    @classmethod
    def of(cls, examples: Examples, discretiser: Discretiser, scores: np.ndarray) -> Audit:
        """Count the rows; `scores` are those of `leakage_scores`."""
        named = zip(discretiser.kinds, scores.tolist(), strict=True)
        return cls(
            round(examples.benign.sum()),
            round(examples.attack.sum()),
            examples.frame.height,
            int(np.count_nonzero((examples.benign > 0) & (examples.attack > 0))),
            tuple(examples.families.drop_nulls().unique().sort()),
            {name: score for name, score in named if score >= _LEAKAGE},
        )
