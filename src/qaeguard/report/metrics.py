"""Figures of merit from counts that add, so that a stream of any length fits in bounded memory.

Labels are 1 for an attack and 0 for a benign flow. What is undefined is None.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Interval = tuple[float, float]

_Z = 1.959963984540054  # Intervals are 95%, two-sided.
MAX_SCORES = 2**20  # The distinct scores that a ranking holds exactly.


def ratio(part: float, whole: float) -> float | None:
    """Return part / whole, unless there is no whole."""
    return float(part / whole) if whole else None


def wilson(hits: int, trials: int) -> Interval | None:
    """Return Wilson's 95% interval for the share of independent trials that hit."""
    if not trials:
        return None
    middle = hits + _Z**2 / 2
    half = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    low, high = ((middle + sign * half) / (trials + _Z**2) for sign in (-1, 1))
    return low if hits else 0.0, high if hits < trials else 1.0


@dataclass(frozen=True)
class Confusion:
    """True and false negatives and positives, where an attack is positive."""

    tn: int
    fp: int
    fn: int
    tp: int

    @classmethod
    def of(cls, labels: np.ndarray, alarms: np.ndarray) -> Confusion:
        """Count labels (rows,) against alarms (rows,)."""
        cells = 2 * (np.asarray(labels) == 1) + (np.asarray(alarms) == 1)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def benign(self) -> int:
        """The benign rows."""
        return self.tn + self.fp

    @property
    def attacks(self) -> int:
        """The attack rows."""
        return self.fn + self.tp

    @property
    def rows(self) -> int:
        """The rows of both classes."""
        return self.benign + self.attacks

    @property
    def accuracy(self) -> float | None:
        """The share of rows that were called right."""
        return ratio(self.tn + self.tp, self.rows)

    @property
    def precision(self) -> float | None:
        """The share of alarms that were attacks."""
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float | None:
        """The share of attacks that raised an alarm."""
        return ratio(self.tp, self.attacks)

    @property
    def f1(self) -> float | None:
        """The harmonic mean of precision and recall."""
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of benign rows that raised an alarm."""
        return ratio(self.fp, self.benign)

    def weighted(self, metric: str) -> float | None:
        """Average "precision", "recall" or "f1" over both classes, by their rows.

        A class that was never predicted has precision 0 here, as in scikit-learn.
        """
        sides = self, Confusion(self.tp, self.fn, self.fp, self.tn)
        return ratio(sum(side.attacks * (getattr(side, metric) or 0) for side in sides), self.rows)

    def precision_at(self, attack_rate: float) -> float | None:
        """Return the precision in traffic of which this share is attacks."""
        if self.recall is None or self.false_alarm_rate is None:
            return None
        true = attack_rate * self.recall
        return ratio(true, true + (1 - attack_rate) * self.false_alarm_rate)

    def precision_interval_at(self, attack_rate: float) -> Interval | None:
        """Return that precision at the worse and the better ends of both rates' intervals."""
        recall, false = wilson(self.tp, self.attacks), wilson(self.fp, self.benign)
        if recall is None or false is None:
            return None
        low, high = (
            attack_rate * hit / (attack_rate * hit + (1 - attack_rate) * miss)
            for hit, miss in zip(recall, false[::-1], strict=True)
        )
        return low, high


