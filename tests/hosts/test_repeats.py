import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.errors import InputError
from qaeguard.hosts.repeats import Repeats
from qaeguard.jobs.ordering import each_once


def once(*parts, **options):
    return np.concatenate(list(each_once(parts, Repeats(**options))))


@given(st.lists(st.integers(0, 49), min_size=1), st.integers(0, 50))
def test_each_flow_stays_once_in_its_first_place(flows, rows, cut):
    distinct = flows([{"time": second + 0.5} for second in range(50)])
    kept = once(distinct[rows[:cut]], distinct[rows[cut:]])
    assert kept.tobytes() == distinct[list(dict.fromkeys(rows))].tobytes()


@pytest.mark.parametrize(
    "change",
    [
        {"time": 0.500002},
        {"src_port": 9},
        {"dest_port": 9},
        {"src_ip": "10.0.0.6"},
        {"dest_ip": "203.0.113.10"},
        {"proto": 17},
        {"duration": 9.0},
        {"src_bytes": 901.0},
        {"dest_bytes": 2501.0},
    ],
)
def test_flows_that_differ_in_anything_all_stay(flows, change):
    first = {"time": 0.5, "src_port": 40_000}
    assert len(once(flows([first, first | change]))) == 2


def test_a_flood_of_equal_flows_in_whole_seconds_stays_a_flood(flows):
    assert len(once(flows([{"src_port": 40_000}] * 1000))) == 500
    assert len(once(flows([{"src_port": None}] * 1000))) == 1000


def test_a_stretch_that_comes_again_too_late_to_be_left_out_is_refused(flows):
    day = flows([{"time": 0.5}]).repeat(50_000)
    day["time"] += np.arange(len(day))
    assert len(once(day, buckets=64)) == len(once(day, day)) == len(day)
    with pytest.raises(InputError, match="comes twice"):
        once(day, day, buckets=64)
