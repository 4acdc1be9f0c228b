"""Thresholds from held-out benign flows, and the one score that joins classifier and novelty."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any

import numpy as np

from qaeguard.model.assessment import ATTACK, NOVEL
from qaeguard.model.encoding import Rows
from qaeguard.model.grid import Grid
from qaeguard.model.novelty import RIDGE, Novelty

MIN_BENIGN = 10
_HELD_OUT = 0.25
_MAX_HIDDEN = 0.012  # The most of a log that trimming may take for attacks.
_EXCESS = 0.004  # How many more rows than the budget may pass the fence in a clean log.
_CHANCE = 8  # And how many more may do so by chance, which matters in a small log.
_MARGIN_WEIGHT, _NOVELTY_WEIGHT = 3.0, 2.0
# A quantile is the very score of some flow, maybe a common one, which another machine's rounding
# must not lift over the threshold.
_ROUNDING = 1e-4
_SLIVER = 0.01
_TINY = 1e-9
# NumPy's names for Python's own functions, which are many times faster on one number.
_FLOATS = SimpleNamespace(log=math.log, exp=math.exp, maximum=max, minimum=min, uint8=int)


def _quantile(scores: np.ndarray, weights: np.ndarray, levels: Any) -> Any:
    order = np.argsort(scores)
    total = weights[order].cumsum()
    places = total.searchsorted(np.multiply(levels, total[-1])).clip(max=len(scores) - 1)
    return scores[order][places].astype(np.float64)


def _fence(scores: np.ndarray, rate: float) -> float:
    """Return where a log-normal tail through the median and the 95% point leaves `rate`."""
    middle, high = np.quantile(scores, [0.5, 0.95]).clip(_TINY)
    return float(middle * max(high / middle, 2.5) ** (0.65 * NormalDist().inv_cdf(1 - rate)))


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


def unsuspected(grid: Grid, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Tell which rows (rows,) of a mostly benign log are not taken for hidden attacks.

    Attacks in the fit hide each other, so two fits leave out the strangest 5%; all rows within
    the fence of the result are then taken back.
    """
    keep = np.ones(len(counts), bool)
    for _ in range(2):
        blunt = Novelty.fit(grid, cells[:, keep], counts[keep], ridge=10 * RIDGE)
        scores = blunt(Rows.of(cells))
        keep = scores <= _quantile(scores, counts, 0.95)
    scores = Novelty.fit(grid, cells[:, keep], counts[keep])(Rows.of(cells))
    return scores <= _fence(scores, 0.005)


def _novelty_limit(
    scores: np.ndarray, weights: np.ndarray, rate: float, *, held_out: int, trim: bool
) -> float:
    """Return the plain quantile, unless the rows are too few or hide attacks past the fence."""
    fence, level = _fence(scores, rate), (1 - rate) * (1 + 1 / max(held_out, 1))
    if trim and weights[scores > fence].sum() > (rate + _EXCESS) * weights.sum() + _CHANCE:
        return max(fence, float(_quantile(scores, weights, level - _MAX_HIDDEN)))
    return max(fence if level > 1 else _TINY, float(_quantile(scores, weights, level)))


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
    """

    false_alarms: float
    shared: bool = False
    held_out: int = 0
    attack: float = 0.0
    novel: float = 1.0
    spread: float = 1.0

    @classmethod
    def fit(
        cls,
        decisions: np.ndarray | None,
        novelty: np.ndarray | None,
        weights: np.ndarray,
        *,
        rate: float,
        held_out: int,
        trim: bool,
    ) -> "Thresholds":
        """Set the thresholds on held-out benign rows; with `decisions`, the classifier's too.

        The classifier keeps its own boundary if that fits in half the budget, and novelty gets
        the rest. With `trim`, the rows may hide about 1% of attacks.
        """
        attack, left, total = 0.0, rate, weights.sum()
        if decisions is not None:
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
            return cls(rate, decisions is not None, held_out, attack)
        typical, high = _quantile(novelty, weights, [0.5, 0.99]).clip(_TINY).tolist()
        novel = _novelty_limit(novelty, weights, left, held_out=held_out, trim=trim)
        novel *= 1 + _ROUNDING
        spread = float(np.log(max(min(high, novel) / typical, 2.0)))
        return cls(rate, decisions is not None, held_out, attack, novel, spread)

    @property
    def needed(self) -> int:
        """The held-out flows that support the budget: three of them then pass the threshold."""
        return round(3 / self.false_alarms)

    @property
    def supported(self) -> bool:
        """Whether there were that many."""
        return self.held_out >= self.needed

    def judge(self, decision: Any, novelty: Any) -> tuple[Any, Any]:
        """Return the score's log-odds and the verdict, from either or both parts.

        The parts are arrays, or floats for one flow. Exactly the alarms have positive log-odds.
        """
        ops: Any = _FLOATS
        if not isinstance(novelty if decision is None else decision, float):
            ops = np
            decision, novelty = (p if p is None else p.astype(float) for p in (decision, novelty))
        if novelty is None:
            return decision - self.attack, (decision > self.attack) * ops.uint8(ATTACK)
        novel = novelty > self.novel
        excess = ops.log(abs(novelty) / self.novel + _TINY) * (_NOVELTY_WEIGHT / self.spread)
        if decision is None:
            return excess, novel * ops.uint8(NOVEL)
        # Softplus, since a confident "benign" means little far from the training data.
        margin, attack = _MARGIN_WEIGHT * (decision - self.attack), decision > self.attack
        joined = ops.maximum(margin, 0) + ops.log(1 + ops.exp(-abs(margin))) + excess
        # A value on the wrong side of zero for its verdict moves just across, and keeps its order.
        side = 2.0 * (attack | novel) - 1
        joined *= side
        logit = side * ops.maximum(joined, _SLIVER / (1 - ops.minimum(joined, 0)))
        return logit, attack * ops.uint8(ATTACK) + (novel > attack) * ops.uint8(NOVEL)
