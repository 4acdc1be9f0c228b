"""The one score that joins a model's measurements, and the verdict that goes with it."""

import math
from dataclasses import astuple, dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.assessment import ATTACK, NOVEL
from qaeguard.model.thresholds import Thresholds

FORMULAS = ("discounted", "piecewise", "softsign")
TINY = 1e-9  # Keeps a logarithm finite.
_NEAR_ZERO = 0.01
# NumPy's names for Python's own functions, which are many times faster on one number.
_FLOATS = SimpleNamespace(log=math.log, maximum=max, minimum=min, uint8=int)


@dataclass(frozen=True)
class Score:
    """The formula and the weights of the score. They are in the model's file, and never change.

    Attributes:
        formula: one of `FORMULAS`. New models have the first; the others are of formats 1 to 3.
        novelty_weight: of the logarithm of novelty over its threshold, in units of its spread.
        margin_weight: of the normalised margin, which runs from 0 at the benign flows' 90th
            percentile of the decision value to 1 at its threshold.
        similarity_weight: of the similarity to known attacks.
        novelty_leak: the share of its slope that novelty keeps under its benign 90th percentile.
        margin_leak: the same for the margin.
        ordinary_share: how much of its weight novelty has under its threshold.
    """

    formula: str = "discounted"
    novelty_weight: float = 4.0
    margin_weight: float = 3.0
    similarity_weight: float = 20.0
    novelty_leak: float = 0.1
    margin_leak: float = 0.1
    ordinary_share: float = 1.0

    def __post_init__(self) -> None:
        if self.formula not in FORMULAS:
            raise InputError(f"the score has no formula {self.formula!r}")
        if min(astuple(self)[1:]) < 0:
            raise InputError(f"the score has a negative weight: {self}")

    def judge(
        self, thresholds: Thresholds, decision: Any, novelty: Any, similarity: Any = None
    ) -> tuple[Any, Any]:
        """Return the score's log-odds and the verdict, from the measurements that a model has.

        They are arrays, or floats for one flow. Exactly the alarms have positive log-odds.
        """
        ops: Any = _FLOATS
        if not isinstance(novelty if decision is None else decision, float):
            ops = np
            parts = (p if p is None else p.astype(float) for p in (decision, novelty, similarity))
            decision, novelty, similarity = parts
        if novelty is None:
            return decision - thresholds.attack, (decision > thresholds.attack) * ops.uint8(ATTACK)
        novel = novelty > thresholds.novel
        excess = self._excess(ops, thresholds, novelty)
        if decision is None:
            return excess, novel * ops.uint8(NOVEL)
        flagged = attack = decision > thresholds.attack
        if self.formula == "softsign":
            margin = decision - thresholds.attack + 0.5
            joined = excess + self.margin_weight * margin / (1 + abs(margin))
        elif self.formula == "piecewise":
            joined, margin = self._sum(ops, thresholds, decision, excess)
            if similarity is not None:  # It is the trash probability of an autoencoder of attacks.
                sure = ops.minimum(ops.maximum(margin - 1, 0), 1)
                joined = joined - self.similarity_weight * sure * ops.log(similarity)
        else:
            if similarity is not None:
                # Far from every known attack the classifier's word is worth less, and if nothing
                # is left of it, the flow is `novel`.
                discounted = decision - self.similarity_weight * ops.maximum(1 - similarity, 0)
                attack = discounted > thresholds.attack
                decision = ops.maximum(discounted, ops.minimum(decision, thresholds.attack))
            joined, _ = self._sum(ops, thresholds, decision, excess)
        alarm = flagged | novel
        # A value on the wrong side of zero for its verdict moves just across, and keeps its order.
        side = 2.0 * alarm - 1
        joined *= side
        logit = side * ops.maximum(joined, _NEAR_ZERO / (1 - ops.minimum(joined, 0)))
        return logit, attack * ops.uint8(ATTACK) + (alarm > attack) * ops.uint8(NOVEL)

    def _excess(self, ops: Any, thresholds: Thresholds, novelty: Any) -> Any:
        scale = self.novelty_weight / thresholds.spread
        return ops.log(abs(novelty) / thresholds.novel + TINY) * scale

    def _sum(self, ops: Any, thresholds: Thresholds, decision: Any, excess: Any) -> tuple[Any, Any]:
        """Return the sum of novelty's term and the classifier's, and the normalised margin.

        The leaks keep a classifier that is far from its training data from hiding a novel flow,
        and the novelty of ordinary flows from drowning the classifier.
        """
        scale = 1 / (thresholds.attack - thresholds.decision_p90)
        margin = (decision - thresholds.decision_p90) * scale
        knee = self._excess(_FLOATS, thresholds, thresholds.novelty_p90)
        excess = ops.maximum(excess, knee + self.novelty_leak * (excess - knee))
        if self.ordinary_share != 1:
            excess = ops.maximum(excess, self.ordinary_share * excess)
        return excess + self.margin_weight * ops.maximum(margin, self.margin_leak * margin), margin
