from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.flows import Flows
from qaeguard.jobs.sampling import Reservoir


def part(values, labels, families):
    identity = pl.DataFrame({"file": "f", "line": np.arange(len(values))})
    named = pl.Series(families, dtype=pl.String)
    return Flows(pl.DataFrame({"x": values}), np.array(labels, np.int8), named, identity, "table")


@given(st.integers(0, 1000))
def test_the_sample_is_bounded_unbiased_and_keeps_what_is_rare_or_repeated(seed):
    random, reservoir = np.random.default_rng(seed), Reservoir(seed, capacity=2000)
    for number in range(10):
        values = np.r_[random.random(3000), np.full(500, 7.0), 10.0 + number]
        families = [None] * 1000 + ["flood"] * 2500 + ["rare"]
        reservoir.add(part(values, [family is not None for family in families], families))
        assert reservoir.features.height <= 3000
    held = reservoir.features.hstack(reservoir.marks)
    assert reservoir.sampled
    assert held.filter(family="rare")["weight"].to_list() == [1.0] * 10
    assert held.filter(x=7.0)["weight"].sum() == 5000
    assert held.filter(label=0)["weight"].sum() == pytest.approx(10_000, rel=0.15)
    assert held.filter(family="flood")["weight"].sum() == pytest.approx(25_000, rel=0.15)


def test_repeats_alone_need_no_sampling():
    reservoir = Reservoir(0, capacity=100)
    for _ in range(5):
        reservoir.add(part(np.arange(200.0) % 50, [0] * 200, [None] * 200))
    assert not reservoir.sampled
    assert reservoir.marks["weight"].to_list() == [20.0] * 50


def test_the_silence_between_captures_does_not_thin_the_daily_rate():
    reservoir, hour = Reservoir(0), np.linspace(0, 3600, 100)
    for start in (1.7e9, 1.7e9 + 90 * 86_400):
        flows = part(hour, [0, 0, 0, 1] * 25, [None] * 100)
        connections = pl.DataFrame({"time": start + hour})
        reservoir.add(replace(flows, connect=lambda given=connections: (given, None)))
    assert reservoir.traffic.benign_per_day == pytest.approx(75 * 24)
