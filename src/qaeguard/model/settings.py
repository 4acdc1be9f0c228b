"""Everything that defines a training run. A preset is a set of values for these fields.

Each setting is declared here alone: `Detector` makes its parameters from these fields, and the
command line its options.
"""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from qaeguard.errors import InputError

if TYPE_CHECKING:
    from qaeguard.quantum.circuit import Noise

NOVELTY_BUDGET = 0.001
RUN, ALARMS, CIRCUITS, TRAINING, NOISE = "Run", "Alarms", "Circuits", "Training", "Noise"


def _setting(
    default: Any,
    group: str,
    text: str,
    *,
    low: float | None = None,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Any:
    """Declare a setting with its group, the sentence that describes it, and what it may be."""
    details = {"group": group, "text": text, "low": low, "high": high, "choices": choices}
    return field(default=default, metadata=details)


@dataclass(frozen=True)
class Settings:
    """The settings of a model. The defaults are those of the `default` preset.

    `reps` is None in a model with the user's own ansatz, and `feature_map` in one with their map.
    """

    preset: str = _setting("default", RUN, "The preset: default, paper or hardware.")
    seed: int = _setting(0, RUN, "The seed of every random choice.", low=0)
    rows: int | None = _setting(None, RUN, "Use a stratified sample of this many rows.", low=2)
    benign_only: bool = _setting(False, RUN, "Learn what is usual from benign or unlabelled flows.")

    false_alarms: float | None = _setting(
        None, ALARMS, "The share of benign flows that may raise an alarm.", low=1e-9, high=0.5
    )
    trim: bool | None = _setting(
        None, ALARMS, "Leave out what looks like hidden attacks; on unless labels name attacks."
    )
    novelty: bool = _setting(True, ALARMS, "Measure novelty beside the classifier.")
    habits: bool | None = _setting(
        None, ALARMS, "Use a finer novelty score, for benign flows known to hide no attacks."
    )

    encoding: str = _setting(
        "learned", CIRCUITS, "How a flow becomes amplitudes.", choices=("learned", "paper")
    )
    qubits: int | None = _setting(None, CIRCUITS, "The encoder's qubits.", low=2, high=10)
    latent_qubits: int | None = _setting(None, CIRCUITS, "The qubits that it keeps.", low=1, high=8)
    reps: int | None = _setting(10, CIRCUITS, "The encoder's repetitions.", low=1, high=200)
    feature_map: str | None = _setting(
        "affine", CIRCUITS, "The kernel's circuit.", choices=("affine", "zz")
    )
    kernel_qubits: int = _setting(
        5, CIRCUITS, "The kernel's qubits; the ZZ map takes one an input at most.", low=1, high=8
    )
    kernel_reps: int = _setting(3, CIRCUITS, "The feature map's repetitions.", low=1, high=20)
    entangle: bool = _setting(True, CIRCUITS, "Keep the CX gates of the trained layers.")

    optimizer: str = _setting(
        "adam", TRAINING, "What trains the circuits.", choices=("adam", "cobyla+spsa", "spsa")
    )
    steps: int | None = _setting(None, TRAINING, "Steps of Adam or SPSA.", low=0, high=10**7)
    encoder_steps: int = _setting(150, TRAINING, "Evaluations of COBYLA.", low=0, high=10**6)
    batch_size: int | None = _setting(None, TRAINING, "Rows in a mini-batch.", low=1, high=65_536)
    batches: int = _setting(5, TRAINING, "Mini-batches in one of COBYLA's steps.", low=1, high=1000)
    train_encoder: bool = _setting(True, TRAINING, "Train the encoder's angles.")
    train_kernel: bool = _setting(True, TRAINING, "Train the feature map's weights.")
    swap_weight: float = _setting(
        0.5, TRAINING, "The weight of the SWAP test's loss in Adam's.", low=0, high=1000
    )
    C: float | None = _setting(None, TRAINING, "The SVM's cost.", low=1e-6, high=1e6)
    spsa_a: float | None = _setting(None, TRAINING, "SPSA's rate; it is calibrated if unset.")
    spsa_c: float = _setting(0.2, TRAINING, "SPSA's perturbation.", low=1e-9)
    spsa_alpha: float = _setting(0.602, TRAINING, "The decay of SPSA's rate.")
    spsa_gamma: float = _setting(0.101, TRAINING, "The decay of SPSA's perturbation.")
    spsa_stability: float = _setting(0.0, TRAINING, "Steps that delay the rate's decay.", low=0)

    noise: float = _setting(0.0, NOISE, "The one-qubit depolarizing rate.")
    two_qubit_noise: float | None = _setting(
        None, NOISE, "The two-qubit rate; ten times the one-qubit rate if unset."
    )
    noisy_loading: bool = _setting(False, NOISE, "Put noise on the loading gates too.")
    shots: int = _setting(0, NOISE, "Shots a circuit; 0 is exact.", low=0, high=10**9)
    unit_diagonal: bool = _setting(False, NOISE, "Force a measured K(x, x) to 1.")
    device_noise: float = _setting(
        0.0, NOISE, "Train Adam against losing up to this share of the signal.", low=0, high=0.9
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            low, high, choices = (setting.metadata[key] for key in ("low", "high", "choices"))
            if choices and value not in (*choices, None):
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
            if low is not None and value is not None and not low <= value <= high:
                span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise InputError(f"{name} must be {span}; got {value}")
        if self.noise or self.two_qubit_noise:
            _ = self.gate_noise  # It refuses impossible rates.

    @property
    def gate_noise(self) -> Noise:
        """The noise model; the two-qubit rate is ten times the one-qubit rate unless given."""
        # The command line reads these fields to show its help, which must not wait for NumPy.
        from qaeguard.quantum.circuit import Noise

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
        latent_qubits=3,
        reps=5,
        feature_map="zz",
        kernel_qubits=4,
        kernel_reps=2,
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
        kernel_reps=2,
        swap_weight=0.001,
        shots=256,
        device_noise=0.3,
    ),
}
