"""The outcomes of a study, and their means over seeds with intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import stats

from qaeguard.model.history import Curve
from qaeguard.report.metrics import Confusion
from qaeguard.study.experiment import Outcome
from qaeguard.study.methods import CHOSEN
from qaeguard.study.tasks import Task


class Estimate(NamedTuple):
    """A value with its 95% interval, which is unbounded where one run cannot give any."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, *, chosen_from: int = 1) -> Estimate:
        """Return the mean and Student's interval, widened by Bonferroni if it was picked."""
        mean, half = float(np.mean(values)), math.inf
        if len(values) > 1:
            half = stats.t.isf(0.025 / chosen_from, len(values) - 1) * stats.sem(values)
        return cls(mean, mean - float(half), mean + float(half))

    @property
    def half(self) -> float:
        """Half the interval's width."""
        return (self.high - self.low) / 2


class Results:
    """Outcomes by data set and method. Arrays have one entry a seed; scores are in per cent."""

    def __init__(self, tasks: Sequence[Task], outcomes: Sequence[Outcome]) -> None:
        self.datasets = {task.dataset.source.name: task.dataset for task in tasks}
        self.labels = {task.key: task.method.label for task in tasks}
        self._runs: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        for task, outcome in sorted(zip(tasks, outcomes, strict=True), key=lambda t: t[0].seed):
            self._runs[task.dataset.source.name, task.key].append(outcome)
        for key, (label, members) in CHOSEN.items():
            self.labels[key] = label
            for name in self.datasets:
                seeds = zip(*(self._runs[name, member] for member in members), strict=True)
                self._runs[name, key] = [max(runs, key=itemgetter("validation")) for runs in seeds]

    def runs(self, name: str, key: str) -> list[Outcome]:
        """Return a method's outcomes on a data set."""
        return self._runs[name, key]

    def score(
        self,
        name: str,
        key: str,
        metric: str = "accuracy",
        part: str = "test",
        *,
        weighted: bool = False,
    ) -> np.ndarray:
        """Return a metric of the attack class, or weighted over both. No alarm is precision 0."""
        counts = [Confusion(*run[part]) for run in self.runs(name, key)]
        weighted = weighted and metric != "accuracy"
        values = [c.weighted(metric) if weighted else getattr(c, metric) for c in counts]
        return 100 * np.array([value or 0 for value in values])

    def values(self, name: str, key: str, field: str) -> np.ndarray:
        """Return a number from each run's outcome."""
        return np.array([run[field] for run in self.runs(name, key)])

    def errors(self, name: str, key: str, part: str = "test") -> np.ndarray:
        """Return the false alarms plus the missed attacks."""
        counts = (Confusion(*run[part]) for run in self.runs(name, key))
        return np.array([count.fp + count.fn for count in counts])

    def gain(self, name: str, key: str, over: str) -> np.ndarray:
        """Return the points of test accuracy by which one method leads another, on equal rows."""
        return self.score(name, key) - self.score(name, over)

    def history(self, name: str, key: str, field: str) -> np.ndarray:
        """Return a number from each run's `History`."""
        return np.array([run["history"][field] for run in self.runs(name, key)])

    def curves(
        self,
        name: str,
        key: str,
        phase: str,
        series: Callable[[Curve], Sequence[float] | np.ndarray],
    ) -> list[np.ndarray]:
        """Return a series of each run's "autoencoder" or "kernel" phase; lengths may differ."""
        return [np.array(series(Curve(**run["history"][phase]))) for run in self.runs(name, key)]

    def average(
        self,
        name: str,
        key: str,
        series: Callable[[Curve], Sequence[float] | np.ndarray],
        phase: str = "autoencoder",
    ) -> np.ndarray:
        """Return the mean of a series over each run's iterations of a phase."""
        return np.array([curve.mean() for curve in self.curves(name, key, phase, series)])


def relative_gradient(curve: Curve) -> np.ndarray:
    """Return the exact gradient's norm as a share of the run's largest, as Figure 3 draws it."""
    return np.array(curve.gradient_norm) / (max(curve.gradient_norm) or 1)
