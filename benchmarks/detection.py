"""Detection quality beside classical baselines, on the same columns, as means over seeds.

Run: python benchmarks/detection.py [--data DIR] [--seeds N] [PART ...]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, SPLITS, Booster, table
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import qaeguard
from qaeguard import Detector, Flows

SVM_ROWS = 20_000  # An exact RBF SVM on more takes minutes.
Pairs = dict[str, tuple[Flows, Flows]]


def dense(train: pl.DataFrame, *others: pl.DataFrame) -> list[np.ndarray]:
    """Encode for the SVM and the forest: z-scores of the signed log1p, and one-hot categories."""
    numbers = pl.col(pl.Float64).fill_null(-1)
    logs = numbers.sign() * numbers.abs().log1p()
    flags = [
        pl.col(column.name).eq_missing(value).alias(f"{column.name}={value}")
        for column in train.select(pl.col(pl.String))
        for value in column.value_counts().sort("count", column.name, descending=True)[:32, 0]
    ]
    fitted = train.select(logs).to_numpy()
    mean, deviation = fitted.mean(axis=0), fitted.std(axis=0) + 1e-9 + (fitted.std(axis=0) == 0)
    matrices = [frame.select(logs, *flags).to_numpy(writable=True) for frame in (train, *others)]
    for matrix in matrices:
        matrix[:, : len(mean)] = (matrix[:, : len(mean)] - mean) / deviation
    return matrices


def forest(benign: pl.DataFrame, test: pl.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Isolation Forest's scores of some training flows and of the test flows."""
    fit, rows = dense(benign, test)
    model = IsolationForest(random_state=seed).fit(fit)
    return -model.score_samples(fit[:: 1 + len(fit) // 20_000]), -model.score_samples(rows)


def surprise(benign: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return −log p among benign scores; past the highest, it goes on rising."""
    benign = np.sort(benign)
    tail = 1 - benign.searchsorted(scores) / (len(benign) + 1)
    return -np.log(tail) + (scores - benign[-1]).clip(0) / benign.std()


def recall_at(labels: np.ndarray, scores: np.ndarray, rate: float = 0.01) -> float:
    """Return the recall at the lowest threshold that keeps false alarms within `rate`."""
    benign = np.sort(scores[labels == 0])
    return float((scores[labels == 1] > benign[-1 - int(rate * len(benign))]).mean())


def ranking(labels: np.ndarray, runs: Iterable[np.ndarray]) -> np.ndarray:
    """Return the mean AUC, and the mean recall at 1% false alarms, of some runs' scores."""
    return np.mean([(roc_auc_score(labels, run), recall_at(labels, run)) for run in runs], axis=0)


def supervised(train: Flows, test: Flows, seed: int, *, svm: bool = True) -> dict[str, tuple]:
    """Return each model's scores of the test flows, and its verdicts if it has any."""
    ours = Detector(random_state=seed).fit(train.features, train.labels).assess(test.features)
    booster, benign = Booster(train.features, train.labels, seed), train.take(train.labels == 0)
    trees = booster.decision_function(test.features)
    usual, strange = forest(benign.features, test.features, seed)
    both = surprise(booster.decision_function(benign.features), trees) + surprise(usual, strange)
    results = {"qaeguard": (ours.logit, ours.detected), "LightGBM": (trees, trees > 0)}
    if svm:
        distinct = np.flatnonzero(train.features.hash_rows().is_first_distinct())
        sample = train.take(np.random.default_rng(seed).permutation(distinct)[:SVM_ROWS])
        fit, rows = dense(sample.features, test.features)
        margins = SVC(C=10).fit(fit, sample.labels).decision_function(rows)
        results["RBF SVM"] = margins, margins > 0
    return results | {"Isolation Forest": (strange, None), "LightGBM + forest": (both, None)}


def labelled(pairs: Pairs, seeds: range) -> None:
    """Train with labels, and test on the published split."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in pairs.items():
            runs, y = [supervised(train, test, seed) for seed in seeds], test.labels
            for model in runs[0]:
                scores, verdicts = zip(*(run[model] for run in runs), strict=True)
                errors = accuracy = ""
                if verdicts[0] is not None:
                    counts = [int((verdict != y).sum()) for verdict in verdicts]
                    errors = f"{np.mean(counts):,.1f} ({min(counts):,}–{max(counts):,})"
                    accuracy = f"{1 - np.mean(counts) / len(y):.3%}"
                auc, recall = ranking(y, scores)
                yield name, model, errors, accuracy, f"{auc:.4f}", f"{recall:.1%}"

    table(["Set", "Model", "Errors (range)", "Accuracy", "AUC", "Recall at 1%"], rows())


def benign_only(pairs: Pairs, seeds: range) -> None:
    """Train on the benign rows alone, by default and with habits."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in pairs.items():
            y, benign = test.labels, train.take(train.labels == 0).features
            peer, recall = ranking(y, [forest(benign, test.features, seed)[1] for seed in seeds])
            yield name, "Isolation Forest", f"{peer:.4f}", "1.00", f"{recall:.1%}", "", ""
            for model, habits in (("qaeguard", None), ("`--habits`", True)):
                fresh = (Detector(benign_only=True, habits=habits, random_state=s) for s in seeds)
                runs = [d.fit(train.features, train.labels).assess(test.features) for d in fresh]
                auc, recall = ranking(y, [run.logit for run in runs])
                found, false = (np.mean([run.detected[y == k] for run in runs]) for k in (1, 0))
                ranked = f"{auc:.4f}", f"{(1 - auc) / (1 - peer):.2f}", f"{recall:.1%}"
                yield name, model, *ranked, f"{found:.1%}", f"{false:.3%}"

    header = ["Set", "Model", "AUC", "Ratio of 1 − AUC", "Recall at 1%", "Recall", "False alarms"]
    table(header, rows())


def contaminated(pairs: Pairs, seeds: range) -> None:
    """Train, or calibrate, on an unlabelled log with and without 1% of attacks."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in list(pairs.items())[:4]:
            for rate in (0.001, 0.01):
                figures, y = [], test.labels
                for seed in seeds:
                    benign, attacks = (np.flatnonzero(train.labels == k) for k in (0, 1))
                    hidden = np.random.default_rng(seed).choice(attacks, len(benign) // 99)
                    clean, mixed = (
                        train.features[rows] for rows in (benign, np.r_[benign, hidden])
                    )
                    detector = Detector(benign_only=True, false_alarms=rate, random_state=seed)
                    alarms = [detector.fit(log).predict(test.features) for log in (mixed, clean)]
                    alarms.append(detector.calibrate(mixed).predict(test.features))
                    recalls = [alarms[run][y == 1].mean() for run in (1, 0, 2)]
                    figures.append([*recalls, alarms[1][y == 0].mean()])
                clean, mixed, calibrated, alarms = np.mean(figures, axis=0)
                kept = [f"{r:.1%} ({r / clean:.0%})" for r in (mixed, calibrated)]
                yield name, f"{rate:.1%}", f"{alarms:.2%}", f"{clean:.1%}", *kept

    header = ["Set", "Budget", "False alarms, clean log", "Recall, clean log"]
    table([*header, "Trained with 1% attacks (kept)", "Calibrated with them (kept)"], rows())


def unseen(pairs: Pairs, seeds: range) -> None:
    """Leave each family, and each capture with attacks, out of training in turn."""
    means = defaultdict(list)

    def groups() -> Iterator[tuple[str, str, Flows, Flows]]:
        for name, (train, test) in list(pairs.items())[:3]:
            keys = {name: [flows.families.fill_null("") for flows in (train, test)]}
            if "capture" in train.identity.columns:
                keys[f"{name} captures"] = [flows.identity["capture"] for flows in (train, test)]
            for kind, (old, new) in keys.items():
                for group in old.filter(train.labels == 1).unique().sort():
                    out = (old == group).to_numpy()
                    tested = (new == group).to_numpy() | (test.labels == 0)
                    attacks = train.take(out & (train.labels == 1))
                    yield kind, group, train.take(~out), Flows.concat([attacks, test.take(tested)])

    def rows() -> Iterator[tuple]:
        for kind, group, train, test in groups():
            runs = [supervised(train, test, seed, svm=False) for seed in seeds]
            recalls = [np.mean([recall_at(test.labels, r[m][0]) for r in runs]) for m in runs[0]]
            means[kind].append(recalls)
            yield kind, group, f"{int(test.labels.sum()):,}", *(f"{r:.0%}" for r in recalls)
        means["All"] = [recalls for kind in means for recalls in means[kind]]
        for kind, recalls in means.items():
            yield kind, "**mean**", "", *(f"**{r:.1%}**" for r in np.mean(recalls, axis=0))

    models = ["qaeguard", "LightGBM", "Isolation Forest", "LightGBM + forest"]
    table(["Set", "Left out", "Attacks", *models], rows())


def imbalanced(pairs: Pairs, seeds: range) -> None:
    """Train with 1 attack in 1,000, and with 477 benign flows against 3.7 million attacks."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in list(pairs.items())[:3]:
            benign, attacks = (np.flatnonzero(train.labels == k) for k in (0, 1))
            sizes = (477, 3_700_000) if name == "Bot-IoT" else (len(benign), len(benign) // 999)
            figures = []
            for seed in seeds:
                random = np.random.default_rng(seed)
                drawn = np.r_[
                    random.permutation(benign)[: sizes[0]], random.choice(attacks, sizes[1])
                ]
                weights = np.bincount(drawn, minlength=len(train))
                detector = Detector(random_state=seed).fit(train.features, train.labels, weights)
                verdicts = detector.predict(test.features)
                figures.append([verdicts[test.labels == k].mean() for k in (1, 0)])
            yield name, *(f"{size:,}" for size in sizes), *(f"{f:.2%}" for f in np.mean(figures, 0))

    table(["Set", "Benign", "Attacks", "Recall", "False alarms"], rows())


def budgeted(pairs: Pairs, seeds: range) -> None:
    """Count the alarms on held-out benign flows from the training flows' own source."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in list(pairs.items())[:3]:
            benign, rates = test.take(test.labels == 0).features, []
            for budget in (None, 0.001, 0.01):
                detectors = [Detector(false_alarms=budget, random_state=seed) for seed in seeds]
                runs = [d.fit(train.features, train.labels).assess(benign) for d in detectors]
                rates.append(np.mean([r.verdict > (0 if budget else 1) for r in runs]))
            yield name, f"{benign.height:,}", *(f"{rate:.3%}" for rate in rates)

    header = ["`novel`, by default (0.1%)", "Any alarm, budget 0.1%", "Any alarm, budget 1%"]
    table(["Set", "Benign flows", *header], rows())


if __name__ == "__main__":
    parts = {
        f.__name__: f for f in (labelled, benign_only, budgeted, contaminated, imbalanced, unseen)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    loaded = {n: tuple(qaeguard.read(options.data / f) for f in pair) for n, pair in SPLITS.items()}
    for part in options.parts or parts:
        parts[part](loaded, range(options.seeds))
