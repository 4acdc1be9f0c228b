import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from qaeguard.cli.reproduce import reproduce
from qaeguard.errors import InputError
from qaeguard.model.history import silent
from qaeguard.study import datasets, run
from qaeguard.study.claims import Claim, judge
from qaeguard.study.methods import catalogue
from qaeguard.study.results import Estimate, Results
from qaeguard.study.tasks import Sizes, plan, run_tasks, saved_runs

SIZES = Sizes(seeds=2, rows=40, test_rows=30)
pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_capture, short_training):
    folder = tmp_path_factory.mktemp("study")
    write_capture(folder / "data" / "conn.log.labeled")
    reproduce(folder / "data", folder / "out", False, *SIZES, jobs=1)
    return folder


@pytest.fixture
def tasks(folder):
    dataset = datasets.load(datasets.SOURCES[1], folder / "data")
    return plan([dataset], catalogue(device=True), SIZES)


def saved(folder, task):
    return json.loads((folder / "out/results" / f"{task.id}.json").read_text())["outcome"]


def test_the_page_stands_alone_with_its_tables_and_figures_beside_it(folder):
    page = (folder / "out/index.html").read_text()
    figures = {path.stem for path in folder.glob("out/figures/*.svg")}
    assert figures == {"controls", "noise-sweep", "budgets", *(f"figure-{n}" for n in (2, 3, 4, 5))}
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * len(figures)
    assert page.count("<table>") == len(list(folder.glob("out/tables/*.csv"))) == 16
    assert "research.unsw.edu.au" in page


def test_table_2_has_the_saved_runs_beside_the_printed_values(folder, tasks):
    counts = np.array([saved(folder, task)["test"] for task in tasks if task.key == "paper"])
    table = pl.read_csv(folder / "out/tables/table-2-test.csv").filter(Noise="ideal")
    ours = 100 * counts[:, [0, 3]].sum() / counts.sum()
    assert counts.sum(axis=1).tolist() == [30, 30]
    assert table["Accuracy"].to_list() == pytest.approx([99.5, ours])


def test_a_second_run_redoes_only_what_is_missing_or_damaged(folder, tasks, tmp_path):
    results = shutil.copytree(folder / "out/results", tmp_path / "results")
    redone = [results / f"{task.id}.json" for task in tasks if task.key == "paper"]
    redone[0].unlink()
    redone[1].write_text('{"outco')
    before = {path: path.stat().st_mtime_ns for path in results.iterdir()}
    outcomes = run_tasks(tasks, results, 2, silent)
    assert {p for p in results.iterdir() if p.stat().st_mtime_ns != before.get(p)} == set(redone)
    for task, outcome in zip(tasks, outcomes, strict=True):
        assert outcome["test"] == saved(folder, task)["test"]


def test_a_tasks_id_covers_all_that_defines_it(tasks):
    task = next(task for task in tasks if task.key == "paper")
    other = replace(task.method, settings=replace(task.method.settings, spsa_c=0.1))
    fewer = replace(task.dataset, test=task.dataset.test.sample(50, 0))
    changes = [{"seed": 7}, {"rows": 41}, {"test_rows": 31}, {"method": other}, {"dataset": fewer}]
    every = [*tasks, *(replace(task, **change) for change in changes)]
    assert len({task.id for task in every}) == len(every)


def test_methods_of_one_seed_share_their_rows(tasks):
    rows = {(t.seed, t.tables()[0].features.write_csv()) for t in tasks if t.rows}
    assert len(rows) == len({text for _, text in rows}) == SIZES.seeds


def test_without_qiskit_the_device_is_skipped_in_words(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "find_spec", lambda name: None)
    shutil.copytree(folder / "out/results", tmp_path / "results")
    reproduce(folder / "data", tmp_path, False, 1, *SIZES[1:], jobs=1)
    assert "need the extra qaeguard[ibm]" in (tmp_path / "index.html").read_text()
    assert not (tmp_path / "figures/figure-5.svg").exists()
    assert not re.search("Holds|Fails", capsys.readouterr().out)  # One seed gives no interval.


