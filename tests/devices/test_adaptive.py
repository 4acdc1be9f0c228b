"""Adaptive shots: who gets more, what the pooled result is worth, and what it may cost."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.devices import adaptive, open_device


def noisy(measured, random):
    """Return a measurement of rows that hold their true decision, with a deviation of 8 a shot."""

    def measure(rows, round_):
        measured[round_.number] = rows[:, 0]
        error = 8 / round_.shots**0.5
        return rows[:, 0] + random.normal(0, error, len(rows)), np.full(len(rows), error)

    return measure


@given(st.integers(8, 500), st.integers(1, 100_000))
def test_rounds_reach_the_most_shots_and_each_costs_a_part_of_the_first(first, more):
    _, *later = adaptive.rounds(first, first + more)
    assert sum(round_.shots for round_ in later) == more
    assert all(0 < round_.shots * round_.share <= 3 / 8 * first for round_ in later)


def test_only_doubtful_rows_are_measured_again_and_their_verdicts_come_right():
    truth, measured = np.repeat([-12, 3 - 1.6, 3 + 1.6, 18], [4800, 200, 200, 4800]), {}
    measure = noisy(measured, np.random.default_rng(0))
    decisions, errors = adaptive.measure_in_rounds(
        measure, truth[:, None], 3, adaptive.rounds(64, 1024)
    )
    assert set(measured[1]) == {3 - 1.6, 3 + 1.6}
    assert set(np.round(64 / errors**2)) == {64, 256, 1024}
    # The first round alone gets about 22 of the 400 wrong.
    assert np.sum((decisions > 3) != (truth > 3)) <= 2
    assert np.std((decisions - truth) / errors) == pytest.approx(1, abs=0.05)


def test_a_round_takes_no_more_than_its_share():
    measured = {}
    measure = noisy(measured, np.random.default_rng(0))
    adaptive.measure_in_rounds(measure, np.zeros((320, 1)), 0, adaptive.rounds(64, 1024))
    assert [len(rows) for rows in measured.values()] == [320, 40, 10]
    assert adaptive.in_doubt(np.array([2.0, -1, 9, 1]), np.array([1, 1, 1, 2]), 0).tolist() == [
        3,
        1,
        0,
    ]


@pytest.mark.parametrize(("threshold", "jobs"), [(0.25, 6), (2, 2)])
def test_the_plan_is_the_most_that_a_run_costs(double_module, tmp_path, threshold, jobs):
    def work(device):
        return device.decide(double_module.decisions, double_module.rows(24), threshold)

    server, asked = double_module.Server(tmp_path / "server", delay=4e-3), []
    device = double_module.device(
        tmp_path, server, shots=1024, confirm=lambda cost: not asked.append(cost)
    )
    device.run(work)
    (plan,) = asked
    assert (plan.jobs, len(server.jobs)) == (6, jobs)
    assert sum(job["executions"] for job in server.jobs) <= plan.executions
    assert plan.seconds - plan.optional_seconds <= 1.01 * sum(job["seconds"] for job in server.jobs)
    assert double_module.device(tmp_path, server, shots=1024).plan(work).jobs == 0


@pytest.mark.parametrize(
    ("name", "options", "rows", "shots_a_row"),
    [
        ("fake_manila", {}, 320, 64 + 192 / 8 + 768 / 32),
        ("fake_manila", {"first_shots": 1024}, 320, 1024),
        ("fake_manila", {}, 4, 1024),
        ("aer", {}, 320, 1024),
        ("aer", {"first_shots": 256}, 320, 256 + 768 / 8),
    ],
)
def test_rounds_are_the_default_on_a_chip_where_they_save_time(
    double_module, name, options, rows, shots_a_row
):
    def work(device):
        device.decide(double_module.decisions, double_module.rows(rows), 0.25)

    plan = open_device(name, copies=1, **options).plan(work)
    assert plan.executions == 2 * rows * shots_a_row
