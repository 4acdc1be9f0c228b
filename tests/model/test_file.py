"""The model file: whole, stable, and refused when damaged."""

import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard import InputError, Model
from qaeguard.features.encoding import ZScore
from qaeguard.model import storage
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train

STORED = Path(__file__).parent / "stored"


def rewritten(model, change):
    """Return the model's file after `change` has had its JSON and its other members."""
    with zipfile.ZipFile(io.BytesIO(storage.pack(model))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_saved_model_is_the_same_model(model, traffic, tmp_path):
    model.save(tmp_path / "a.qae")
    for copy in (Model.load(tmp_path / "a.qae"), pickle.loads(pickle.dumps(model))):
        assert copy.digest == model.digest
        assert copy.assess(traffic.features).frame().equals(model.assess(traffic.features).frame())


@pytest.mark.parametrize(
    "stored", ["v1-default", "v1-paper", "v1-benign-only", "v2-default", "v3-default", "v4-default"]
)
def test_a_stored_file_gives_the_scores_that_it_gave(stored):
    version, name = stored.split("-", 1)
    expected = pl.read_csv(STORED / f"{version}.csv")
    seen = Model.load(STORED / f"{stored}.qae").assess(expected).frame()
    np.testing.assert_allclose(seen["score"], expected[f"{name} score"], atol=1e-3)
    assert seen["verdict"].to_list() == expected[f"{name} verdict"].to_list()


def test_an_older_file_keeps_its_digest():
    path = STORED / "v1-default.qae"
    assert Model.load(path).digest == hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_file_does_not_grow_with_the_rows(model, synthetic):
    flows = synthetic(30_000, 1)
    larger = train(flows.features, flows.labels, Settings(steps=600), families=flows.families)
    assert len(storage.pack(larger)) < 1.1 * len(storage.pack(model))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_cut_or_changed_file_is_refused_or_unharmed(model, place, flip):
    content = bytearray(storage.pack(model))
    place = int(place * len(content))
    with pytest.raises(InputError, match="cut short or damaged"):
        storage.from_bytes(Model, bytes(content[:place]))
    content[place] ^= flip
    try:
        opened = storage.from_bytes(Model, bytes(content))
    except InputError:
        return
    assert opened.digest == model.digest  # The byte was one that zip does not use.


def test_a_newer_file_says_to_upgrade(model):
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        storage.from_bytes(Model, rewritten(model, lambda d, _: d.update(version=99)))


@pytest.mark.parametrize("array", [np.array([{}]), np.zeros((3, 3)), np.full(64, 999)])
@pytest.mark.parametrize("field", ["columns", "tables"])
def test_pickles_and_arrays_that_do_not_fit_are_refused(model, field, array):
    def swap(document, members):
        np.save(buffer := io.BytesIO(), array)
        members[document["model"]["lookup"][field]] = buffer.getvalue()

    with pytest.raises(InputError, match="damaged"):
        storage.from_bytes(Model, rewritten(model, swap))


@pytest.mark.parametrize("changes", [{}, {"classifier": None, "lookup": None}])
def test_an_encoding_that_no_stage_has_room_for_is_refused(model, changes):
    zscore = ZScore(np.zeros(len(model.features)), np.ones(len(model.features)))
    with pytest.raises(InputError, match="do not fit together"):
        replace(model, zscore=zscore, families=None, known_attacks=None, **changes)


def test_a_failed_save_keeps_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    (tmp_path / "a.qae").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        model.save(tmp_path / "a.qae")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("classifier", "bias", float("nan")),
        ("thresholds", "novel", 0.0),
        ("thresholds", "spread", 0.0),
        ("thresholds", "attack", float("inf")),
        ("thresholds", "decision_p90", 0.0),
        ("score", "formula", "other"),
        ("score", "margin_weight", -1.0),
    ],
)
def test_impossible_numbers_are_refused(model, part, name, value):
    content = rewritten(model, lambda document, _: document["model"][part].update({name: value}))
    with pytest.raises(InputError, match="damaged"):
        storage.from_bytes(Model, content)


def test_an_older_file_gives_reasons_without_counts():
    flows = pl.read_csv(STORED / "v3.csv").filter(pl.col("default verdict") != "benign")
    texts = Model.load(STORED / "v3-default.qae").reason_texts(flows)
    assert texts.str.contains("the typical benign value is").all()
