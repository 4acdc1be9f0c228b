"""Thresholds from held-out benign flows, and the one score that joins classifier and novelty."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from qaeguard.features.discretiser import Discretiser
from qaeguard.model.assessment import ATTACK, NOVEL
from qaeguard.model.novelty import RIDGE, Novelty

MIN_BENIGN = 10
_HELD_OUT = 0.25
_MAX_HIDDEN = 0.012  # The most of a log that the classifier may take for hidden attacks.
_FEWEST, _MOST = 0.006, 0.015  # The shares of a log that a group of hidden attacks may hold.
# Ridges, each with the gap that parts such a group, in units of the rest's reach above its median.
# A larger ridge finds attacks that are odd in many columns, and a smaller one those odd in a few.
_GAPS = ((10 * RIDGE, 0.18), (RIDGE, 0.9))
_NOVELTY_WEIGHT, _DOUBT_WEIGHT, _LIKENESS_WEIGHT = 4.0, 3.0, 2.0
# Among this share of benign flows, a part's order says little of attacks, and counts only so much.
_CALM, _CALM_WEIGHT = 0.9, 0.1
# A quantile is the very score of some flow, maybe a common one, which another machine's rounding
# must not lift over the threshold.
_ROUNDING = 1e-4
_SLIVER = 0.01
_TINY = 1e-9
# NumPy's names for Python's own functions, which are many times faster on one number.
_FLOATS = SimpleNamespace(log=math.log, maximum=max, minimum=min, uint8=int)


def _quantile(scores: np.ndarray, weights: np.ndarray, levels: Any) -> Any:
    order = np.argsort(scores)
    total = weights[order].cumsum()
    places = total.searchsorted(np.multiply(levels, total[-1])).clip(max=len(scores) - 1)
    return scores[order][places].astype(np.float64)


def hold_out(counts: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split distinct benign rows: which ones fit, and the weight that each has in calibration.

    A much-repeated row will come again, so it both fits and counts at its own weight; the held-out
    quarter of the others stands for all of them.
    """
    common = counts >= max(5, 0.0005 * counts.sum())
    rare = random.permutation(np.flatnonzero(~common))
    held = np.zeros(len(counts), bool)
    held[rare[: round(_HELD_OUT * len(rare))]] = True
    return ~held, counts * (common + held / _HELD_OUT if held.any() else 1)