@dataclass(frozen=True, eq=False)
class Ranking:
    """How a score orders the two classes. Rows with one score are never told apart.

    Attributes:
        scores: (n,) distinct and rising.
        counts: (2, n) the benign rows and the attacks at each.
    """

    scores: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, scores: np.ndarray) -> Ranking:
        """Rank rows exactly; a higher score is more suspect."""
        scores = np.asarray(scores, np.float64)
        distinct, rows = np.unique(scores, return_counts=True)
        theirs, attacks = np.unique(scores[np.asarray(labels) == 1], return_counts=True)
        counts = np.zeros((2, len(distinct)), np.int64)
        counts[1, distinct.searchsorted(theirs)] = attacks
        counts[0] = rows - counts[1]
        return cls(distinct, counts)

    @classmethod
    def merge(cls, parts: Sequence[Ranking]) -> Ranking:
        """Join one or more rankings: exactly, up to `MAX_SCORES` distinct scores."""
        scores = np.concatenate([part.scores for part in parts])
        order = np.argsort(scores, kind="stable")
        scores, counts = scores[order], np.hstack([part.counts for part in parts])[:, order]
        starts = np.flatnonzero(np.diff(scores, prepend=-np.inf))
        merged = cls(scores[starts], np.add.reduceat(counts, starts, axis=1))
        return merged._thinned() if len(starts) > MAX_SCORES else merged

    def _thinned(self) -> Ranking:
        """Move runs of neighbours to their mean score, which leaves at most `MAX_SCORES`.

        A run holds a few millionths of each class at most, so a much-repeated score stays put. Only
        pairs within one run change order, as often up as down, and the AUC barely moves.
        """
        mass = (self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)).sum(axis=0)
        steps = np.diff(np.floor(mass.cumsum() * (MAX_SCORES / 4 - 1)), prepend=-1) > 0
        starts = np.flatnonzero(steps | np.r_[True, steps[:-1]])
        first = self.scores[starts]
        offsets = self.scores - first.repeat(np.diff(starts, append=len(mass)))
        means = first + np.add.reduceat(offsets * mass, starts) / np.add.reduceat(mass, starts)
        return Ranking(means, np.add.reduceat(self.counts, starts, axis=1))

    @property
    def has_both(self) -> bool:
        """Whether both classes are there, without which no curve exists."""
        return bool(self.counts.any(axis=1).all())

    def _alarms(self) -> np.ndarray:
        """(2, n + 1) false and true alarms, as the threshold falls from above every score."""
        return np.pad(self.counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))

    def _placements(self) -> tuple[np.ndarray, np.ndarray]:
        """(2, n) each class's share at a score, and the share of the other that it beats there."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        below = (self.counts.cumsum(axis=1) - self.counts / 2) / self.counts.sum(axis=1)[:, None]
        return shares, np.stack([1 - below[1], below[0]])

    @property
    def auc(self) -> float | None:
        """The chance that an attack outscores a benign row; a tie counts half."""
        if not self.has_both:
            return None
        shares, beaten = self._placements()
        return min(float((shares[1] * beaten[1]).sum()), 1.0)

    @property
    def auc_interval(self) -> Interval | None:
        """DeLong's 95% interval on the logit scale. Perfect separation or all ties give none."""
        auc, sizes = self.auc, self.counts.sum(axis=1)
        if auc is None or sizes.min() < 2 or not 0 < auc < 1:
            return None
        shares, beaten = self._placements()
        error = math.sqrt(((shares * (beaten - auc) ** 2).sum(axis=1) / (sizes - 1)).sum())
        if error < 1e-14:
            return None
        odds, factor = auc / (1 - auc), math.exp(_Z * error / (auc * (1 - auc)))
        return odds / (odds + factor), odds * factor / (1 + odds * factor)

    def at(self, false_alarm_rate: float) -> Confusion:
        """Return the outcome of the lowest threshold that keeps within a false-alarm rate."""
        alarms = self._alarms()
        benign, attacks = alarms[:, -1].tolist()
        allowed = math.floor(false_alarm_rate * benign + 1e-9)
        fp, tp = alarms[:, alarms[0].searchsorted(allowed, side="right") - 1].tolist()
        return Confusion(benign - fp, fp, attacks - tp, tp)

    def recall_at(self, false_alarm_rate: float) -> float | None:
        """Return the best recall that a real threshold reaches within a false-alarm rate."""
        return self.at(false_alarm_rate).recall if self.has_both else None

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """Return false-alarm rates and recalls (n + 1,), from (0, 0). Needs both classes."""
        false, true = self._alarms()
        return false / false[-1], true / true[-1]

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Return precisions and rising recalls (n,). Needs both classes."""
        false, true = self._alarms()[:, 1:]
        return true / (true + false), true / true[-1]

    @property
    def average_precision(self) -> float | None:
        """The area under the precision-recall curve, taken in steps."""
        if not self.has_both:
            return None
        precision, recall = self.precision_recall()
        return min(float((np.diff(recall, prepend=0) * precision).sum()), 1.0)
