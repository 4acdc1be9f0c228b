"""The study's tables, as values that both the page and the CSV files are made from."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qaeguard.report.page import Cell
from qaeguard.study import printed
from qaeguard.study.claims import Claim
from qaeguard.study.experiment import SCORING_SHOTS
from qaeguard.study.methods import (
    COST_SWEEP,
    NOISE_SWEEP,
    NOISY,
    READINGS,
    SHOTS,
    SHOTS_SWEEP,
    at_cost,
    at_noise,
    at_shots,
)
from qaeguard.study.results import Estimate, Results
from qaeguard.study.uncertainty import f1_is_too_high, smallest_test_set

REGIMES = {"ideal": "paper", "noisy": NOISY}
_METRICS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}


class Sheet(NamedTuple):
    """A table whose first `text_columns` are text; the rest hold numbers, `Estimate`s or None."""

    header: Sequence[str]
    rows: list[list[Any]]
    text_columns: int = 1
    form: str = ",.2f"

    def cells(self) -> list[list[Cell]]:
        """Return the rows for the page, where a text that repeats the row above is left blank."""
        rows = []
        for above, row in zip([[], *self.rows], self.rows, strict=False):
            same = 0
            while same < self.text_columns - 1 and row[: same + 1] == above[: same + 1]:
                same += 1
            rows.append([Cell("")] * same + [self._cell(value) for value in row[same:]])
        return rows

    def _cell(self, value: Any) -> Cell:
        if isinstance(value, Estimate):
            half = f"± {value.half:{self.form.lstrip('+')}}" if math.isfinite(value.half) else ""
            return Cell(self._cell(value.value).text, note=half)
        if isinstance(value, float):
            return Cell(format(value, self.form).replace("-", "−"))
        if isinstance(value, str):
            return Cell(value.replace("-", "\N{NON-BREAKING HYPHEN}"))
        return Cell("–" if value is None else f"{value:,}")

    def frame(self) -> pl.DataFrame:
        """Return the table with each interval's ends in columns of their own."""
        columns: dict[str, list[Any]] = {}
        for name, values in zip(self.header, zip(*self.rows, strict=True), strict=True):
            columns[name] = [v.value if isinstance(v, Estimate) else v for v in values]
            for end in ("low", "high") if any(isinstance(v, Estimate) for v in values) else ():
                ends = (getattr(value, end, math.inf) for value in values)
                columns[f"{name} {end}"] = [e if math.isfinite(e) else None for e in ends]
        return pl.DataFrame(columns, strict=False)


def claims(results: Results, judged: list[Claim]) -> Sheet:
    """The verdicts, with their margins."""
    rows = [[c.text, c.verdict, c.test, *map(c.margins.get, results.datasets)] for c in judged]
    return Sheet(["Claim", "Verdict", "Margin", *results.datasets], rows, 3, "+.2f")


def table_1(results: Results) -> Sheet:
    """The autoencoder's loss: its variability and bounds, and where it ended."""
    series = (lambda c: c.sigma, lambda c: c.bounds[0], lambda c: c.bounds[1])
    rows: list[list[Any]] = []
    for name in results.datasets:
        for regime, key in REGIMES.items():
            ours = [results.average(name, key, part) for part in series]
            ours += [results.history(name, key, end) for end in ("swap_loss", "best_swap_loss")]
            rows.append([name, regime, "printed", *printed.TABLE_1[name, regime], None, None])
            rows.append([name, regime, "ours", *map(Estimate.of, ours)])
    header = ["Mean σ", "Lower bound", "Upper bound", "Trained P(1)", "Best possible"]
    return Sheet(["Data", "Noise", "Source", *header], rows, 3, ".3f")


def _scores(results: Results, name: str, key: str, part: str, weighted: bool) -> list[Estimate]:
    return [Estimate.of(results.score(name, key, m, part, weighted=weighted)) for m in _METRICS]


