"""Resuming: no job is paid for twice, whatever stopped the run and whatever has changed since."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from qaeguard.devices import DeviceError, lines
from qaeguard.devices.journal import Journal, job_key
from qaeguard.errors import InputError

# Written by release 0.2.1 for `decisions` of 12 rows, in jobs of two rows, with mitigation.
FORMAT_1 = json.loads(Path(__file__).with_name("journal-v1.json").read_text())


class Crash(BaseException):
    """Ends a run as a kill would: nothing handles it."""


@pytest.mark.parametrize(("fate", "total"), [("Failed", 5), ("Cancelled", 5), ("Refused", 4)])
def test_after_a_failure_only_the_rest_is_sent(double, tmp_path, fate, total):
    server = double.Server(tmp_path / "server", fates={2: fate})
    with pytest.raises(DeviceError, match="run the same again"):
        double.device(tmp_path, server, copies=1, budget=60).run(double.score)
    device = double.device(tmp_path, copies=1, budget=6)
    assert device.plan(double.score).jobs == 2
    device.run(double.score)
    assert len(server.jobs) == total


def crashing(server, point):
    def reach(reached):
        if reached == point:
            raise Crash

    server.reach = reach
    return server


@pytest.mark.parametrize("point", ["sending-1", "sent-1", "result-2"])
def test_a_crashed_run_in_rounds_sends_no_job_again(double, tmp_path, monkeypatch, point):
    monkeypatch.setattr("qaeguard.devices.cost.JOB_CIRCUITS", 16)

    def decide(folder, point=None):
        folder.mkdir(exist_ok=True)
        server = crashing(double.Server(folder / "server", delay=4e-3), point)
        device = double.device(folder, server, shots=256, budget=100)
        return device.decide(double.decisions, double.rows(16), 0.25), len(server.jobs)

    with pytest.raises(Crash):
        decide(tmp_path, point)
    resumed, jobs = decide(tmp_path)
    whole, needed = decide(tmp_path / "whole")
    np.testing.assert_array_equal(resumed, whole)
    assert jobs == needed > 2


def test_a_new_calibration_with_fewer_lines_costs_nothing_again(double, tmp_path, monkeypatch):
    work, server = (
        partial(double.two_stages, double.rows(12)),
        partial(double.Server, tmp_path / "server", fake="FakeGuadalupeV2"),
    )
    with pytest.raises(Crash):
        double.device(tmp_path, crashing(server(), "sent-0"), budget=60).run(work)
    copies = double.decode(server().jobs[0]["params"]).items[0].circuit.num_clbits // 2
    monkeypatch.setattr(
        "qaeguard.devices.packing.choose_lines", lambda *given: lines.choose_lines(*given)[:2]
    )
    device = double.device(tmp_path, server(), budget=60)
    assert device.plan(work).paid == 2 * copies > 4
    device.run(work)
    assert double.device(tmp_path, server()).plan(work).paid == 24


def test_a_job_that_cannot_be_found_is_not_paid_for_again(double, tmp_path):
    server = double.Server(tmp_path / "server", fates={0: "Failed"})
    with pytest.raises(DeviceError):
        double.device(tmp_path, server, budget=60).run(double.score)
    (tmp_path / "server" / "0.json").unlink()
    with pytest.raises(DeviceError, match="cannot be looked up"):
        double.device(tmp_path, budget=60).run(double.score)
    assert not server.jobs


@pytest.fixture
def upgraded(double, tmp_path):
    """Returns a device with today's defaults, on the first records of a journal of format 1."""

    def open_with(records, **options):
        (tmp_path / "journal").mkdir()
        for name, record in records:
            (tmp_path / "journal" / name).write_text(json.dumps(record))
        # On so slow a device, starting again in rounds would be cheaper than going on.
        server = double.Server(tmp_path / "server", delay=4e-3)
        return server, double.device(tmp_path, server, shots=1024, mitigate=True, **options)

    return open_with


def test_a_finished_journal_of_format_1_gives_its_results_for_nothing(double, upgraded):
    server, device = upgraded(FORMAT_1["files"].items())
    decisions, _ = device.decide(double.decisions, double.rows(12), 0.25)
    np.testing.assert_allclose(decisions, FORMAT_1["decisions"], atol=1e-12)
    assert not server.jobs


def test_an_unfinished_journal_of_format_1_is_continued(double, upgraded):
    server, device = upgraded(list(FORMAT_1["files"].items())[:7], budget=600)
    decisions, _ = device.decide(double.decisions, double.rows(12), 0.25)
    np.testing.assert_allclose(decisions[:2], FORMAT_1["decisions"][:2], atol=1e-12)
    np.testing.assert_allclose(decisions, FORMAT_1["decisions"], atol=0.15)
    items = [double.decode(job["params"]).items[0] for job in server.jobs]
    assert sum(item.size() * item.circuit.num_clbits // 2 for item in items) == 10


def test_a_job_of_format_1_that_is_still_with_the_service_is_collected(double, upgraded):
    *finished, (name, last) = FORMAT_1["files"].items()
    server, device = upgraded([*finished, (name, last | {"counts": None, "job_id": "0"})])
    # That release sent the rows as one item, and each calibration as an item of its own.
    outcomes = np.array([np.repeat(np.arange(4), row) for row in last["counts"]])
    bits = outcomes[..., None] >> np.arange(2) & 1 == 1
    circuit = double.library.real_amplitudes(2, 1).circuit
    with pytest.raises(Crash):
        sender = double.device(server.folder.parent, crashing(server, "sent-0"), budget=60)
        sender.latent(circuit, np.ones((1, 2)), 2, np.eye(1, 4))
    request = server.job(0)["params"]
    del request["quantum_program"]["passthrough_data"]["post_processor"]["circuits_metadata"]
    server.job_results = lambda job_id: double.encode(
        [{"c": b} for b in (bits[:2], *bits[2:])], request
    )
    decisions, _ = device.decide(double.decisions, double.rows(12), 0.25)
    np.testing.assert_allclose(decisions, FORMAT_1["decisions"], atol=1e-12)
    assert len(server.jobs) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3}', "upgrade"),
        ('{"vers', "damaged"),
        ("[]", "damaged"),
        ('{"version": 2, "tag": "t", "job_id": "j", "counts": [[1, 3]]}', "damaged"),
        ('{"version": 1, "tag": "t", "job_id": "j", "counts": [[0, 0]]}', "damaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, text, message):
    journal = Journal(tmp_path)
    journal.path("a").write_text(text)
    with pytest.raises(InputError, match=message):
        journal.read("a")


def test_a_key_ignores_rounding_and_nothing_else():
    key = job_key(["a"], np.array([0.3, 0.0]))
    assert key == job_key(["a"], np.array([0.1 + 0.2, -0.0]))
    assert key != job_key(["a"], np.array([0.3, 1e-6]))
    assert key != job_key(["a"], np.array([[0.3, 0.0]]))
