"""A model's circuits as one OpenQASM 3 program, with what turns their counts into a verdict."""

import json
import textwrap
from collections.abc import Sequence

import numpy as np

from qaeguard.devices.openqasm import side_by_side
from qaeguard.errors import require
from qaeguard.export.circuits import SCORING, trained_circuits
from qaeguard.model.model import Model

VERSION = 1
_INPUTS = {
    "a": "Inputs a_k: a flow's loading angles, from "
    "qaeguard.quantum.library.loading_angles(model.amplitudes(features)).",
    "w": "Inputs w_k: as z_k, of a second flow.",
    "z": "Inputs z_k: a flow's latent probabilities, the share of outcome k of the latent circuit.",
}
_DECISION = (
    "With p[k] the share of outcome k of the measurement circuit, and the numbers below: "
    "decision = sum(p[k] * values[k]) + bias. A flow is an attack if decision > threshold."
)


def to_qasm(model: Model, names: Sequence[str] = SCORING) -> str:
    """Return the named circuits, each on qubits `q_NAME` and with bits `NAME` of its own."""
    require("qiskit", extra="ibm", purpose="Writing OpenQASM")
    classifier = model.circuits
    chosen = trained_circuits(classifier, list(names))
    parts = {name.replace("-", "_"): trained for name, trained in chosen.items()}
    angles = [angle for part in parts.values() for angle in part.angles]
    letters = {name[0] for angle in angles for monomial in angle for name in monomial}
    notes = [
        f"qaeguard model {model.digest}",
        "Each circuit has its own registers. Bit 0 is the lowest bit of an outcome.",
        *(f"{name}: {part.meaning}." for name, part in parts.items()),
        *(_INPUTS[letter] for letter in sorted(letters)),
    ]
    if tuple(parts) == SCORING:
        notes.append("Run the program twice: first for z, with any z, then with that z.")
    if classifier.noise:
        notes.append(
            "The model's own numbers need its depolarizing noise after each gate of the encoder "
            f"and the feature map: {classifier.noise.one_qubit:g} on one qubit, "
            f"{classifier.noise.two_qubit:g} on two."
        )
    numbers = {
        "version": VERSION,
        "values": np.linalg.eigh(classifier.observable)[0].tolist(),
        "bias": float(classifier.bias),
        "threshold": float(model.thresholds.attack),
    }
    lines = [line for note in [*notes, _DECISION] for line in textwrap.wrap(note, 97)]
    header = "".join(f"// {line}\n" for line in [*lines, f"decision: {json.dumps(numbers)}"])
    version, body = side_by_side({name: part[:3] for name, part in parts.items()}).split("\n", 1)
    return f"{version}\n{header}{body}"
