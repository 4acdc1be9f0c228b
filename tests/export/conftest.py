import logging
import sys
from functools import cache

import pytest

import qaeguard
from qaeguard.cli import main
from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train

_PAPER = {"preset": "paper", "rows": 40, "encoder_steps": 25, "steps": 2, "shots": 0}
_KINDS = {
    "default": {"steps": 60},
    "budgeted": {"steps": 60, "false_alarms": 0.001},
    "hardware": {"preset": "hardware", "steps": 100},
    "paper": _PAPER,
    "noisy paper": {**_PAPER, "noise": 0.001},
    "noisy": {"preset": "hardware", "steps": 120, "noise": 0.002},
    "noisy loading": {"preset": "hardware", "steps": 1, "noise": 0.002, "noisy_loading": True},
    "benign-only": {"benign_only": True},
    "habits": {"benign_only": True, "habits": True},
}


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "conn.log"
    write_zeek(synthetic_traffic(800, seed=0), path)
    return qaeguard.read(path)


@pytest.fixture(scope="session")
def trained(flows):
    """Gives a small model of each kind."""

    @cache
    def model(kind):
        settings = Settings.of(**_KINDS[kind])
        return train(flows.features, flows.labels, settings, families=flows.families)

    return model


@pytest.fixture
def command(trained, tmp_path, monkeypatch, capsys, caplog):
    """Runs a verb on a model of some kind, and gives the exit status, the output and the errors."""

    def run(verb, kind, *arguments):
        trained(kind).save("model.qae")
        monkeypatch.setattr(sys, "argv", ["qaeguard", verb, "model.qae", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    caplog.set_level(logging.INFO, "qaeguard")  # These three undo what `main` does to the log.
    monkeypatch.setattr(logging.getLogger("qaeguard"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("qaeguard"), "propagate", True)
    monkeypatch.chdir(tmp_path)
    return run
