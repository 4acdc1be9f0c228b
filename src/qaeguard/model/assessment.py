"""What a model says of some flows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

VERDICTS = ("benign", "attack", "novel")
BENIGN, ATTACK, NOVEL = range(3)
LOWEST_LOGIT = -700.0  # Under it, exp overflows.


def probability(logit: Any) -> Any:
    """Return the score of log-odds, in double precision so that high scores stay in order."""
    return 1 / (1 + np.exp(-np.maximum(logit, LOWEST_LOGIT, dtype=np.float64)))


@dataclass(frozen=True, eq=False)
class Assessment:
    """One entry a flow.

    Attributes:
        logit: the log-odds of the score.
        verdict: an index into `VERDICTS`.
        decision: the classifier's decision value, unless the model is benign-only.
        novelty: the trash probability, if it was measured.
        family: each alarm's likely family, if the model knows families and they were asked for.
        error: the standard error of a sampled decision value.
        score_error: half of the span that one such error either way gives the score.
    """

    logit: np.ndarray
    verdict: np.ndarray
    decision: np.ndarray | None = None
    novelty: np.ndarray | None = None
    family: pl.Series | None = None
    error: np.ndarray | None = None
    score_error: np.ndarray | None = None

    @property
    def score(self) -> np.ndarray:
        """From 0 to 1; higher is more suspect."""
        return probability(self.logit)

    @property
    def detected(self) -> np.ndarray:
        """The verdict `attack` or, for a benign-only model, `novel`."""
        return self.verdict == (NOVEL if self.decision is None else ATTACK)

    def frame(self) -> pl.DataFrame:
        """Return `score` and `verdict` and, where they exist, `family` and `standard_error`."""
        verdicts = pl.Series(VERDICTS, dtype=pl.Enum(VERDICTS)).gather(self.verdict)
        columns = {"score": pl.Series(self.score), "verdict": verdicts}
        if self.family is not None:
            columns["family"] = self.family
        if self.score_error is not None:
            columns["standard_error"] = pl.Series(self.score_error)
        return pl.DataFrame(columns)