def unsuspected(discretiser: Discretiser, bins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Tell which rows (rows,) of a mostly benign log are not taken for hidden attacks.

    Nothing tells hidden attacks from a rare benign habit but their share, so a group is suspected
    only if it holds about 1% of the log and a gap parts it from the rest. It is scored by a fit
    without the strangest 2%, because attacks in the fit hide each other.
    """
    fewest = _FEWEST + 0.2 / math.sqrt(counts.sum())  # Two standard errors of a 1% share.
    for ridge, gap in _GAPS if fewest < _MOST else ():
        scores = Novelty.of_autoencoder(discretiser, bins, counts, ridge)(bins)
        core = scores <= _quantile(scores, counts, 0.98)
        scores = Novelty.of_autoencoder(discretiser, bins[:, core], counts[core], ridge)(bins)
        middle, below, above = _quantile(scores, counts, [0.5, 1 - _MOST, 1 - fewest])
        if above - below > gap * (below - middle):
            return scores <= (below + above) / 2
    return np.ones(len(counts), bool)


@dataclass(frozen=True)
class Thresholds:
    """Where alarms start.

    Attributes:
        false_alarms: the budget, as a share of benign flows.
        shared: the budget covers both kinds of alarm; otherwise only `novel`.
        held_out: the benign flows that the thresholds were set on.
        attack: the decision value above which the verdict is `attack`.
        novel: the novelty above which a flow that passes the classifier is `novel`.
        spread: the logarithm of those flows' 99% point of novelty over its median.
        calm: the decision value under which the classifier hardly moves the score. Models of
            format 1 have none.
        calm_novelty: the same for novelty beside a classifier, from format 3.
    """

    false_alarms: float
    shared: bool = False
    held_out: int = 0
    attack: float = 0.0
    novel: float = 1.0
    spread: float = 1.0
    calm: float | None = None
    calm_novelty: float | None = None

    @classmethod
    def fit(
        cls,
        decisions: np.ndarray | None,
        novelty: np.ndarray | None,
        weights: np.ndarray,
        *,
        rate: float,
        shared: bool,
        held_out: int,
        trim: bool,
    ) -> Thresholds:
        """Set the thresholds on held-out benign rows; if `shared`, the classifier's too.

        The classifier keeps its own boundary if that fits in half the budget, and novelty gets
        the rest. With `trim`, about 1% of the rows may be attacks that the classifier is sure of.
        """
        attack, left, total = 0.0, rate, weights.sum()
        shared &= decisions is not None
        calm = 0.0 if decisions is None else float(_quantile(decisions, weights, _CALM))
        if shared and decisions is not None:
            share = rate if novelty is None else rate / 2
            confident = trim & (decisions > 1)
            if weights[confident].sum() > (share + _MAX_HIDDEN) * total:
                confident[:] = False
            counted = weights * ~confident
            attack = max(0.0, float(_quantile(decisions, counted, 1 - share)) + _ROUNDING)
            left = rate - counted[decisions > attack].sum() / counted.sum()
            passed = decisions <= attack
            novelty, weights = None if novelty is None else novelty[passed], weights[passed]
        if novelty is None:
            return cls(rate, shared, held_out, attack)
        typical, usual, high = _quantile(novelty, weights, [0.5, _CALM, 0.99]).clip(_TINY).tolist()
        level = (1 - left) * (1 + 1 / max(held_out, 1))  # With too few rows, the highest of them.
        novel = max(float(_quantile(novelty, weights, level)), _TINY) * (1 + _ROUNDING)
        spread = float(np.log(max(min(high, novel) / typical, 2.0)))
        calms = min(calm, attack - 0.5), min(usual, novel)
        return cls(rate, shared, held_out, attack, novel, spread, *calms)

    @property
    def needed(self) -> int:
        """The held-out flows that support the budget: three of them then pass the threshold."""
        return round(3 / self.false_alarms)

    @property
    def supported(self) -> bool:
        """Whether there were that many."""
        return self.held_out >= self.needed

    def judge(self, decision: Any, novelty: Any, attack_trash: Any = None) -> tuple[Any, Any]:
        """Return the score's log-odds and the verdict, from the parts that a model has.

        The parts are arrays, or floats for one flow. Exactly the alarms have positive log-odds.
        """
        ops: Any = _FLOATS
        if not isinstance(novelty if decision is None else decision, float):
            ops = np
            parts = (p if p is None else p.astype(float) for p in (decision, novelty, attack_trash))
            decision, novelty, attack_trash = parts
        if novelty is None:
            return decision - self.attack, (decision > self.attack) * ops.uint8(ATTACK)
        novel = novelty > self.novel
        excess = ops.log(abs(novelty) / self.novel + _TINY) * (_NOVELTY_WEIGHT / self.spread)
        if decision is None:
            return excess, novel * ops.uint8(NOVEL)
        attack = decision > self.attack
        joined = self._joined(ops, decision, excess, attack_trash)
        # A value on the wrong side of zero for its verdict moves just across, and keeps its order.
        side = 2.0 * (attack | novel) - 1
        joined *= side
        logit = side * ops.maximum(joined, _SLIVER / (1 - ops.minimum(joined, 0)))
        return logit, attack * ops.uint8(ATTACK) + (novel > attack) * ops.uint8(NOVEL)

    def _joined(self, ops: Any, decision: Any, excess: Any, attack_trash: Any) -> Any:
        """Add the classifier's say to novelty's, by the formula of the model's format."""
        if self.calm is None:
            margin = decision - self.attack + 0.5
            return excess + 4 * margin / (1 + abs(margin))
        doubt = (decision - self.calm) * (1 / (self.attack - self.calm))
        if self.calm_novelty is None:
            joined = excess + 2 * ops.maximum(doubt, 0)
        else:  # Far from its training data, the classifier's "benign" must not hide a flow.
            knee = math.log(self.calm_novelty / self.novel) * (_NOVELTY_WEIGHT / self.spread)
            joined = ops.maximum(excess, knee + _CALM_WEIGHT * (excess - knee))
            joined = joined + _DOUBT_WEIGHT * ops.maximum(doubt, _CALM_WEIGHT * doubt)
        if attack_trash is None:
            return joined
        sure = ops.minimum(ops.maximum(doubt - 1, 0), 1)
        # False alarms are novel too, but unlike known attacks.
        return joined - _LIKENESS_WEIGHT * sure * ops.log(attack_trash)
