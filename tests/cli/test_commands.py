"""The commands, through a real process."""

import io
import json
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest

import qaeguard


def test_every_way_to_a_score_gives_the_same(run, demo, tmp_path):
    model, log = demo / "demo.qae", demo / "site.conn.log"
    flows = qaeguard.read(log)
    expected = qaeguard.load(model).predict_proba(flows.features)[:, 1]
    piped = run("score", model, "-", input=log.read_text())
    assert "20,000 rows read, 20,000 scored, 0 rejected" in piped.stderr
    frames = [pl.read_csv(io.StringIO(piped.stdout))]
    json_lines = partial(pl.read_ndjson, infer_schema_length=None)
    for name, reader in (("o.parquet", pl.read_parquet), ("o.jsonl", json_lines)):
        run("score", model, log, "-o", tmp_path / name)
        frames.append(reader(tmp_path / name))
    for frame in frames:
        np.testing.assert_array_equal(frame["score"], expected)
        assert frame["flow_id"].to_list() == flows.identity["flow_id"].to_list()


def test_the_command_trains_what_python_trains(demo):
    flows = qaeguard.read(demo / "train.conn.log")
    ours, theirs = (
        qaeguard.Detector().fit(flows.features, flows.labels),
        qaeguard.load(demo / "demo.qae"),
    )
    np.testing.assert_array_equal(*(d.decision_function(flows.features) for d in (ours, theirs)))


def test_from_an_unlabelled_log_to_calibrated_alarms(run, demo, tmp_path):
    model, log = tmp_path / "site.qae", demo / "site.conn.log"
    told = run("train", log, "--benign-only", "-o", model).stdout
    assert "flows a day" in told
    assert "uid (an identifier)" in " ".join(told.split())
    run("calibrate", model, log, "-o", model, "--false-alarms", 0.02)
    result = json.loads(run("evaluate", model, demo / "test.conn.log", "--json").stdout)
    assert 0.005 < result["false_alarm_rate"] < 0.03
    assert result["recall"] > 0.5


def test_labels_by_file(run, demo, tmp_path):
    flows = qaeguard.read(demo / "test.conn.log")
    for label, name in enumerate(("good.csv", "bad.csv")):
        flows.features.filter(flows.labels == label)[:700].write_csv(tmp_path / name)
    files = "--benign-file", tmp_path / "good.csv", "--attack-file", tmp_path / "bad.csv"
    assert "700 benign, 700 attacks" in run("train", *files, "-o", tmp_path / "m.qae").stdout


def test_a_damaged_row_is_reported_once_and_log_text_stays_text(run, demo, tmp_path):
    lines = (demo / "site.conn.log").read_text().splitlines()[:14]
    cells = lines[9].split("\t")
    lines[9], lines[11] = "\t".join([cells[0], "=cmd|\x1b[2J", *cells[2:]]), lines[11][:30]
    (log := tmp_path / "conn.log").write_text("\n".join(lines) + "\n")
    done = run("score", demo / "demo.qae", log)
    assert done.stderr.count(f"{log}, line 12") == 1
    assert "6 rows read, 5 scored, 1 rejected" in done.stderr
    assert pl.read_csv(io.StringIO(done.stdout))["flow_id"][1] == "'=cmd|\ufffd[2J"


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
def test_no_flows_give_a_header_and_a_late_error_gives_no_file(run, demo, tmp_path, name):
    (tmp_path / "empty.log").touch()
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    model, out = demo / "demo.qae", tmp_path / name
    run("score", model, tmp_path / "empty.log", "-o", out)
    assert (pl.read_csv if name == "o.csv" else pl.read_parquet)(out).select("score").height == 0
    before = out.read_bytes()
    failed = run(
        "score", model, demo / "site.conn.log", tmp_path / "other.csv", "-o", out, status=1
    )
    assert "other.csv" in failed.stderr
    assert out.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.log -o m.qae", "absent.log"),
        ("train {demo}/site.conn.log -o m.qae", "site.conn.log has no label column"),
        ("train {demo}/test.conn.log --label nope -o m.qae", "nope"),
        ("train one.csv -o m.qae", "one.csv: the labels hold one class only"),
        ("train empty.log -o m.qae", "too little"),
        ("train broken.csv -o m.qae", "rows are damaged"),
        ("train one.csv -o one.csv", "ends in .qae"),
        ("train one.csv -o absent/m.qae", "does not exist"),
        ("score one.csv one.csv", "one.csv is not a qaeguard model"),
        ("score {demo}/demo.qae one.csv -o one.csv", "would replace an input"),
        ("score {demo}/demo.qae *.csv -o one.csv", "would replace an input"),
        ("score {demo}/demo.qae one.csv -o out.xlsx", "must end in"),
    ],
)
def test_a_mistake_gives_one_message_and_no_output(run, demo, tmp_path, command, message):
    (tmp_path / "one.csv").write_text("a,b,label\n1,2,benign\n3,4,benign\n")
    (tmp_path / "broken.csv").write_text(
        "a,b,label\n" + "1,2,benign\n3,4,attack\n" * 300 + "5\n" * 900
    )
    (tmp_path / "empty.log").touch()
    done = run(*command.format(demo=demo).split(), status=1, cwd=tmp_path)
    assert message in done.stderr.splitlines()[-1]
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "polars", "numba"}),
        ("score {demo}/demo.qae {demo}/site.conn.log", {"sklearn", "qiskit", "matplotlib"}),
    ],
)
def test_commands_import_only_what_they_need(demo, command, unwanted):
    words = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "qaeguard",
        *command.format(demo=demo).split(),
    ]
    log = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_the_version_is_shown(run):
    assert run("--version").stdout == f"qaeguard {qaeguard.__version__}\n"


def test_a_tables_letter_case_counts_only_where_training_showed_that_it_does(run, tmp_path):
    random, model = np.random.default_rng(0), tmp_path / "m.qae"
    table = pl.DataFrame(
        {
            "service": random.choice(["Web", "mail", "SSH"], 600),
            "flags": random.choice(["s", "S"], 600),
            "size": random.integers(100, size=600),
        }
    ).with_columns(label=(pl.col("service") == "SSH") | (pl.col("flags") == "s"))

    def scores(*changes):
        return pl.read_csv(
            io.StringIO(
                run("score", model, "-", input=table.with_columns(changes).write_csv()).stdout
            )
        )["score"]

    told = " ".join(run("train", "-", "-o", model, input=table.write_csv()).stdout.split())
    assert "flags holds both" in told
    assert "service holds both" not in told
    clean, service = scores(), pl.col("service").str
    assert clean.equals(scores(service.to_uppercase()))
    assert clean.equals(scores(service.to_lowercase()))
    assert not clean.equals(scores(pl.col("flags").str.to_uppercase()))


def test_help_shows_no_value_beside_a_flag(run):
    (line,) = (line for line in run("hunt", "--help").stdout.splitlines() if "--json" in line)
    assert line.split()[1:3] == ["--json", "Print"]
