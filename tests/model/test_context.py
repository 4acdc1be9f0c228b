"""Models that are trained with context across flows."""

import json

import numpy as np
import polars as pl
import pytest

from qaeguard import InputError, Model, read
from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.hosts.context import Context
from qaeguard.hosts.home import Home
from qaeguard.hosts.packing import pack


def test_the_commands_give_each_flow_its_context(command, tmp_path):
    log, path, scores = tmp_path / "conn.log", tmp_path / "m.qae", tmp_path / "s.parquet"
    traffic = synthetic_traffic(2000, seed=1, rate=0.5)
    write_zeek(traffic, log)
    told = command("train", log, "--context", "--steps", 80, "--split", "time", "-o", path)
    assert "Held out" in told
    model, flows = Model.load(path), read(log)
    assert list(model.flow_features) == flows.features.columns != list(model.features)

    command("score", path, log, "-o", scores)
    context = Context().columns(pack(flows.connections, Home()))
    expected = model.assess(flows.features.hstack(context))
    np.testing.assert_array_equal(pl.read_parquet(scores)["score"], expected.score)
    found = json.loads(command("evaluate", path, log, "--json"))
    assert found["accuracy"] == pytest.approx((expected.detected == flows.labels).mean())

    # A shuffled log is put in order first, so any two shuffles give the same scores.
    results = []
    for seed in range(2):
        write_zeek(traffic.sample(fraction=1, shuffle=True, seed=seed), log)
        command("score", path, log, "-o", scores)
        results.append(pl.read_parquet(scores).sort("flow_id")["score"])
    assert results[0].equals(results[1])


def test_context_needs_times_and_addresses(command, tmp_path):
    (tmp_path / "a.csv").write_text("size,label\n1,benign\n2,attack\n")
    with pytest.raises(InputError, match="needs times and addresses"):
        command("train", tmp_path / "a.csv", "--context", "-o", tmp_path / "m.qae")
