"""Logs that are far out of order are sorted, and others are left alone."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.jobs.ordering import in_log_order


def rows(flows):
    return sorted(flows.view(f"V{flows.itemsize}").tolist())


@given(st.integers(0, 2**32), st.integers(100, 4000), st.integers(1, 30))
def test_a_shuffled_log_comes_out_whole_and_in_order(site, seed, run, parts):
    shuffled = np.random.default_rng(seed).choice(site[1], 3000, replace=False)
    ordered = np.concatenate(list(in_log_order(np.array_split(shuffled, parts), run)))
    assert (np.diff(ordered["time"] + ordered["duration"]) >= 0).all()
    assert rows(ordered) == rows(shuffled)


def test_logs_in_the_order_of_starts_or_of_ends_stay_as_they_are(site):
    for log in (site[1], site[1][np.argsort(site[1]["time"])]):
        assert (np.concatenate(list(in_log_order(np.array_split(log, 7), 1000))) == log).all()


def test_no_flows_give_none():
    assert list(in_log_order([])) == []
