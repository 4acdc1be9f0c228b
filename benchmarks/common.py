"""What the benchmarks share: the data's place, the peers' view of it, timing and tables."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

DATA = Path(__file__).parents[2] / "shared" / "data"
SPLITS = {
    "KDD99 distinct": ("kdd99/distinct-train.gz", "kdd99/distinct-test.gz"),
    "IoT-23": ("iot23/train.csv.gz", "iot23/test.csv.gz"),
    "Bot-IoT": ("bot-iot/train.csv.gz", "bot-iot/test.csv.gz"),
    "NSL-KDD": ("nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd/KDDTest+.txt.gz"),
    "KDD99 corrected": ("kdd99/kddcup.data_10_percent.gz", "kdd99/corrected.gz"),
}
HIDDEN_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)  # Of attacks, in a log that has no labels.


class Booster:
    """LightGBM with its defaults, on a polars frame whose text columns are categories."""

    def __init__(self, features: pl.DataFrame, labels: np.ndarray, seed: int = 0) -> None:
        import lightgbm

        text = features.select(pl.col(pl.String))
        self._enums = {c.name: pl.Enum(c.drop_nulls().unique().sort()) for c in text}
        places = [features.columns.index(name) for name in self._enums]
        data = lightgbm.Dataset(self.matrix(features), labels, categorical_feature=places)
        self.booster = lightgbm.train({"objective": "binary", "verbose": -1, "seed": seed}, data)

    def matrix(self, features: pl.DataFrame) -> np.ndarray:
        """Return the frame as numbers; an unseen category is missing."""
        codes = [pl.col(n).cast(e, strict=False).to_physical() for n, e in self._enums.items()]
        return features.with_columns(codes).to_numpy()

    def decision_function(self, features: pl.DataFrame) -> np.ndarray:
        """Return the log-odds of an attack."""
        return self.booster.predict(self.matrix(features), raw_score=True)


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as it comes."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Run(NamedTuple):
    """What a process took and printed."""

    seconds: float
    megabytes: float
    output: str


def process(words: Sequence[object], repeats: int = 1, env: dict[str, str] | None = None) -> Run:
    """Run a command to its end, and return its fastest run with that run's peak memory."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as log:
            # A bare interpreter in between keeps this process's memory out of the child's peak.
            line = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
            status = subprocess.run(line, stdout=log, stderr=log, env=env, check=False).returncode
            log.seek(0)
            output, _, figures = log.read().rstrip().rpartition("\n")
        if status:
            raise RuntimeError(f"{words} failed: {output}")
        seconds, kilobytes = map(float, figures.split())
        runs.append(Run(seconds, kilobytes / 1024, output))
    return min(runs)


_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(status != 0)
"""


def command(*arguments: object, repeats: int = 1, env: dict[str, str] | None = None) -> Run:
    """Run qaeguard's command line."""
    return process([sys.executable, "-m", "qaeguard", *arguments], repeats, env)
