"""The experiments: each is a detector, its settings, and the rows that it trains on."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from qaeguard.model.settings import Settings

NOISE = 0.001  # The one-qubit rate of every "noisy" run; the two-qubit rate is ten times that.
NOISE_SWEEP = (0.0003, NOISE, 0.003)
SHOTS = 1024
SHOTS_SWEEP = (128, SHOTS, 8192, 65_536, 0)
COST_SWEEP = (0.1, 1, 10, 100, 1000)
DEVICE = "fake_fez"

# A key's suffix, what it is called, and the setting that it switches off. Without the trained
# layers' CX gates the states are still entangled, by the loading of the amplitudes.
ABLATIONS = (
    ("no-cx", "no CX in the trained layers", "entangle"),
    ("random-encoder", "untrained encoder", "train_encoder"),
    ("random-kernel", "untrained kernel", "train_kernel"),
)
CLASSICAL = {
    "logistic": "Logistic regression",
    "rbf": "RBF SVM",
    "trees": "Boosted trees",
    "network": "Small neural network",
}
# Ways to read the paper: each key's label, and how it differs from the preset.
READINGS: dict[str, tuple[str, dict[str, int]]] = {
    "paper-latent-1": ("1 latent qubit, 2-qubit kernel", {"latent_qubits": 1}),
    "paper-latent-2": ("2 latent qubits, 4-qubit kernel", {"latent_qubits": 2}),
    "paper": ("3 latent qubits, 4-qubit kernel (the preset)", {}),
    "paper-wide": ("3 latent qubits, 8-qubit kernel", {"kernel_qubits": 8}),
}
# Rows that take, for each seed, the member that did best in cross-validation on the training rows.
# Each has four members, and every member searched equally many settings.
CHOSEN = {
    "tuned": (f"Paper's method, tuned, {SHOTS:,} shots", list(READINGS)),
    "tuned-exact": ("Paper's method, tuned, exact", [f"{key}-exact" for key in READINGS]),
    "classical": ("Classical detector, tuned", list(CLASSICAL)),
}
# The hardware preset, and one size to either side of it.
SIZES: dict[str, dict[str, int]] = {
    "small": {"qubits": 3, "latent_qubits": 2, "reps": 2, "kernel_qubits": 2},
    "hardware": {},
    "large": {"qubits": 6, "reps": 8},
}


@dataclass(frozen=True)
class Method:
    """One row of the results.

    Attributes:
        detector: "quantum", or a variant of it: "device" scores on the simulated device, "shots"
            at several numbers of shots, and "head" by logistic regression on its amplitudes. Else
            "rival", "rival-no-pca", "majority" or a key of `CLASSICAL`.
        settings: of the quantum stages, if it has any.
        rows: whether it trains on a sample, or on the whole file.
    """

    label: str
    detector: str
    settings: Settings | None = None
    rows: Literal["sample", "whole"] = "sample"


def at_noise(rate: float, *, forced: bool = False) -> str:
    """Return the key of the paper preset at a noise rate, with the diagonal forced or not."""
    return f"paper-noise-{rate:g}{'-forced' * forced}" if rate else "paper"


def at_cost(cost: float, shots: int) -> str:
    """Return the key of the paper preset with a fixed C, and without SPSA."""
    return f"sweep-cost-{cost:g}-shots-{shots}"


def at_shots(shots: int) -> str:
    """Return the key of the paper preset with so many shots, and without SPSA."""
    return "paper-random-kernel" if shots == SHOTS else f"sweep-shots-{shots}"


NOISY = at_noise(NOISE)


def _with_ablations(key: str, method: Method) -> dict[str, Method]:
    assert method.settings
    methods = {key: method}
    for suffix, label, switch in ABLATIONS:
        settings = replace(method.settings, **{switch: False})  # type: ignore[arg-type]
        methods[f"{key}-{suffix}"] = replace(
            method, label=f"{method.label}, {label}", settings=settings
        )
    return methods


def _paper(label: str, **changes: Any) -> Method:
    return Method(f"Paper preset{label}", "quantum", Settings.of("paper", **changes))


def _on_samples() -> dict[str, Method]:
    methods = _with_ablations("paper", _paper(""))
    methods["paper-joint"] = _paper(", joint SPSA", optimizer="spsa")
    for key, (label, changes) in READINGS.items():
        methods.setdefault(key, _paper(f", {label}", **changes))
        methods[f"{key}-exact"] = _paper(f", {label}, exact", shots=0, **changes)
    for rate in NOISE_SWEEP:
        methods[at_noise(rate)] = _paper(f", noise {rate:g}", noise=rate)
        label = f", noise {rate:g}, diagonal forced to 1"
        methods[at_noise(rate, forced=True)] = _paper(label, noise=rate, unit_diagonal=True)
    for shots in SHOTS_SWEEP:
        swept = _paper(f", {shots:,} shots", shots=shots, train_kernel=False)
        methods.setdefault(at_shots(shots), swept)
    for shots in (SHOTS, 0):
        for cost in COST_SWEEP:
            label = f", C = {cost:g}, {shots:,} shots"
            methods[at_cost(cost, shots)] = _paper(label, C=cost, shots=shots, train_kernel=False)
    paper = Settings.of("paper")
    methods["rival"] = Method("PCA, QAE and one-class SVM", "rival", paper)
    methods["rival-no-pca"] = Method("QAE and one-class SVM, no PCA", "rival-no-pca", paper)
    methods |= {key: Method(label, key) for key, label in CLASSICAL.items()}
    methods["majority"] = Method("Majority class", "majority")
    methods["default"] = Method("Default preset", "quantum", Settings.of("default"))
    return methods


def _on_whole_files() -> dict[str, Method]:
    default, noisy = Settings.of("default"), Settings.of("default", noise=NOISE, shots=SHOTS)
    methods = _with_ablations("whole", Method("Default preset", "quantum", default, "whole"))
    methods["whole-noisy"] = Method("Default preset, noise and shots", "quantum", noisy, "whole")
    label = "Logistic regression on its learned amplitudes"
    methods["whole-head"] = Method(label, "head", default, "whole")
    for key in ("logistic", "trees"):  # The others' cost grows too fast with the rows.
        methods[f"whole-{key}"] = Method(CLASSICAL[key], key, rows="whole")
    for size, changes in SIZES.items():
        sized = Method(size.capitalize(), "shots", Settings.of("hardware", **changes), "whole")
        methods |= _with_ablations(f"size-{size}", sized)
    return methods


def catalogue(*, device: bool) -> dict[str, Method]:
    """Return every method by its key, in the order of the tables."""
    methods = _on_samples() | _on_whole_files()
    if device:
        methods["device-paper"] = Method("Paper preset", "device", Settings.of("paper"))
        methods["device"] = Method("Hardware preset", "device", Settings.of("hardware"), "whole")
    return methods
