"""A model's verdicts against the labels, summed so that parts of a stream merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.model.assessment import ATTACK, BENIGN, NOVEL, VERDICTS, Assessment
from qaeguard.report.metrics import MAX_SCORES, Confusion, Ranking

MAX_FAMILIES = 1000  # Families that come after so many others count as unnamed.
_MAX_WAITING = 256


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What every figure is computed from. Its size does not grow with the rows.

    Attributes:
        verdicts: (2, 3) benign rows and attacks, by `VERDICTS`.
        ranking: of the score.
        families: for each `family` of attacks, or null: its `rows`, those `detected`, those
            `alarmed` by either verdict, and those `named` as that family.
        classified: a classifier ran, so the verdict `attack` is what counts; else `novel` does.
        with_novelty: novelty was measured.
    """

    verdicts: np.ndarray
    ranking: Ranking
    families: pl.DataFrame
    classified: bool
    with_novelty: bool

    @classmethod
    def of(cls, labels: np.ndarray, families: pl.Series | None, seen: Assessment) -> Evaluation:
        """Sum up flows, given their labels (rows,) and their true families."""
        unnamed = pl.lit(None, pl.String)
        attacks = (
            pl.DataFrame({"detected": seen.detected, "alarmed": seen.verdict != BENIGN})
            .with_columns(
                family=unnamed if families is None else families,
                guess=unnamed if seen.family is None else seen.family,
            )
            .filter(labels == 1)
            .group_by("family", "guess", maintain_order=True)
            .agg(pl.col("detected", "alarmed").sum().cast(pl.Int64), rows=pl.len().cast(pl.Int64))
        )
        guess = pl.col("guess").cast(pl.String).str.to_lowercase()
        right = guess == pl.col("family").str.to_lowercase()
        cells = len(VERDICTS) * labels + seen.verdict
        return cls(
            np.bincount(cells, minlength=2 * len(VERDICTS)).reshape(2, -1),
            Ranking.of(labels, seen.score),
            _by_family(attacks.with_columns(named=pl.col("rows") * right).drop("guess")),
            seen.decision is not None,
            seen.novelty is not None,
        )

    @classmethod
    def merge(cls, parts: Iterable[Evaluation]) -> Evaluation:
        """Join one or more parts, holding only a few at a time."""
        waiting, scores = [], 0
        for part in parts:
            waiting.append(part)
            scores += len(part.ranking.scores)
            if scores > MAX_SCORES // 2 or len(waiting) > _MAX_WAITING:
                waiting, scores = [cls._join(waiting)], 0
        return cls._join(waiting)

    @classmethod
    def _join(cls, parts: Sequence[Evaluation]) -> Evaluation:
        families = _by_family(pl.concat([part.families for part in parts]))
        kept = pl.when(pl.int_range(pl.len()) < MAX_FAMILIES).then("family")
        return cls(
            np.sum([part.verdicts for part in parts], axis=0),
            Ranking.merge([part.ranking for part in parts]),
            _by_family(families.with_columns(family=kept)),
            parts[0].classified,
            parts[0].with_novelty,
        )

    def counting(self, *verdicts: int) -> Confusion:
        """Return the outcome if these verdicts are the alarms."""
        benign, attacks = self.verdicts.sum(axis=1).tolist()
        fp, tp = self.verdicts[:, verdicts].sum(axis=1).tolist()
        return Confusion(benign - fp, fp, attacks - tp, tp)

    @property
    def confusion(self) -> Confusion:
        """The outcome that accuracy counts."""
        return self.counting(ATTACK if self.classified else NOVEL)


def _by_family(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("family", maintain_order=True).sum()
