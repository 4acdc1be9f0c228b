import importlib.util
from pathlib import Path

import pytest

from qaeguard.devices import cost


@pytest.fixture(autouse=True)
def no_real_service(monkeypatch, tmp_path):
    """Keep every test away from the user's account and state folder."""
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", None)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def double_module():
    path = Path(__file__).with_name("service_double.py")
    spec = importlib.util.spec_from_file_location("service_double", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def double(double_module, monkeypatch):
    """The stand-in for IBM's server, with jobs of two circuits: `score` takes four, unpacked."""
    monkeypatch.setattr(cost, "JOB_CIRCUITS", 2)
    return double_module
