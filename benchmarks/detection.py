"""Detection quality beside classical baselines, on the same columns.

Run: python benchmarks/detection.py [--data DIR] [--seeds N] [PART ...]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, HIDDEN_SHARES, SPLITS, Booster, table
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import qaeguard
from qaeguard import Detector, Flows
from qaeguard.training.calibration import calibrate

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


def forest(benign: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    """Return Isolation Forest's scores of the test flows."""
    fit, rows = dense(benign, test)
    return -IsolationForest(random_state=seed).fit(fit).score_samples(rows)


def rbf_svm(train: Flows, test: Flows, seed: int) -> np.ndarray:
    """Return the decision values of an RBF SVM that was trained on a sample of distinct rows."""
    distinct = np.flatnonzero(train.features.hash_rows().is_first_distinct())
    sample = train.take(np.random.default_rng(seed).permutation(distinct)[:SVM_ROWS])
    fit, rows = dense(sample.features, test.features)
    return SVC(C=10).fit(fit, sample.labels).decision_function(rows)


def recall_at(labels: np.ndarray, scores: np.ndarray, rate: float = 0.01) -> float:
    """Return the recall at the lowest threshold that keeps false alarms within `rate`."""
    benign = np.sort(scores[labels == 0])
    return float((scores[labels == 1] > benign[-1 - int(rate * len(benign))]).mean())


def ranking(labels: np.ndarray, runs: Sequence[np.ndarray]) -> tuple[str, str]:
    """Return the mean AUC of some runs' scores, and their mean recall at 1% false alarms."""
    auc, recall = np.mean([(roc_auc_score(labels, r), recall_at(labels, r)) for r in runs], axis=0)
    return f"{auc:.4f}", f"{recall:.1%}"


def outcome(labels: np.ndarray, runs: Sequence[np.ndarray]) -> tuple[str, str, str]:
    """Return the mean recall, false alarms and errors of some runs' alarms."""
    recall, false = (np.mean([run[labels == label] for run in runs]) for label in (1, 0))
    errors = [int((run != labels).sum()) for run in runs]
    span = f" ({min(errors):,}–{max(errors):,})" * (min(errors) < max(errors))
    return f"{recall:.2%}", f"{false:.3%}", f"{np.mean(errors):,.1f}{span}"


def labelled(pairs: Pairs, seeds: range) -> None:
    """Train with labels, and test on the published split."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in pairs.items():
            y = test.labels
            fits = [Detector(random_state=s).fit(train.features, train.labels) for s in seeds]
            runs = [fit.assess(test.features) for fit in fits]
            swap = f"{max(fit.model_.history.swap_loss for fit in fits):.3f}"
            ranked = ranking(y, [run.logit for run in runs])
            yield name, "qaeguard, `attack`", *outcome(y, [r.detected for r in runs]), *ranked, swap
            alarms = outcome(y, [run.logit > 0 for run in runs])
            yield name, "qaeguard, any alarm", *alarms, "", "", ""
            trees = Booster(train.features, train.labels).decision_function(test.features)
            yield name, "LightGBM", *outcome(y, [trees > 0]), *ranking(y, [trees]), ""

    header = ["Recall", "False alarms", "Errors (range)", "AUC", "Recall at 1%", "P(1)"]
    table(["Set", "Model", *header], rows())


def classical(pairs: Pairs, seeds: range) -> None:
    """Run the slower baselines."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in pairs.items():
            y, benign = test.labels, train.take(train.labels == 0).features
            margins = [rbf_svm(train, test, seed) for seed in seeds]
            errors = outcome(y, [margin > 0 for margin in margins])[2]
            strange = [forest(benign, test.features, seed) for seed in seeds]
            yield name, errors, *ranking(y, margins), *ranking(y, strange)

    header = ["RBF SVM: errors", "AUC", "Recall at 1%", "Isolation Forest: AUC", "Recall at 1%"]
    table(["Set", *header], rows())


def benign_only(pairs: Pairs, seeds: range) -> None:
    """Train on the benign rows alone, by default and with habits. No seed changes such a model."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in pairs.items():
            for model, habits in (("default", None), ("`--habits`", True)):
                detector = Detector(benign_only=True, habits=habits)
                run, y = (
                    detector.fit(train.features, train.labels).assess(test.features),
                    test.labels,
                )
                yield name, model, *outcome(y, [run.detected])[:2], *ranking(y, [run.logit])

    table(["Set", "Novelty", "Recall", "False alarms", "AUC", "Recall at 1%"], rows())


def hidden_in_tables(pairs: Pairs, seeds: range) -> None:
    """Train, or calibrate, on the benign rows of a table with attacks hidden among them."""

    def rows() -> Iterator[tuple]:
        for name, (train, test) in list(pairs.items())[:4]:
            benign, attacks = (np.flatnonzero(train.labels == k) for k in (0, 1))
            known = test.take(test.labels == 1).features
            clean = Detector(benign_only=True).fit(train.features[benign]).model_
            found = clean.assess(test.features).detected
            trained, calibrated = [], []
            for share in HIDDEN_SHARES:
                count = round(len(benign) * share / (1 - share))
                mixed = train.features[
                    np.r_[benign, np.random.default_rng(0).choice(attacks, count)]
                ]
                trained.append(Detector(benign_only=True).fit(mixed).predict(known).mean())
                calibrated.append(calibrate(clean, mixed).model.assess(known).detected.mean())
            recall = found[test.labels == 1].mean()
            kept = [f"{r / recall:.0%}" for r in (*trained, min(calibrated))]
            yield name, *outcome(test.labels, [found])[:2], *kept

    shares = [f"{share:.1%}" for share in HIDDEN_SHARES]
    table(["Set", "Recall, clean", "False alarms", *shares, "`calibrate`, at worst"], rows())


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
            y, known = test.labels, (train.features, train.labels)
            models = [Detector(random_state=seed).fit(*known) for seed in seeds], [Booster(*known)]
            runs = [[model.decision_function(test.features) for model in own] for own in models]
            recalls = [np.mean([s[y == 1] > 0 for s in own]) for own in runs]
            recalls += [np.mean([recall_at(y, s) for s in own]) for own in runs]
            means[kind].append(recalls)
            yield kind, group, f"{int(y.sum()):,}", *(f"{r:.0%}" for r in recalls)
        means["All"] = [recalls for kind in means for recalls in means[kind]]
        for kind, recalls in means.items():
            yield kind, "**mean**", "", *(f"**{r:.1%}**" for r in np.mean(recalls, axis=0))

    header = ["Recall: qaeguard", "LightGBM", "Recall at 1%: qaeguard", "LightGBM"]
    table(["Set", "Left out", "Attacks", *header], rows())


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
                verdicts = detector.assess(test.features).detected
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
    every = labelled, benign_only, hidden_in_tables, budgeted, imbalanced, unseen, classical
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    loaded = {n: tuple(qaeguard.read(options.data / f) for f in pair) for n, pair in SPLITS.items()}
    for part in options.parts or parts:
        parts[part](loaded, range(options.seeds))
