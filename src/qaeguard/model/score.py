"""The one score that joins a model's measurements, and the verdict that goes with it."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.assessment import ATTACK, NOVEL
from qaeguard.model.thresholds import Thresholds

TINY = 1e-9  # Keeps a logarithm finite.
_NEAR_ZERO = 0.01
# NumPy's names for Python's own functions, which are many times faster on one number.
_FLOATS = SimpleNamespace(log=math.log, maximum=max, minimum=min, uint8=int)


@dataclass(frozen=True)
class Score:
    """The formula and the weights of the score. They are in the model's file, and never change.

    Attributes:
        formula: how the classifier's decision value counts beside novelty: "piecewise" linearly,
            or through a "softsign".
        novelty_weight: of the logarithm of novelty over its threshold, in units of its spread.
        margin_weight: of the normalised margin, which runs from 0 at the benign flows' 90th
            percentile of the decision value to 1 at its threshold.
        similarity_weight: of the similarity to known attacks.
        novelty_leak: the share of its slope that novelty keeps under its benign 90th percentile.
        margin_leak: the same for the margin.
    """

    formula: str = "piecewise"
    novelty_weight: float = 4.0
    margin_weight: float = 3.0
    similarity_weight: float = 2.0
    novelty_leak: float = 0.1
    margin_leak: float = 0.1

    def __post_init__(self) -> None:
        if self.formula not in ("piecewise", "softsign"):
            raise InputError(f"the score has no formula {self.formula!r}")

    def judge(
        self, thresholds: Thresholds, decision: Any, novelty: Any, attack_trash: Any = None
    ) -> tuple[Any, Any]:
        """Return the score's log-odds and the verdict, from the measurements that a model has.

        They are arrays, or floats for one flow. Exactly the alarms have positive log-odds.
        """
        ops: Any = _FLOATS
        if not isinstance(novelty if decision is None else decision, float):
            ops = np
            parts = (p if p is None else p.astype(float) for p in (decision, novelty, attack_trash))
            decision, novelty, attack_trash = parts
        if novelty is None:
            return decision - thresholds.attack, (decision > thresholds.attack) * ops.uint8(ATTACK)
        novel = novelty > thresholds.novel
        excess = self._excess(ops, thresholds, novelty)
        if decision is None:
            return excess, novel * ops.uint8(NOVEL)
        attack = decision > thresholds.attack
        if self.formula == "softsign":
            margin = decision - thresholds.attack + 0.5
            joined = excess + self.margin_weight * margin / (1 + abs(margin))
        else:
            joined = self._piecewise(ops, thresholds, decision, excess, attack_trash)
        # A value on the wrong side of zero for its verdict moves just across, and keeps its order.
        side = 2.0 * (attack | novel) - 1
        joined *= side
        logit = side * ops.maximum(joined, _NEAR_ZERO / (1 - ops.minimum(joined, 0)))
        return logit, attack * ops.uint8(ATTACK) + (novel > attack) * ops.uint8(NOVEL)

    def _excess(self, ops: Any, thresholds: Thresholds, novelty: Any) -> Any:
        scale = self.novelty_weight / thresholds.spread
        return ops.log(abs(novelty) / thresholds.novel + TINY) * scale

    def _piecewise(
        self, ops: Any, thresholds: Thresholds, decision: Any, excess: Any, attack_trash: Any
    ) -> Any:
        # The leaks keep a classifier that is far from its training data from hiding a novel flow,
        # and the novelty of ordinary flows from drowning the classifier.
        margin = (decision - thresholds.decision_p90) * (
            1 / (thresholds.attack - thresholds.decision_p90)
        )
        knee = self._excess(_FLOATS, thresholds, thresholds.novelty_p90)
        joined = ops.maximum(excess, knee + self.novelty_leak * (excess - knee))
        joined = joined + self.margin_weight * ops.maximum(margin, self.margin_leak * margin)
        if attack_trash is None:
            return joined
        # The classifier's false alarms are often novel too, but unlike known attacks.
        sure = ops.minimum(ops.maximum(margin - 1, 0), 1)
        return joined - self.similarity_weight * sure * ops.log(attack_trash)
