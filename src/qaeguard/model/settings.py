"""Everything that defines a training run. A preset is a set of values for these fields."""

import math
from dataclasses import dataclass, replace
from typing import Any

from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Noise

NOVELTY_BUDGET = 0.001

_CHOICES = {
    "encoding": ("learned", "paper"),
    "feature_map": ("affine", "zz"),
    "optimizer": ("adam", "cobyla+spsa", "spsa"),
}
_RANGES = {
    "qubits": (2, 10),
    "latent_qubits": (1, 8),
    "reps": (1, 200),
    "kernel_qubits": (1, 8),
    "kernel_reps": (1, 20),
    "steps": (0, 10**7),
    "encoder_steps": (0, 10**6),
    "batch_size": (1, 65_536),
    "batches": (1, 1000),
    "shots": (0, 10**9),
    "rows": (2, math.inf),
    "seed": (0, math.inf),
    "C": (1e-6, 1e6),
    "spsa_c": (1e-9, math.inf),
    "spsa_stability": (0, math.inf),
    "device_noise": (0, 0.9),
    "false_alarms": (1e-9, 0.5),
}


@dataclass(frozen=True)
class Settings:
    """The defaults are the `default` preset; docs/model.md describes each field."""

    preset: str = "default"
    seed: int = 0
    rows: int | None = None
    benign_only: bool = False
    trim: bool | None = None
    novelty: bool = True
    habits: bool | None = None
    false_alarms: float | None = None

    encoding: str = "learned"
    qubits: int | None = None
    latent_qubits: int | None = None
    reps: int = 20
    feature_map: str = "affine"
    kernel_qubits: int = 5
    kernel_reps: int = 2
    entangle: bool = True

    optimizer: str = "adam"
    steps: int | None = None
    encoder_steps: int = 150
    batch_size: int | None = None
    batches: int = 5
    train_encoder: bool = True
    train_kernel: bool = True
    C: float | None = None
    spsa_a: float | None = None
    spsa_c: float = 0.2
    spsa_alpha: float = 0.602
    spsa_gamma: float = 0.101
    spsa_stability: float = 0.0

    noise: float = 0.0
    two_qubit_noise: float | None = None
    noisy_loading: bool = False
    shots: int = 0
    unit_diagonal: bool = False
    device_noise: float = 0.0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise InputError(f"{name} must be {span}; got {value}")
        _ = self.gate_noise

    @property
    def gate_noise(self) -> Noise:
        """The noise model; the two-qubit rate is ten times the one-qubit rate unless given."""
        two_qubit = 10 * self.noise if self.two_qubit_noise is None else self.two_qubit_noise
        return Noise(self.noise, two_qubit, self.noisy_loading)

    @staticmethod
    def of(preset: str = "default", **changes: Any) -> Settings:
        """Return a preset with changes; None leaves the preset's value."""
        if preset not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}; got {preset!r}")
        return replace(PRESETS[preset], **{k: v for k, v in changes.items() if v is not None})


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        preset="paper",
        rows=320,
        novelty=False,
        encoding="paper",
        latent_qubits=2,
        reps=5,
        feature_map="zz",
        optimizer="cobyla+spsa",
        shots=1024,
    ),
    "hardware": Settings(
        preset="hardware",
        novelty=False,
        qubits=4,
        latent_qubits=3,
        reps=4,
        kernel_qubits=3,
        shots=256,
        device_noise=0.3,
    ),
}
