"""Consent, budget and resuming, against a stand-in for IBM's service."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.accounts import InvalidAccountError
from qiskit_ibm_runtime.exceptions import IBMRuntimeError

from qaeguard.devices import Device, DeviceError, estimate, open_device
from qaeguard.devices.journal import Journal, Record, job_key
from qaeguard.devices.local import LocalSampler
from qaeguard.errors import InputError


def sent(folder):
    return len(list((folder / "service").iterdir()))


@pytest.mark.parametrize("options", [{}, {"confirm": lambda plan: False}, {"budget": 3}])
def test_no_job_goes_out_without_consent(double, tmp_path, options):
    device = double.device(tmp_path, **options)
    for attempt in (device.run, lambda work: work(device)):
        with pytest.raises(DeviceError, match="stopped before"):
            attempt(double.score)
    assert sent(tmp_path) == 0


def test_one_question_covers_both_stages_and_nothing_is_paid_twice(double, tmp_path):
    asked = []
    first = double.device(tmp_path, confirm=lambda plan: not asked.append(plan)).run(double.score)
    assert asked == [estimate([4, 4], 64, "ibm_double")]
    assert asked[0].seconds == pytest.approx(4 * 2 + 8 * 64 * 0.00035)
    again = double.device(tmp_path)
    assert again.plan(double.score).paid == 8
    np.testing.assert_array_equal(again.run(double.score), first)
    assert sent(tmp_path) == 4
    for change in ({"shots": 32}, {"seed": 1}, {"mitigate": True}, {"layout": [4, 3, 2]}):
        assert double.device(tmp_path, **change).plan(double.score).paid == 0


def test_a_confirmation_ends_with_its_run(double, tmp_path):
    answers = iter([True, False])
    service = double.Service(tmp_path / "service", fates={0: "ERROR"})
    device = double.device(tmp_path, service, confirm=lambda plan: next(answers))
    with pytest.raises(DeviceError, match="gave no result"):
        device.run(double.score)
    with pytest.raises(DeviceError, match="not confirmed"):
        double.score(device)
    assert sent(tmp_path) == 1


def test_the_budget_holds_when_jobs_cost_more_than_estimated(double, tmp_path):
    service = double.Service(tmp_path / "service", usage=6)
    device = double.device(tmp_path, service, budget=13)
    with pytest.raises(DeviceError, match="only 1 s of the budget"):
        device.run(double.score)
    assert [job.record["limit"] for job in service.jobs()] == [7, 13]
    assert device.budget.spent == pytest.approx(12)


@pytest.mark.parametrize(("fate", "total"), [("ERROR", 5), ("CANCELLED", 5), ("QUOTA", 4)])
def test_after_a_failure_only_the_rest_is_sent(double, tmp_path, fate, total):
    service = double.Service(tmp_path / "service", fates={2: fate})
    with pytest.raises(DeviceError, match="run the same again"):
        double.device(tmp_path, service, budget=60).run(double.score)
    device = double.device(tmp_path, budget=5)
    assert device.plan(double.score).jobs == 2
    device.run(double.score)
    assert sent(tmp_path) == total


@pytest.mark.parametrize(("point", "before"), [("sending-1", 1), ("sent-1", 2), ("result-2", 3)])
def test_a_killed_run_sends_no_job_again(double, tmp_path, point, before):
    killed = subprocess.run([sys.executable, double.__file__, tmp_path, point])
    assert (killed.returncode, sent(tmp_path)) == (-signal.SIGKILL, before)
    device = double.device(tmp_path, budget=60)
    assert device.plan(double.score).jobs == 4 - before
    resumed = device.run(double.score)
    assert sent(tmp_path) == 4
    (whole := tmp_path / "whole").mkdir()
    np.testing.assert_array_equal(resumed, double.device(whole, budget=60).run(double.score))


def test_a_job_that_cannot_be_found_is_not_paid_for_again(double, tmp_path):
    service = double.Service(tmp_path / "service", fates={0: "ERROR"})
    with pytest.raises(DeviceError):
        double.device(tmp_path, service, budget=60).run(double.score)
    (tmp_path / "service" / "0.json").unlink()
    with pytest.raises(DeviceError, match="cannot be looked up"):
        double.device(tmp_path, budget=60).run(double.score)
    assert sent(tmp_path) == 0


def test_a_circuit_too_deep_in_the_second_stage_costs_nothing(double, tmp_path):
    def work(device):
        double.score(device)
        basis = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0]
        device.measure(double.library.affine_map(5, 1, 1).circuit, np.ones((1, 5)), basis)

    with pytest.raises(InputError, match=r"too deep.*--preset hardware"):
        double.device(tmp_path, budget=60).run(work)
    assert sent(tmp_path) == 0


def test_an_unknown_sampler_is_treated_as_real(double, tmp_path, monkeypatch):
    monkeypatch.setattr("qaeguard.devices.device.default_folder", lambda: tmp_path / "default")
    unknown = SimpleNamespace(run=LocalSampler().run)
    with pytest.raises(DeviceError, match="confirm it"):
        double.score(Device(unknown))
    double.score(Device(unknown, budget=60))
    assert len(list((tmp_path / "default").iterdir())) == 4


def test_the_real_client_passes_on_our_tag_limit_and_options(double, tmp_path, monkeypatch):
    requests = []

    def turn_away(**request):
        requests.append(request)
        raise IBMRuntimeError("Failed to run program")

    class Backend(IBMBackend):
        target, calibration_id, _instance = double.FAKE.target, None, None
        service = SimpleNamespace(is_local=False, _run=turn_away)

        def __init__(self, name):
            self._configuration = double.FAKE.configuration()
            BackendV2.__init__(self, name=name)

        def __getattr__(self, name):
            raise AttributeError(name)

    account = SimpleNamespace(backend=Backend)
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: account)
    device = open_device(
        "ibm_double", budget=50, twirling=True, dynamical_decoupling=True, journal=tmp_path
    )
    with pytest.raises(DeviceError, match="did not take a job"):
        device.run(double.score)
    (request,), (record,) = requests, tmp_path.glob("*.json")
    options = request["options"]
    options = options if isinstance(options, dict) else vars(options)
    assert options["job_tags"] == [json.loads(record.read_text())["tag"]]
    assert options["max_execution_time"] == 50
    assert "samplex" in json.dumps(request["inputs"])


def test_an_account_error_does_not_quote_the_account(monkeypatch):
    def refuse():
        raise InvalidAccountError("Invalid token: made-up-token")

    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", refuse)
    with pytest.raises(DeviceError, match="save_account") as caught:
        open_device("ibm_double")
    assert "made-up-token" not in str(caught.value)


def test_ten_minutes_score_800_flows():
    assert estimate([800, 800]).seconds < 600 < estimate([850, 850]).seconds


def test_records_of_format_1_open_and_others_are_named(tmp_path):
    journal = Journal(tmp_path)
    journal.path("a").write_text('{"version": 1, "tag": "t", "job_id": "j", "counts": [[1, 3]]}')
    assert journal.read("a") == Record("t", "j", [[1, 3]])
    for text, message in [('{"version": 2}', "upgrade"), ('{"vers', "damaged"), ("[]", "damaged")]:
        journal.path("a").write_text(text)
        with pytest.raises(InputError, match=message):
            journal.read("a")


def test_a_key_ignores_rounding_and_nothing_else():
    key = job_key(["a"], np.array([0.3, 0.0]))
    assert key == job_key(["a"], np.array([0.1 + 0.2, -0.0]))
    assert key != job_key(["a"], np.array([0.3, 1e-6]))
    assert key != job_key(["a"], np.array([[0.3, 0.0]]))