def table_2(results: Results, part: str) -> Sheet:
    """The paper's method on its "train" or "test" rows."""
    rows: list[list[Any]] = []
    for name in results.datasets:
        for regime, key in REGIMES.items():
            theirs: list[Any] = [*printed.TABLE_2[name, regime, part], None]
            ours: list[Any] = _scores(results, name, key, part, weighted=True)
            ours.append(Estimate.of(results.score(name, key, "f1", part)))
            if part == "train":
                theirs.append(round(printed.TABLE_2_SECONDS[name, regime]))
                ours.append(float(np.median(results.values(name, key, "seconds"))))
            else:
                theirs[-1:] = [None] * 3
                ours[-1:] = _scores(results, name, key, part, weighted=False)[1:]
            rows += [[name, regime, "printed", *theirs], [name, regime, "ours", *ours]]
    more = ["Attack F1", "Seconds"] if part == "train" else ["Attack P", "Attack R", "Attack F1"]
    return Sheet(["Data", "Noise", "Source", *_METRICS.values(), *more], rows, 3, ",.1f")


def table_3(results: Results) -> Sheet:
    """The paper's runs on ibm_fez, and the paper and hardware presets on its simulation."""
    rows: list[list[Any]] = []
    for name in results.datasets:
        if name in printed.TABLE_3:
            scores, seconds = map(float, printed.TABLE_3[name]), printed.TABLE_3_SECONDS[name]
            rows.append([name, "printed", "ibm_fez", *scores, None, None, seconds])
        for key in ("device-paper", "device"):
            for run in results.runs(name, key):
                costs: list[Any] = [sum(run["two_qubit_gates"]), round(run["device_seconds"])]
                for source, part in (("simulated device", "test"), ("exact", "exact")):
                    ours = [s.value for s in _scores(results, name, key, part, weighted=True)]
                    rows.append([name, results.labels[key], source, *ours, sum(run[part]), *costs])
                    costs = [None, None]
    header = ["Data", "Model", "Run on", *_METRICS.values(), "Flows", "CZ a flow", "Device seconds"]
    return Sheet(header, rows, 3)


def uncertainty(results: Results) -> Sheet:
    """The smallest test sets that fit the printed scores, and their intervals."""
    rows: list[list[Any]] = []
    for name in results.datasets:
        runs = {regime: printed.TABLE_2[name, regime, "test"] for regime in REGIMES}
        for regime, scores in (runs | {"ibm_fez": printed.TABLE_3.get(name)}).items():
            if scores:
                hits = smallest_test_set(scores)
                note = "above the mean of precision and recall" if f1_is_too_high(scores) else ""
                rows.append([name, regime, note, float(scores.accuracy), *hits, *hits.interval])
    header = ["Data", "Run", "Printed F1", "Accuracy", "Correct", "Of rows", "Low end", "High end"]
    return Sheet(header, rows, 3)


def readings(results: Results) -> Sheet:
    """Each reading's cross-validated accuracy on the training rows, then its test accuracy."""
    rows = []
    for suffix, kernel in (("", f"{SHOTS:,} shots"), ("-exact", "exact")):
        for key, (label, _) in READINGS.items():
            held = [results.values(name, key + suffix, "validation") for name in results.datasets]
            tested = [results.score(name, key + suffix) for name in results.datasets]
            rows.append([kernel, label, *map(Estimate.of, [100 * np.mean(held, axis=0), *tested])])
    return Sheet(["Kernel", "Reading", "Cross-validated", *results.datasets], rows, 2, ".1f")


def sweeps(results: Results) -> Sheet:
    """Test accuracy by C and by shots."""
    points = [
        (f"C, {kernel}", f"{cost:g}", at_cost(cost, shots))
        for shots, kernel in ((SHOTS, f"{SHOTS:,} shots"), (0, "exact"))
        for cost in COST_SWEEP
    ]
    points += [("Shots", f"{n:,}" if n else "exact", at_shots(n)) for n in SHOTS_SWEEP]
    rows = [[setting, value, *_accuracy(results, key)] for setting, value, key in points]
    return Sheet(["Setting", "Value", *results.datasets], rows, 2, ".1f")


