from dataclasses import replace

import pytest

from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.model.settings import PRESETS
from qaeguard.study import controls, methods


@pytest.fixture(scope="session")
def write_capture():
    def write(path, rows=400, seed=0, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_zeek(synthetic_traffic(rows, seed=seed, **options), path)
        return path

    return write


@pytest.fixture(scope="module")
def short_training():
    """Presets with few steps, and short grids. Workers get their settings from this process."""
    changes = {
        "paper": {"steps": 2, "encoder_steps": 6, "reps": 1, "spsa_a": 0.01},
        "default": {"steps": 30, "reps": 2, "qubits": 4, "kernel_qubits": 2, "novelty": False},
        "hardware": {"steps": 30, "qubits": 3, "latent_qubits": 2, "kernel_qubits": 2},
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, fields in changes.items():
            patch.setitem(PRESETS, name, replace(PRESETS[name], **fields))
        for name, grid in controls.GRIDS.items():
            patch.setitem(controls.GRIDS, name, {key: values[:1] for key, values in grid.items()})
        patch.setitem(methods.SIZES, "large", {"qubits": 4})
        yield
