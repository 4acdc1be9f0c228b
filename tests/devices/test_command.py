"""`qaeguard score --backend` and training on a sampler, against the stand-in service."""

import io
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import qaeguard
from qaeguard.cli import main
from qaeguard.devices import open_device
from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train

REAL = ["--backend", "ibm_double", "--shots", "256"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds four flows, a shallow model and a deep one."""
    folder = tmp_path_factory.mktemp("command")
    write_zeek(synthetic_traffic(800, seed=0), folder / "train.log")
    write_zeek(synthetic_traffic(4, seed=1, attack_share=0.5), folder / "conn.log")
    flows = qaeguard.read(folder / "train.log")
    for name, changes in {"shallow": {"steps": 300}, "deep": {"steps": 1, "reps": 80}}.items():
        settings = Settings.of("hardware", **changes)
        train(flows.features, flows.labels, settings).save(folder / f"{name}.qae")
    return folder


@pytest.fixture
def server(double, tmp_path):
    return double.Server(tmp_path / "server")


@pytest.fixture
def score(double, server, folder, monkeypatch, capsys, caplog):
    """Runs the command, with `typed` on a terminal if given; returns status, output and errors."""

    def run(*options, model="shallow.qae", typed=None):
        monkeypatch.setattr(sys, "argv", ["qaeguard", "score", model, "conn.log", *options])
        monkeypatch.setattr(sys, "stdin", io.StringIO("yes\n" if typed is None else typed))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: typed is not None)
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    double.stand_in(server, monkeypatch.setattr)
    caplog.set_level(logging.INFO, "qaeguard")  # These three undo what `main` does to the log.
    monkeypatch.setattr(logging.getLogger("qaeguard"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("qaeguard"), "propagate", True)
    monkeypatch.chdir(folder)
    return run


def table(output):
    return pl.read_csv(io.StringIO(output))


@pytest.mark.parametrize(
    ("options", "typed", "message"),
    [
        (REAL, None, "no terminal to confirm it on; state the most to spend with --budget"),
        (REAL, "n\n", "not confirmed"),
        (REAL, "", "not confirmed"),
        ([*REAL, "--budget", "8"], "y\n", "only 8 s of the budget"),
        ([*REAL, "--budget", "0"], "y\n", "only 0 s of the budget"),
        ([*REAL, "--budget", "60", "-o", "out.txt"], None, "must end in .csv"),
        ([*REAL, "--cluster", "anywhere"], None, "does not combine"),
        (["--copies", "2"], None, "--copies needs --backend"),
        (["--budget", "0"], None, "--budget needs --backend"),
        (["--shots", "8", "--mitigate"], None, "--mitigate needs --backend"),
        (["--backend", "fake_fex"], None, "did you mean fake_fez"),
    ],
)
def test_a_refusal_sends_nothing(score, server, options, typed, message):
    status, output, errors = score(*options, typed=typed)
    assert (status, output, server.jobs) == (1, "", [])
    assert message in errors


def test_one_yes_scores_all_and_a_second_run_is_free(score, server):
    status, output, errors = score(*REAL, typed="y\n")
    assert status == 0 and errors.count("for at most 24 device seconds? [y/N]") == 1
    assert "8 circuits and 2,048 shots in 4 jobs on ibm_double, about 9 device seconds" in errors
    assert "The 'latent' circuit runs on 1 line of qubits" in errors
    assert table(output).height == 4
    assert (table(output)["standard_error"] > 0).all()
    assert score(*REAL)[:2] == (0, output)
    assert len(server.jobs) == 4


def test_the_options_reach_the_service(score, server, tmp_path):
    options = ["--mitigate", "--twirling", "--dynamical-decoupling", "--budget", "60"]
    status, _, errors = score(*REAL, *options, "--journal", str(tmp_path / "mine"))
    assert status == 0 and "40 circuits" in errors
    first = server.job(0)
    assert first["limit"] == 12
    assert first["tags"][0] in "".join(path.read_text() for path in (tmp_path / "mine").iterdir())
    sent = first["params"]["quantum_program"]["passthrough_data"]["post_processor"]["options"]
    assert sent["dynamical_decoupling"]["enable"]
    assert sent["twirling"]["enable_gates"] and sent["twirling"]["enable_measure"]
    assert len(list((tmp_path / "mine").glob("*.json"))) == 4


def test_a_deep_model_is_refused(score, server):
    status, _, errors = score(*REAL, "--budget", "60", model="deep.qae")
    assert status == 1 and "--preset hardware" in errors and not server.jobs


def test_a_killed_command_resumes_without_sending_a_job_again(score, server, double, tmp_path):
    options = [*REAL, "--budget", "60", "-o", str(tmp_path / "out.csv")]
    arguments = [server.folder, "sent-2", "score", "shallow.qae", "conn.log", *options]
    killed = subprocess.run([sys.executable, double.__file__, *arguments], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert len(server.jobs) == 3 and not (tmp_path / "out.csv").exists()
    assert list(Path(os.environ["XDG_STATE_HOME"]).glob("qaeguard/jobs/*.json"))
    status, _, errors = score(*options)
    assert status == 0 and "6 measurements are already paid for" in errors
    assert len(server.jobs) == 4 and pl.read_csv(tmp_path / "out.csv").height == 4


def test_aer_is_called_simulated_and_is_seeded(score):
    status, output, errors = score("--backend", "aer", "--twirling")
    assert status == 0 and "aer is simulated" in errors and "Simulating, at no cost" in errors
    assert score("--backend", "aer")[1] == output != score("--backend", "aer", "--seed", "1")[1]


def test_aer_agrees_with_exact_scoring_within_its_errors(folder):
    model, flows = Model.load(folder / "shallow.qae"), qaeguard.read(folder / "conn.log")
    sampled = model.assess(flows.features, open_device("aer", shots=20_000))
    misses = np.abs(sampled.decision - model.assess(flows.features).decision)
    assert (misses < 5 * sampled.error).all()


def test_the_missing_extra_is_named(score, monkeypatch):
    monkeypatch.setattr("qaeguard.errors.find_spec", lambda module: None)
    assert "qaeguard[ibm]" in score("--backend", "aer")[2]


def test_exact_scoring_imports_nothing_of_devices(folder):
    arguments = ["-X", "importtime", "-m", "qaeguard", "score", "shallow.qae", "conn.log"]
    run = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    modules = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0 and "polars" in modules
    assert not modules & {"qiskit", "onnx", "sklearn", "qaeguard.devices", "qaeguard.export"}


def paper(executor):
    x = np.random.default_rng(0).normal(size=(6, 4))
    tiny = {"latent_qubits": 1, "reps": 1, "encoder_steps": 4, "steps": 1, "batches": 1}
    return train(x, np.arange(6) % 2, Settings.of("paper", **tiny), executor=executor)


def test_the_papers_route_trains_on_a_sampler():
    device = open_device("aer", shots=256)
    sampled = paper(device)
    assert set(device.circuits) == {"swap_test", "latent", "fidelity"}
    assert sampled.history.kernel_diagonal == 1 and sampled.history.support_vectors


def test_training_on_the_service_asks_first_and_pays_once(double_module, tmp_path):
    asked = []
    first = paper(double_module.device(tmp_path, confirm=lambda plan: not asked.append(plan)))
    jobs = len(list((tmp_path / "server").iterdir()))
    assert len(asked) == 1 and asked[0].jobs >= jobs > 0
    assert paper(double_module.device(tmp_path)).digest == first.digest
