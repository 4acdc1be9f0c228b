"""One verdict through the command, `Detector`, `score_one` and ONNX, however flows are spelt."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qaeguard import Detector, InputError, Model, read
from qaeguard.jobs.evaluating import evaluate_files
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.scoring import score_files
from qaeguard.missing import MISSING

CATEGORIES = {"proto": ["tcp", "udp", "icmp"], "service": ["Web", "DNS", "mail", "Café", None]}


def table_of(rows, seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            name: pl.Series(values).sample(rows, with_replacement=True, seed=seed + len(name))
            for name, values in CATEGORIES.items()
        }
    ).with_columns(
        rate=random.normal(5, 2, rows).round(1),
        size=pl.Series(random.integers(40, 60, rows) / 10).scatter(np.arange(0, rows, 9), None),
    )
    attack = pl.col("service").is_null() & (pl.col("proto") == "udp") | (pl.col("size") == 4.3)
    return frame, frame.select(attack.fill_null(False)).to_series().to_numpy()


@pytest.fixture(scope="module")
def detector():
    return Detector(steps=150).fit(*table_of(1500, 0))


def respelt(frame, seed):
    """Change each text's letter case, write missing ones in any way, and round to float32."""
    random = np.random.default_rng(seed)

    def spelling(text):
        text = random.choice(MISSING) if text is None else text
        if not text.isascii():
            return random.choice([text.upper(), text.lower()])
        return "".join(random.choice([c.lower(), c.upper()]) for c in text)

    changed = [pl.Series(name, [str(spelling(v)) for v in frame[name]]) for name in CATEGORIES]
    return frame.with_columns(changed).cast({pl.Float64: pl.Float32})


@settings(max_examples=5)
@given(st.integers(1, 2**31))
def test_python_and_the_command_give_one_verdict(detector, tmp_path_factory, seed):
    clean, model = table_of(60, seed)[0], detector.model_
    expected, other = model.assess(clean).frame(), respelt(clean, seed)
    assert expected["verdict"].n_unique() > 1
    for frame in (other, other[:10], pd.DataFrame(other.to_dict(as_series=False))):
        assert detector.assess(frame).frame().equals(expected[: len(frame)])
    alone = [model.score_one(flow)[1] for flow in other.rows(named=True)]
    assert alone == expected["verdict"].to_list()
    folder = tmp_path_factory.mktemp("spellings")
    other.write_csv(folder / "flows.csv")
    score_files(model, Inputs([folder / "flows.csv"]), folder / "scores.parquet")
    assert pl.read_parquet(folder / "scores.parquet")["score"].equals(expected["score"])
    assert model.assess(read(folder / "flows.csv").features).frame().equals(expected)


def test_onnx_gives_that_verdict_too(detector):
    onnxruntime = pytest.importorskip("onnxruntime")
    from qaeguard.export.onnx import to_onnx

    session = onnxruntime.InferenceSession(to_onnx(detector.model_))
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["inputs"])) == 4
    for seed in range(1, 6):
        clean = table_of(200, seed)[0]
        feed = {c.name: c.to_numpy() for c in respelt(clean, seed).cast({pl.Float32: pl.Float64})}
        expected = detector.assess(clean).frame()["verdict"].to_list()
        assert session.run(["verdict"], feed)[0].tolist() == expected


def test_training_ignores_float_width_and_the_spelling_of_missing_values():
    clean, labels = table_of(400, 0)
    other = clean.with_columns(
        pl.col("rate").cast(pl.Float32),
        pl.col("service").fill_null("-"),
        pl.col("size").cast(pl.String).fill_null("N/A"),
    )
    scores = [Detector(steps=20).fit(X, labels).decision_function(clean) for X in (clean, other)]
    np.testing.assert_array_equal(*scores)


def test_letter_case_counts_in_zeeks_history(model, traffic):
    bins = [
        model.discretiser.bins(traffic.features[:1].with_columns(history=pl.lit(history)))
        for history in ("S", "s")
    ]
    assert (bins[0] != bins[1]).any()


def test_predict_agrees_with_the_decision_function(detector):
    flows = table_of(200, 1)[0].with_columns(rate=pl.col("rate") ** 9)
    assert "novel" in detector.assess(flows).frame()["verdict"]
    np.testing.assert_array_equal(detector.predict(flows), detector.decision_function(flows) > 0)


@pytest.mark.parametrize(
    ("names", "benign"),
    [(("Normal Traffic", "DDoS"), None), (("legitimate", "attack"), None), ((1, -1), 1)],
)
def test_labels_mean_what_they_mean_in_a_file(names, benign):
    frame, labels = table_of(300, 0)
    y = np.array(names)[labels.astype(int)]
    named, plain = (
        Detector(steps=40, benign=benign).fit(frame, y),
        Detector(steps=40).fit(frame, labels),
    )
    assert named.assess(frame).frame().equals(plain.assess(frame).frame())
    np.testing.assert_array_equal(named.predict(frame) == names[1], plain.predict(frame))
    column = list(named.classes_).index(names[1])
    np.testing.assert_allclose(
        named.predict_proba(frame)[:, column], plain.assess(frame).score, atol=1e-12
    )


@pytest.mark.parametrize("names", [(1, -1), ("Safe", "Threat")])
def test_unclear_labels_are_refused_by_name(names):
    with pytest.raises(InputError, match=rf"'{names[0]}'.*parameter benign"):
        Detector().fit(np.eye(4), names * 2)


def test_a_model_remembers_how_its_labels_were_read(command, tmp_path):
    frame, labels = table_of(600, 0)
    path, output = tmp_path / "safe.csv", tmp_path / "safe.qae"
    frame.with_columns(label=np.where(labels, "Threat", "Safe")).write_csv(path)
    with pytest.raises(InputError, match=r"'Safe', 'Threat'.*--benign"):
        command("train", path, "-o", output)
    command("train", path, "--benign", "Safe", "--steps", 100, "-o", output)
    assert evaluate_files(Model.load(output), Inputs([path])).evaluation.confusion.accuracy > 0.95


def test_repeated_rows_keep_every_family_and_conflicts_are_told(command, tmp_path):
    rows = [(x, label) for x in range(4) for label in ("benign", "scan", "scan", "flood")]
    pl.DataFrame(rows * 3, ["x", "label"], orient="row").write_csv(tmp_path / "a.csv")
    told = command("train", tmp_path / "a.csv", "--steps", 5, "-o", tmp_path / "a.qae")
    assert Model.load(tmp_path / "a.qae").families.names == ("flood", "scan")
    assert "Warning most distinct rows come both as benign and as attacks" in told
