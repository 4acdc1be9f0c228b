"""Running the experiments on worker processes. Each result is saved under its task's hash."""

import hashlib
import json
import logging
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from joblib import Parallel, delayed

from qaeguard.files import replacing
from qaeguard.model.history import Progress
from qaeguard.study import printed
from qaeguard.study.controls import CANDIDATES
from qaeguard.study.datasets import Dataset, Table
from qaeguard.study.experiment import Outcome, run_experiment
from qaeguard.study.methods import Method

FORMAT = 1
DEVICE_ROWS = 500
_RELEASE = version("qaeguard")
_log = logging.getLogger("qaeguard")


class Sizes(NamedTuple):
    """The runs of each method, and the training and test rows of a run on samples."""

    seeds: int = 5
    rows: int = 320
    test_rows: int = 5000


@dataclass(frozen=True)
class Task:
    """One method on one data set with one seed. Rows of None are the whole file."""

    dataset: Dataset
    key: str
    method: Method
    seed: int
    rows: int | None
    test_rows: int | None

    @cached_property
    def definition(self) -> dict[str, Any]:
        """Everything that the result depends on."""
        return {
            "format": FORMAT,
            "release": _RELEASE,
            "data": self.dataset.digest,
            "detector": self.method.detector,
            "settings": self.method.settings and asdict(self.method.settings),
            "candidates": CANDIDATES,
            "seed": self.seed,
            "rows": self.rows,
            "test_rows": self.test_rows,
        }

    @property
    def id(self) -> str:
        """The hash of the definition."""
        return hashlib.sha256(json.dumps(self.definition, sort_keys=True).encode()).hexdigest()[:20]

    def tables(self) -> tuple[Table, Table]:
        """Return the training and test rows. With one seed, every method gets the same."""
        train, test = self.dataset.train, self.dataset.test
        return (
            train.sample(self.rows, self.seed) if self.rows else train,
            test.sample(self.test_rows, self.seed) if self.test_rows else test,
        )


def plan(datasets: Iterable[Dataset], methods: dict[str, Method], sizes: Sizes) -> list[Task]:
    """Return every task. The slowest kinds come first, so that the workers end together."""
    tasks = []
    for dataset in datasets:
        for key, method in methods.items():
            sampled, seeds = method.rows == "sample", sizes.seeds
            rows, test_rows = (sizes.rows, sizes.test_rows) if sampled else (None, None)
            if method.detector == "device":
                if sampled and dataset.source.name not in printed.TABLE_3:
                    continue
                seeds, test_rows = 1, min(sizes.test_rows, DEVICE_ROWS)
            tasks += [Task(dataset, key, method, seed, rows, test_rows) for seed in range(seeds)]
    return sorted(tasks, key=lambda task: (task.method.detector != "device", bool(task.rows)))


def _run_and_save(
    path: Path, definition: dict[str, Any], method: Method, train: Table, test: Table
) -> None:
    outcome = run_experiment(method, train, test, definition["seed"])
    with replacing(path) as stream:
        stream.write(json.dumps({**definition, "outcome": outcome}).encode())


def _saved(path: Path) -> dict[str, Any] | None:
    """Return a result's definition and outcome. A damaged one is None, and is worked out again."""
    try:
        result = json.loads(path.read_bytes())
        return result if result["format"] == FORMAT and result["outcome"]["test"] else None
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def saved_runs(tasks: list[Task], folder: Path) -> pl.DataFrame:
    """List the folder's results, also those of other releases or sizes, which have no `method`."""
    keys = {task.id: task.key for task in tasks}
    rows = [
        {
            "file": path.name,
            "method": keys.get(path.stem),
            **{name: result.get(name) for name in ("release", "data", "detector", "seed", "rows")},
            **dict(zip(("tn", "fp", "fn", "tp"), result["outcome"]["test"], strict=True)),
        }
        for path in sorted(folder.glob("*.json"))
        if (result := _saved(path))
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def run_tasks(
    tasks: list[Task], folder: Path, jobs: int | None, progress: Progress
) -> list[Outcome]:
    """Return each task's outcome, running only those that the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{task.id}.json" for task in tasks]
    missing = {path: task for path, task in zip(paths, tasks, strict=True) if not _saved(path)}
    saved = len(tasks) - len(missing)
    _log.info(f"{len(tasks):,} runs: {saved:,} saved earlier, {len(missing):,} to do")
    work = (
        delayed(_run_and_save)(path, task.definition, task.method, *task.tables())
        for path, task in missing.items()
    )
    pool = Parallel(jobs or -1, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    progress("Experiments", saved, len(tasks))
    with warnings.catch_warnings():
        # joblib replaces a worker whose memory has grown, between two runs. Nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped")
        for done, _ in enumerate(pool(work), saved + 1):
            progress("Experiments", done, len(tasks))
    return [json.loads(path.read_bytes())["outcome"] for path in paths]