def judged(folder, tasks, change):
    outcomes = [saved(folder, task) for task in tasks]
    for task, outcome in zip(tasks, outcomes, strict=True):
        percent, outcome["validation"] = change(task.key)
        right = round(100 * percent) + task.seed
        outcome["test"] = [right - 10, 10_000 - right, 0, 10]
    return {claim.text: claim.verdict for claim in judge(Results(tasks, outcomes))[0]}


@pytest.mark.parametrize(("hits", "verdict"), [(99, "Holds"), (60, "Fails")])
def test_verdicts_follow_the_results(folder, tasks, hits, verdict):
    verdicts = judged(folder, tasks, lambda key: (hits, 0.9) if key == "paper" else (80, 0.8))
    for claim in (
        "Accuracy is over 92%, sampled",
        "Table II is reproduced without noise, sampled",
        "It beats classical detectors, sampled",
        "The trained layers' CX gates help",
    ):
        assert verdicts[claim] == verdict
    assert verdicts["Some rate of noise improves it"] != verdict


def test_the_tuned_reading_is_chosen_on_training_rows_alone(folder, tasks):
    scores = {"paper": (99, 0.5), "paper-wide": (60, 0.9)}
    verdicts = judged(folder, tasks, lambda key: scores.get(key, (80, 0.8)))
    assert verdicts["Accuracy is over 92%, sampled"] == "Fails"


@pytest.mark.parametrize(("percent", "verdict"), [(97.5, "Holds"), (97, "Fails")])
def test_reproduced_means_within_the_printed_interval(folder, tasks, percent, verdict):
    verdicts = judged(folder, tasks, lambda key: (percent, 0.9))  # 198 of 199 reaches to 97.2.
    assert verdicts["Table II is reproduced without noise, exact"] == verdict


def test_results_of_an_earlier_release_are_listed_and_kept_but_not_mixed_in(folder, tmp_path):
    results = shutil.copytree(folder / "out/results", tmp_path / "results")
    stored = Path(shutil.copy(Path(__file__).with_name("result-v1.json"), results))
    before = stored.read_bytes()
    tasks = plan([datasets.load(datasets.SOURCES[1], folder / "data")], {}, SIZES)
    (row,) = saved_runs(tasks, results).filter(file=stored.name).to_dicts()
    assert (row["detector"], row["method"]) == ("quantum", None)
    assert [row[count] for count in ("tn", "fp", "fn", "tp")] == json.loads(before)["outcome"][
        "test"
    ]
    assert stored.read_bytes() == before
    assert pl.read_csv(folder / "out/runs.csv")["method"].null_count() == 0


def test_the_gates_of_a_flow_are_those_that_the_device_runs(folder, tasks):
    gates = {
        task.key: sum(saved(folder, task)["two_qubit_gates"])
        for task in tasks
        if task.key in ("device", "size-hardware", "size-hardware-no-cx")
    }
    assert gates["size-hardware"] - gates["size-hardware-no-cx"] == 4 * 2 + 1
    assert gates["device"] == pytest.approx(gates["size-hardware"], abs=3)


def test_a_verdict_names_the_data_sets_that_decide():
    above, across, below = Estimate(2, 1, 3), Estimate(1, -1, 3), Estimate(-2, -3, -1)
    assert Claim("", "", {"A": above, "B": across, "C": below}).verdict == "Holds on A; fails on C"
    assert Claim("", "", {"A": across}).verdict == "Not shown"


def test_intervals_are_students():
    values = np.array([1.0, 4.0, 2.0, 8.0, 3.0])
    for chosen_from, level in ((1, 0.95), (5, 0.99)):
        expected = stats.ttest_1samp(values, 0).confidence_interval(level)
        assert Estimate.of(values, chosen_from=chosen_from)[1:] == pytest.approx(expected)


def test_mistakes_are_refused_before_any_work(tmp_path):
    (file := tmp_path / "file").touch()
    for data, output, message in (
        (tmp_path / "absent", tmp_path / "out", "does not exist"),
        (tmp_path, tmp_path / "out", "none of the paper's data sets"),
        (tmp_path, file, "must be a folder"),
    ):
        with pytest.raises(InputError, match=message):
            reproduce(data, output)
    assert list(tmp_path.iterdir()) == [file]
