"""ONNX Runtime against `Model.assess`."""

import json

import numpy as np
import onnx
import polars as pl
import pytest

from qaeguard.errors import InputError
from qaeguard.export.onnx import to_onnx
from qaeguard.model.settings import Settings
from qaeguard.training.calibration import calibrate
from qaeguard.training.pipeline import train

KINDS = [
    "default",
    "budgeted",
    "hardware",
    "paper",
    "noisy",
    "noisy paper",
    "benign-only",
    "habits",
]


def run(model, frame):
    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(model))
    feed = {}
    for entry in json.loads(session.get_modelmeta().custom_metadata_map["inputs"]):
        column = frame[entry["feature"]]
        filled = column.fill_null(entry["missing"]) if "missing" in entry else column.cast(float)
        feed[entry["input"]] = filled.to_numpy()
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same(model, frame):
    found, expected = run(model, frame), model.assess(frame).frame()
    assert list(found) == expected.columns
    np.testing.assert_allclose(found["score"], expected["score"], rtol=2e-3, atol=1e-7)
    for name in expected.columns[1:]:
        assert found[name].tolist() == expected[name].cast(pl.String).fill_null("").to_list()
    return found


def awkward(model, rows=400):
    """Values on and just under the bins' edges, and missing, extreme and unseen ones."""
    random, columns = np.random.default_rng(0), {}
    for column in model.discretiser.columns:
        if column.edges is None:
            pool = pl.Series([*column.vocabulary, None, "never seen", "é"])
        else:
            odd = np.repeat([np.nan, np.inf, -np.inf, 1e308, -1e308, -0.0], 10)
            pool = pl.Series([*column.edges, *np.nextafter(column.edges, -np.inf), *odd])
        columns[column.name] = pool.gather(random.integers(len(pool), size=rows))
    return pl.DataFrame(columns)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_matches(trained, flows, kind):
    model = trained(kind)
    usual, strange = assert_same(model, flows.features), assert_same(model, awkward(model))
    assert len({*usual["verdict"], *strange["verdict"]}) > 1
    assert_same(model, flows.features.clear(1))


@pytest.mark.parametrize("rows", [0, 1])
def test_the_smallest_batches(trained, flows, rows):
    assert_same(trained("default"), flows.features.head(rows))


@pytest.mark.parametrize("columns", [["score", "score_", "t0"], ["verdict", ""], ["t0", ""]])
def test_any_names_and_kinds_of_column(columns):
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=90) for name in ("score", "score_", "t0")}
    words = {
        name: [["", "a", None][i] for i in random.integers(3, size=90)] for name in ("verdict", "")
    }
    frame = pl.DataFrame({name: (numbers | words)[name] for name in columns})
    assert_same(train(frame, np.arange(90) % 2, Settings.of("hardware", steps=20)), frame)


@pytest.mark.parametrize("kind", ["budgeted", "benign-only"])
def test_rounding_does_not_flip_the_flow_that_set_a_threshold(trained, flows, kind):
    for row in range(8):
        flow = flows.features[row]
        model = calibrate(
            trained(kind), flow, 0.1, weights=np.array([1000.0]), known_benign=True
        ).model
        assert assert_same(model, flow)["verdict"] == "benign"


def test_every_node_has_a_name_of_its_own(trained):
    """ONNX Runtime 1.18 to 1.21 do not load the paper's preset otherwise."""
    names = [node.name for node in onnx.load_from_string(to_onnx(trained("paper"))).graph.node]
    assert all(names)
    assert len(set(names)) == len(names)


def test_only_standard_operators(trained):
    nodes = onnx.load_from_string(to_onnx(trained("default"))).graph.node
    assert {node.domain for node in nodes} == {"", "ai.onnx.ml"}


def test_noisy_loading_is_refused(trained):
    with pytest.raises(InputError, match="noisy loading"):
        to_onnx(trained("noisy loading"))
