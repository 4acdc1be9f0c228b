"""Training rows, with their repeats merged into weights."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.training.sampling import class_quotas, merge_repeats

COMMON = 3  # A value that fewer rows hold gets no weight of its own.


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct rows, in an order that does not depend on the input's.

    Attributes:
        frame: the features.
        benign: (rows,) the weight of each row's benign copies.
        attack: (rows,) that of its attack copies.
        families: the `weight` of the attack copies of each `row` that are of each `family`.
        discounts: (rows,) how much of its weight a row has in the fit of what is usual.
    """

    frame: pl.DataFrame
    benign: np.ndarray
    attack: np.ndarray
    families: pl.DataFrame
    discounts: np.ndarray

    @classmethod
    def merge(
        cls,
        frame: pl.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray,
        families: pl.Series | None = None,
        discounts: np.ndarray | None = None,
    ) -> Examples:
        """Merge equal rows; labels (rows,) are 1 for an attack."""
        if not (np.isfinite(weights).all() and (weights >= 0).all()):
            raise InputError("weights must be finite and not negative")
        # Bins tell no more than single precision does, so either width gives the same model.
        keys = frame.cast({pl.Float64: pl.Float32}).hash_rows()
        marks = pl.DataFrame({"key": keys, "attack": labels == 1, "weight": weights})
        if families is not None:
            marks = marks.with_columns(family=families.cast(pl.String))
        copies = merge_repeats(marks).filter(pl.col("weight") > 0).sort("key")
        first = copies["key"].is_first_distinct()
        rows = first.cum_sum().to_numpy().astype(np.intp) - 1
        is_attack, weights = copies["attack"].to_numpy(), copies["weight"].to_numpy()
        family = pl.lit(None, pl.String) if families is None else pl.col("family")
        named = copies.select(row=rows, family=family, weight="weight").filter(is_attack)
        mean_discounts = np.ones(int(first.sum()))
        if discounts is not None:  # Equal rows may come from conversations with other discounts.
            mean = (pl.col("weight") * pl.col("discount")).sum() / pl.col("weight").sum()
            counted = marks.with_columns(discount=discounts).filter(pl.col("weight") > 0)
            mean_discounts = counted.group_by("key").agg(mean).sort("key")["weight"].to_numpy()
        return cls(
            frame[copies["row"].filter(first)],
            np.bincount(rows, weights * ~is_attack),
            np.bincount(rows, weights * is_attack),
            named.drop_nulls().sort("family", "row"),
            mean_discounts,
        )

    @property
    def weights(self) -> np.ndarray:
        """(rows,) the weight of all copies."""
        return self.benign + self.attack

    @property
    def votes(self) -> np.ndarray:
        """(rows,) the root of the copies, up to the few that make a row's values common."""
        return np.sqrt(self.weights).clip(1, COMMON).astype(np.intp)

    def sample(self, size: int, random: np.random.Generator) -> Examples:
        """Draw a stratified sample of `size` of the copies."""
        totals = math.ceil(self.benign.sum()), math.ceil(self.attack.sum())
        if sum(totals) <= size:
            return self
        counts = []
        classes = self.benign, self.attack
        for weights, total, quota in zip(classes, totals, class_quotas(*totals, size), strict=True):
            copies = random.choice(total, quota, replace=False)
            rows = weights.cumsum().searchsorted(copies, side="right")
            counts.append(np.bincount(rows, minlength=len(weights)).astype(np.float64))
        benign, attack = counts
        kept, named = np.flatnonzero(benign + attack), self.families["row"].to_numpy()
        families = self.families.with_columns(
            row=kept.searchsorted(named),
            weight=pl.col("weight") * (attack[named] / self.attack[named]),
        )
        families = families.filter(pl.col("weight") > 0)
        return Examples(
            self.frame[kept], benign[kept], attack[kept], families, self.discounts[kept]
        )


def signed_rows(benign: np.ndarray, attack: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return an SVM's rows, signs and weights; a row with both labels comes twice."""
    both = np.stack([benign, attack], axis=1)
    rows, is_attack = np.nonzero(both)
    return rows, 2.0 * is_attack - 1, both[rows, is_attack]
