"""`evaluate`, its report, and `train --split`."""

import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import qaeguard


def test_the_figures_are_scikit_learns(run, demo):
    flows = qaeguard.read(demo / "test.conn.log")
    seen, y = qaeguard.load(demo / "demo.qae").assess(flows.features), flows.labels
    found = json.loads(run("evaluate", demo / "demo.qae", demo / "test.conn.log", "--json").stdout)
    expected = {
        "rows": len(y),
        "accuracy": metrics.accuracy_score(y, seen.detected),
        "precision": metrics.precision_score(y, seen.detected),
        "recall": metrics.recall_score(y, seen.detected),
        "f1": metrics.f1_score(y, seen.detected),
        "false_alarm_rate": seen.detected[y == 0].mean(),
        "any_alarm_false_rate": (seen.verdict[y == 0] > 0).mean(),
        "auc": metrics.roc_auc_score(y, seen.score),
        "average_precision": metrics.average_precision_score(y, seen.score),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    weighted = metrics.f1_score(y, seen.detected, average="weighted")
    assert found["weighted"]["f1"] == pytest.approx(weighted)
    alarms, recall, _ = metrics.roc_curve(y, seen.score, drop_intermediate=False)
    for point in found["recall_at_false_alarms"]:
        assert point["recall"] == pytest.approx(recall[alarms <= point["limit"]].max())


def test_rows_is_a_seeded_stratified_sample(run, demo):
    words = "evaluate", demo / "demo.qae", demo / "test.conn.log", "--json", "--rows", 500
    first, again, other = (json.loads(run(*words, "--seed", seed).stdout) for seed in (1, 1, 2))
    assert first == again != other
    share = qaeguard.read(demo / "test.conn.log").labels.mean()
    assert (first["rows"], first["attacks"]) == (500, round(500 * share))


def test_one_class_works_and_no_labels_do_not(run, demo, tmp_path):
    model, log = demo / "demo.qae", demo / "site.conn.log"
    done = run("evaluate", model, "--benign-file", log, "--json", "--report", tmp_path / "r.html")
    assert json.loads(done.stdout)["auc"] is None
    assert "site.conn.log has no label" in run("evaluate", model, log, status=1).stderr
    (tmp_path / "empty.log").touch()
    assert "empty.log" in run("evaluate", model, tmp_path / "empty.log", status=1).stderr


def test_an_unseen_familys_name_stays_text(run, demo, tmp_path):
    flows, name = qaeguard.read(demo / "test.conn.log"), "<script>$\\x{$[red]\x1b[2J"
    table = flows.features.with_columns(label=np.where(flows.labels, name, "benign"))
    table[:500].write_csv(tmp_path / "t.csv")
    shown = run("evaluate", demo / "demo.qae", tmp_path / "t.csv", "--report", tmp_path / "r.html")
    assert re.search(r"<script>.*\[red\]\\x1b\[2J .* unseen", shown.stdout)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|\x1b|(src|href)=\"http", page)


@pytest.mark.parametrize("kind", ["time", "capture", "random"])
def test_a_split_trains_on_one_side_and_tests_on_the_other(run, demo, tmp_path, kind):
    flows = qaeguard.read(demo / "test.conn.log").take(range(5000))
    late = pl.int_range(5000) >= 4000
    table = flows.features.with_columns(
        timestamp=flows.identity["time"].sort(),
        capture=pl.when(late).then(pl.lit("late")).otherwise(pl.lit("early")),
        label=pl.when(pl.Series(flows.labels == 0))
        .then(pl.lit("benign"))
        .otherwise(pl.when(late).then(pl.lit("new")).otherwise(pl.lit("old"))),
    )
    table.write_csv(tmp_path / "t.csv")
    done = run(
        "train", tmp_path / "t.csv", "--split", kind, "--steps", 50, "-o", tmp_path / "m.qae"
    )
    audit = qaeguard.Model.load(tmp_path / "m.qae").audit
    trained = audit.benign + audit.attacks
    assert f"{trained:,} for training, {5000 - trained:,} held out" in done.stderr
    assert audit.families == (("new", "old") if kind == "random" else ("old",))
    assert 3500 < trained < 4500


def test_the_demo_keeps_files_that_are_not_its_own(run, tmp_path):
    (tmp_path / "scores.csv").write_text("mine")
    assert "scores.csv" in run("demo", "-o", tmp_path, status=1).stderr
    assert (tmp_path / "scores.csv").read_text() == "mine"
