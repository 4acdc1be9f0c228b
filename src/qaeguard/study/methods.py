"""The experiments: each is a detector, its settings, and the rows that it trains on."""

from dataclasses import dataclass, replace
from typing import Literal

from qaeguard.model.settings import Settings

NOISE = 0.001  # The one-qubit rate of every "noisy" run; the two-qubit rate is ten times that.
SWEEP = (0.0003, NOISE, 0.003)
SHOTS = 1024
DEVICE = "fake_fez"

# A key's suffix, what it is called, and the setting that it switches off.
ABLATIONS = (
    ("unentangled", "no entanglement", "entangle"),
    ("random-encoder", "untrained encoder", "train_encoder"),
    ("random-kernel", "untrained kernel", "train_kernel"),
)
CLASSICAL = {
    "majority": "Majority class",
    "logistic": "Logistic regression",
    "rbf": "RBF SVM",
    "trees": "Boosted trees",
}


@dataclass(frozen=True)
class Method:
    """One row of the results.

    Attributes:
        detector: "quantum", "device", "rival", or a key of `CLASSICAL`.
        settings: of the quantum stages, if it has any.
        rows: whether it trains and tests on samples, or on the whole files.
    """

    label: str
    detector: str
    settings: Settings | None = None
    rows: Literal["sample", "whole"] = "sample"


def swept(rate: float, *, forced: bool = False) -> str:
    """Return the key of the paper's method at a noise rate, with the diagonal forced or not."""
    return f"paper-noise-{rate:g}{'-forced' * forced}" if rate else "paper"


NOISY = swept(NOISE)


def _with_ablations(key: str, method: Method) -> dict[str, Method]:
    assert method.settings
    methods = {key: method}
    for suffix, label, switch in ABLATIONS:
        settings = replace(method.settings, **{switch: False})  # type: ignore[arg-type]
        methods[f"{key}-{suffix}"] = replace(
            method, label=f"{method.label}, {label}", settings=settings
        )
    return methods


def catalogue(*, device: bool) -> dict[str, Method]:
    """Return every method by its key, in the order of the tables."""

    def paper(label: str, **changes: object) -> Method:
        return Method(f"Paper preset{label}", "quantum", Settings.of("paper", **changes))

    default = Method("Default preset", "quantum", Settings.of("default"))
    methods = _with_ablations("paper", paper(""))
    methods["paper-joint"] = paper(", joint SPSA", optimizer="spsa")
    methods["paper-exact"] = paper(", no shot noise", shots=0)
    for rate in SWEEP:
        methods[swept(rate)] = paper(f", noise {rate:g}", noise=rate)
        label = f", noise {rate:g}, diagonal forced to 1"
        methods[swept(rate, forced=True)] = paper(label, noise=rate, unit_diagonal=True)
    methods["rival"] = Method("PCA, QAE and one-class SVM", "rival", Settings.of("paper"))
    methods["default"] = default
    methods |= {key: Method(label, key) for key, label in CLASSICAL.items()}

    methods |= _with_ablations("whole", replace(default, rows="whole"))
    noisy = Settings.of("default", noise=NOISE, shots=SHOTS)
    methods["whole-noisy"] = Method("Default preset, noise and shots", "quantum", noisy, "whole")
    for key in ("majority", "logistic", "trees"):  # An RBF SVM's cost grows with the rows squared.
        methods[f"whole-{key}"] = Method(CLASSICAL[key], key, rows="whole")
    if device:
        methods["device"] = Method("Hardware preset", "device", Settings.of("hardware"), "whole")
    return methods
