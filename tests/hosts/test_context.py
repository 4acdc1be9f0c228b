"""The context columns: causal, right, bounded, and the same in any batches."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qaeguard.hosts.clock import DAY, HOUR
from qaeguard.hosts.columns import Column
from qaeguard.hosts.context import Context
from qaeguard.hosts.table import rows_in_use

SILENT = {"src_packets": 1.0, "src_bytes": 60.0, "dest_packets": 0.0, "dest_bytes": 0.0}
SMALL = 1 << 12


def columns(packed, context=None):
    frame = (context or Context(SMALL)).columns(packed)
    return frame.rename(lambda name: name.removeprefix("context_"))


def last(packed, context=None):
    return columns(packed, context).row(-1, named=True)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 20_000), max_size=12))
def test_batches_change_nothing_and_later_flows_change_no_earlier_one(site, cuts):
    log, context = site[1][:20_000], Context(SMALL)
    parts = [columns(part, context) for part in np.split(log, sorted(cuts))]
    assert pl.concat(parts).equals(columns(log))


@given(st.lists(st.floats(0, 900), min_size=3, max_size=40))
def test_counters_decay_as_their_definition_says(flows, gaps):
    times = np.cumsum(gaps)
    seen = last(flows([{"time": time} for time in times]))
    ages = times[-1] - times
    assert seen["flows"] == len(times)
    assert seen["span"] == pytest.approx(ages[0], abs=1e-3)
    assert seen["flows_in_minute"] == pytest.approx(np.exp(-ages / 60).sum(), rel=0.01)
    assert seen["flows_in_hour"] == pytest.approx(np.exp(-ages / 3600).sum(), rel=0.01)
    assert seen["bytes_sent_in_hour"] == pytest.approx(900 * seen["flows_in_hour"], rel=1e-4)
    minutes = (times + 1_800_000_000) // 60
    assert seen["active_minutes"] == len(set(minutes[minutes > minutes[-1] - 64]))


def test_a_beacon_has_its_period_and_no_deviation(flows):
    seen = last(flows([{"time": 30.0 * n} for n in range(50)]))
    assert seen["gap"] == pytest.approx(30, rel=1e-4)
    assert seen["gap_deviation"] < 1e-4 and seen["size_deviation"] < 1e-4


def test_fan_out_counts_peers_and_ports_once(flows):
    sweep = [SILENT | {"dest_ip": f"10.0.1.{1 + n % 100}"} for n in range(200)]
    assert last(flows(sweep))["port_failed_peers"] == 100
    ports = [SILENT | {"dest_port": 1 + n % 50} for n in range(200)]
    assert last(flows(ports))["peer_failed_ports"] == 50


@pytest.mark.parametrize(
    ("packets", "size", "back", "back_size", "silent", "refused"),
    [
        (3, 180, 0, 0, 1, 0),
        (3, 180, 3, 120, 0, 1),
        (1, 80, 1, 60, 0, 0),  # A keep-alive.
        (4, 172, 2, 92, 0, 0),  # A handshake without data.
        (9, 2000, 0, 0, 0, 0),  # A tap that sees one direction.
    ],
)
def test_failures_are_told_from_counts(flows, packets, size, back, back_size, silent, refused):
    counts = dict(zip(SILENT, map(float, (packets, size, back, back_size)), strict=True))
    seen = last(flows([counts]))
    assert (seen["silent_share"], seen["refused_share"]) == (silent, refused)


def learnt(flows, rows, conversations=SMALL):
    context = Context(conversations)
    context.columns(flows(rows))
    context.end_baseline()
    return context


HABIT = [{"time": 600.0 * n} for n in range(60)]


@pytest.mark.parametrize("start", [10 * HOUR, 90 * DAY, -90 * DAY])
def test_a_baseline_holds_whenever_the_log_is_from(flows, start):
    rows = [{"time": start}] * 2 + [{"time": start + 9, "dest_ip": "198.51.100.1"}]
    _, usual, stranger = columns(flows(rows), learnt(flows, HABIT))["peer_novelty"]
    assert usual == -1 and stranger > 9


def test_a_peer_joins_the_baseline_after_a_day_unless_it_is_in_quarantine(flows):
    rows = [
        {"time": HOUR * hour, "dest_ip": peer}
        for hour in range(40)
        for peer in ("203.0.113.9", "198.51.100.1")
    ]
    context, novelty = Context(SMALL), []
    for batch in context.batches(flows(rows)):
        novelty += batch.columns[Column.peer_novelty].tolist()
        context.quarantine(batch, np.flatnonzero(batch.flows["peer"][:, 1] % 256 == 1))
    assert novelty[2 * 23] == 0 and novelty[-2:] == [-1, 0]


@pytest.mark.parametrize("varied", ["src_ip", "dest_ip"])
def test_ever_new_keys_fill_the_tables_and_flush_no_baseline(flows, varied):
    context, later = learnt(flows, HABIT, 256), 10 * HOUR
    noise = [
        SILENT | {"time": later + n, varied: f"10.9.{n // 250}.{n % 250}"} for n in range(20_000)
    ]
    context.columns(flows(noise))
    assert len(rows_in_use(context.memory.conversations)) == 256
    assert last(flows([{"time": later + 20_000}]), context)["conversation_novelty"] == -1


@pytest.mark.parametrize("stray", [-400 * DAY, 400 * DAY])
def test_one_stray_time_leaves_the_other_conversations_alone(flows, stray):
    beacon = [{"time": 30.0 * n} for n in range(40)]
    odd = {"time": stray, "src_ip": "10.0.0.6", "dest_ip": "198.51.100.1"}
    assert last(flows([*beacon[:20], odd, *beacon[20:]])) == last(flows(beacon))


def test_a_long_connection_is_no_newer_than_its_start(flows):
    late = {"time": 0.0, "duration": 10 * HOUR, "dest_ip": "198.51.100.1"}
    assert last(flows([*HABIT, late]))["peer_novelty"] == 0
