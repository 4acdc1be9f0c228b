"""Consent, cost, quota and waiting, with the installed client on a stand-in for IBM's server."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit_ibm_runtime.accounts import InvalidAccountError
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

from qaeguard.devices import CostEstimate, Device, DeviceError, backends, estimate, open_device
from qaeguard.devices.budget import Budget
from qaeguard.devices.local import LocalSampler
from qaeguard.errors import InputError
from qaeguard.quantum.executor import Simulator

TWIRLED = {"twirling": {"enable_gates": True, "enable_measure": True}}


@pytest.fixture
def serve(double, tmp_path):
    return lambda **options: double.Server(tmp_path / "server", **options)


def agree(cost):
    return True


@pytest.mark.parametrize("options", [{}, {"confirm": lambda cost: False}, {"budget": 3}])
def test_no_job_goes_out_without_consent(double, serve, tmp_path, options):
    device = double.device(tmp_path, **options)
    for attempt in (device.run, lambda work: work(device)):
        with pytest.raises(DeviceError, match="stopped before"):
            attempt(double.score)
    assert not serve().jobs


def test_a_real_backend_in_place_of_a_sampler_needs_consent(double, serve):
    with pytest.raises(DeviceError, match="confirm it"):
        double.score(Device(double.sampler(serve()).backend()))


def test_one_question_covers_both_stages_and_nothing_is_paid_twice(double, serve, tmp_path):
    asked = []
    first = double.device(tmp_path, confirm=lambda cost: not asked.append(cost)).run(double.score)
    assert [cost.jobs for cost in asked] == [len(serve().jobs)]
    again = double.device(tmp_path)
    assert again.plan(double.score).paid == 8
    np.testing.assert_array_equal(again.run(double.score), first)
    assert len(serve().jobs) == asked[0].jobs
    changes = [{"shots": 32}, {"seed": 1}, {"mitigate": True}, {"layout": [4, 3, 2]}, {"copies": 1}]
    for change in changes:
        assert double.device(tmp_path, **change).plan(double.score).paid == 0


def test_a_confirmation_ends_with_its_run(double, serve, tmp_path):
    answers, server = iter([True, False]), serve(fates={0: "Failed"})
    device = double.device(tmp_path, server, confirm=lambda cost: next(answers))
    with pytest.raises(DeviceError, match="gave no result"):
        device.run(double.score)
    with pytest.raises(DeviceError, match="not confirmed"):
        double.score(device)
    assert len(server.jobs) == 1


@pytest.mark.parametrize(
    ("delay", "shots", "client"), [(250e-6, 1000, {}), (4e-3, 1000, {}), (4e-3, 16, TWIRLED)]
)
def test_the_estimate_is_what_the_client_sends(double, serve, tmp_path, delay, shots, client):
    server = serve(delay=delay)
    device = double.device(tmp_path, server, client=client, shots=shots, budget=100)
    cost, result = device.plan(double.score), device.run(double.score)
    assert cost.executions == sum(job["executions"] for job in server.jobs)
    assert cost.executions == cost.circuits * device.shots
    # The server bills the repetition delay alone, and these circuits last 5 to 20 µs.
    durations = (cost.seconds - sum(job["seconds"] for job in server.jobs)) / cost.executions
    assert 5e-6 < durations < 20e-6
    np.testing.assert_allclose(result, double.score(Simulator()), atol=0.35)


def test_the_samplers_own_repetition_delay_counts(double, tmp_path):
    usual, slow = (
        double.device(tmp_path, client={"execution": {"rep_delay": delay}}).plan(double.score)
        for delay in (None, 450e-6)
    )
    assert slow.seconds - usual.seconds == pytest.approx(200e-6 * usual.executions)


@given(st.integers(1, 100_000), *[st.just("auto") | st.integers(1, 300)] * 2)
def test_twirling_rounds_shots_as_the_client_does(shots, blocks, size):
    twirling = SimpleNamespace(
        **TWIRLED["twirling"], num_randomizations=blocks, shots_per_randomization=size
    )
    options = SimpleNamespace(twirling=twirling, dynamical_decoupling=SimpleNamespace(enable=False))
    sent = backends.shots_sent(SimpleNamespace(options=options), shots)
    assert sent == np.prod(calculate_twirling_shots(shots, blocks, size))


@pytest.mark.parametrize("consent", [{"budget": 24}, {"confirm": agree}])
def test_pending_bills_count_at_their_time_limits(double, serve, tmp_path, consent):
    server = serve(billing=False, dearer=2.9)
    device = double.device(tmp_path, server, copies=1, **consent)
    assert device.plan(double.score).limit == 24
    device.run(double.score)
    assert [job["limit"] for job in server.jobs] == [6] * 4
    assert device.budget.spent == 24
    server.billing = True
    device.budget.collect_bills()
    assert device.budget.spent == pytest.approx(sum(job["seconds"] for job in server.jobs))


def test_a_budget_is_held_until_its_bills_arrive(double, serve, tmp_path):
    server = serve(billing=False)
    device = double.device(tmp_path, server, copies=1, budget=20)
    device.run(double.score)
    with pytest.raises(DeviceError, match="20 s are held for pending bills"):
        double.two_stages(double.rows(1), device)
    server.billing = True
    double.two_stages(double.rows(1), device)
    assert len(server.jobs) == 6


def test_a_job_far_over_its_estimate_is_ended_within_the_agreed_cost(double, serve, tmp_path):
    server = serve(dearer=4)
    with pytest.raises(DeviceError, match=r"time limit.*larger budget"):
        double.device(tmp_path, server, copies=1, confirm=agree).run(double.score)
    assert [job["seconds"] for job in server.jobs] == [6]
    double.device(tmp_path, server, copies=1, budget=48).run(double.score)


@given(
    st.lists(st.tuples(st.integers(1, 4096), st.floats(0.01, 1), st.booleans()), min_size=1),
    st.floats(1, 10),
)
def test_no_bills_within_their_limits_exceed_the_budget_or_stop_the_run(jobs, room):
    costs = [CostEstimate.of_job("device", circuits, 64, 3e-4) for circuits, _, _ in jobs]
    whole = sum(costs, CostEstimate("device"))
    budget, billed = Budget(room * whole.whole_seconds, None), 0
    budget.approve(whole)
    for cost, (_, used, prompt) in zip(costs, jobs, strict=True):
        budget.collect_bills()
        budget.approve(cost)
        charge = budget.charge(cost, limited=True)
        assert charge.seconds >= cost.seconds
        billed += used * charge.seconds
        charge.bill = lambda bill=used * charge.seconds * prompt: bill
    assert billed <= budget.spent + 1e-9 <= budget.seconds + 2e-9


@pytest.mark.parametrize("quota", [0, 5])
def test_a_short_quota_is_refused_before_consent(double, serve, tmp_path, quota):
    server, asked = serve(quota=quota), []
    with pytest.raises(DeviceError, match=f"only {quota} s of the account's quota"):
        double.device(tmp_path, server, confirm=asked.append).run(double.score)
    assert not asked and not server.jobs


def test_a_quota_that_runs_out_midway_stops_the_run(double, serve, tmp_path):
    server = serve(quota=9, dearer=2.5)
    with pytest.raises(DeviceError, match="account's quota"):
        double.device(tmp_path, server, copies=1, budget=60).run(double.score)
    assert [job["state"]["status"] for job in server.jobs] == ["Completed"] * 2


def test_past_the_quota_the_client_warns_and_the_job_waits(double, serve):
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    with pytest.warns(UserWarning, match="will not run"):
        job = double.sampler(serve(quota=0)).run([circuit])
    assert job.status() == "QUEUED"


def test_a_queued_job_is_announced_and_survives_ctrl_c(double, serve, tmp_path, caplog):
    caplog.set_level(logging.INFO, "qaeguard")
    server = serve(stages=["Queued", "Queued", KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        double.device(tmp_path, server, copies=1, budget=60).run(double.score)
    assert "Job 0 is queued. Ctrl-C leaves it with IBM" in caplog.text
    assert "Job 0 stays with IBM" in caplog.records[-1].getMessage()
    double.device(tmp_path, copies=1, budget=60).run(double.score)
    assert len(server.jobs) == 4


def test_a_circuit_too_deep_in_the_second_stage_costs_nothing(double, serve, tmp_path):
    def work(device):
        double.score(device)
        basis = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0]
        device.measure(double.library.affine_map(5, 1, 1).circuit, np.ones((1, 5)), basis)

    with pytest.raises(InputError, match=r"too deep.*--preset hardware"):
        double.device(tmp_path, budget=60).run(work)
    assert not serve().jobs


def test_an_unknown_sampler_is_treated_as_real(double, tmp_path, monkeypatch):
    monkeypatch.setattr("qaeguard.devices.device.default_folder", lambda: tmp_path / "default")
    unknown = SimpleNamespace(run=LocalSampler().run)
    with pytest.raises(DeviceError, match="confirm it"):
        double.score(Device(unknown))
    device = Device(unknown, budget=60)
    double.score(device)
    assert len(list((tmp_path / "default").iterdir())) == 4
    assert device.budget.spent == pytest.approx(estimate([4, 4]).seconds)


def test_an_account_error_does_not_quote_the_account(monkeypatch):
    def refuse():
        raise InvalidAccountError("Invalid token: made-up-token")

    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", refuse)
    with pytest.raises(DeviceError, match="save_account") as caught:
        open_device("ibm_double")
    assert "made-up-token" not in str(caught.value)


def test_the_rule_of_thumb_gives_800_unpacked_flows_in_ten_minutes():
    assert estimate([800, 800]).seconds < 600 < estimate([850, 850]).seconds