def resources(results: Results) -> Sheet:
    """Accuracy and training time, beside a small neural network's."""
    rows: list[list[Any]] = []
    for name in results.datasets:
        theirs = printed.TABLE_2[name, "ideal", "test"].accuracy
        rows.append([name, "printed", theirs, printed.TABLE_2_SECONDS[name, "ideal"]])
        for key in ("paper", "network"):
            seconds = float(np.median(results.values(name, key, "seconds")))
            rows.append([name, results.labels[key], Estimate.of(results.score(name, key)), seconds])
    return Sheet(["Data", "Method", "Accuracy", "Seconds to train"], rows, 2)


def budgets(results: Results) -> Sheet:
    """The errors of each size of the hardware preset and of its ablations, by shots."""
    parts = [*(f"shots-{shots}" for shots in SCORING_SHOTS), "test"]
    rows = [
        [
            name,
            results.labels[key],
            round(results.values(name, key, "two_qubit_gates").mean()),
            *(Estimate.of(results.errors(name, key, part)) for part in parts),
        ]
        for name in results.datasets
        for key in results.labels
        if key.startswith("size-")
    ]
    shots = [f"{shots:,} shots" for shots in SCORING_SHOTS]
    return Sheet(["Data", "Model", "Two-qubit gates", *shots, "Exact"], rows, 2, ",.0f")


def table_4(results: Results) -> Sheet:
    """The one-class rival beside the paper's method."""
    rows: list[list[Any]] = []
    for name in results.datasets:
        theirs = {"rival": printed.TABLE_4.get(name, (None, None)), "rival-no-pca": (None, None)}
        for regime, key in REGIMES.items():
            scores = printed.TABLE_2[name, regime, "test"]
            theirs[key] = scores.accuracy, scores.f1
        for key, (accuracy, f1) in theirs.items():
            ours = _scores(results, name, key, "test", weighted=True)
            rows.append([name, results.labels[key], accuracy, ours[0], f1, ours[-1]])
    header = ["Data", "Method", "Accuracy, printed", "Accuracy, ours", "F1, printed", "F1, ours"]
    return Sheet(header, rows, 2)


def _accuracy(results: Results, key: str) -> list[Estimate]:
    return [Estimate.of(results.score(name, key)) for name in results.datasets]


def accuracies(results: Results, keys: Sequence[str]) -> Sheet:
    """The test accuracy of some methods."""
    rows = [[results.labels[key], *_accuracy(results, key)] for key in keys]
    return Sheet(["Method", *results.datasets], rows)


def noise_sweep(results: Results) -> Sheet:
    """Accuracy by noise rate, with what noise and shots do to the Gram matrix."""
    rows = []
    for name in results.datasets:
        for rate in (0, *NOISE_SWEEP):
            keys = at_noise(rate), at_noise(rate, forced=True)
            values = [results.score(name, key) for key in keys]
            values += [
                100 * results.history(name, keys[0], f) for f in ("kernel_diagonal", "repair")
            ]
            rows.append([name, f"{rate:g}", *map(Estimate.of, values)])
    header = ["Accuracy, measured", "Accuracy, forced to 1", "Measured diagonal", "Repair"]
    return Sheet(["Data", "One-qubit rate", *header], rows, 2)


def data(results: Results) -> Sheet:
    """The data sets that were found."""
    rows = [
        [
            name,
            dataset.source.credit,
            dataset.origin,
            dataset.train.features.width,
            len(dataset.train.labels),
            len(dataset.test.labels),
            100 * float(dataset.train.labels.mean()),
        ]
        for name, dataset in results.datasets.items()
    ]
    header = ["Data", "By", "Files", "Features", "Training rows", "Test rows", "Attacks, %"]
    return Sheet(header, rows, 3, ".1f")
