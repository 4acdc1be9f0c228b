"""A model's circuits by name, with the trained weights in place."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from qaeguard.devices.openqasm import Polynomial
from qaeguard.devices.translate import basis_rotation
from qaeguard.errors import InputError
from qaeguard.model.stages import Classifier
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit

SCORING = ("latent", "measurement")


class Trained(NamedTuple):
    """A circuit, each of its angles as a polynomial in the inputs, and the qubits that it reads."""

    circuit: Circuit
    angles: list[Polynomial]
    measured: range
    meaning: str


def _names(letter: str, count: int) -> list[str]:
    """Number inputs with leading zeros, since Qiskit orders parameters by their names."""
    return [f"{letter}_{index:0{len(str(count - 1))}}" for index in range(count)]


def _constants(angles: np.ndarray) -> list[Polynomial]:
    return [{(): angle} for angle in angles.ravel().tolist()]


def _kernel_angles(classifier: Classifier, letter: str) -> list[Polynomial]:
    """Return the feature map's angles in the latent probabilities, not yet standardised."""
    kernel = classifier.feature_map
    names = _names(letter, kernel.ansatz.n_inputs)
    inputs = [
        [((name,), 1 / spread), ((), -center / spread)]
        for name, center, spread in zip(names, kernel.center, kernel.spread, strict=True)
    ]
    angles: list[Polynomial] = [{} for _ in range(kernel.ansatz.circuit.n_angles)]
    for term in kernel.ansatz.terms:
        weight = term.coefficient * prod(kernel.weights[list(term.weights)])
        for choice in product(*(inputs[index] for index in term.inputs)):
            monomial = tuple(sorted(name for factor, _ in choice for name in factor))
            value = float(weight * prod(scale for _, scale in choice))
            angles[term.angle][monomial] = angles[term.angle].get(monomial, 0.0) + value
    return angles


def _loading(classifier: Classifier) -> Trained:
    circuit = library.loading(classifier.autoencoder.ansatz.circuit.n_qubits)
    angles: list[Polynomial] = [{(name,): 1.0} for name in _names("a", circuit.n_angles)]
    return Trained(circuit, angles, range(0), "prepares a flow's amplitudes")


def _encoder(classifier: Classifier) -> Trained:
    encoder = classifier.autoencoder
    meaning = "compresses a state into its lowest qubits"
    return Trained(encoder.ansatz.circuit, _constants(encoder.angles), range(0), meaning)


def _loaded(classifier: Classifier, circuit: Circuit, measured: range, meaning: str) -> Trained:
    """Put the loading before a circuit whose angles are the encoder's."""
    loading = _loading(classifier)
    angles = loading.angles + _encoder(classifier).angles
    return Trained(loading.circuit.then(circuit), angles, measured, meaning)


def _latent(classifier: Classifier) -> Trained:
    encoder = classifier.autoencoder
    meaning = "loading and encoder; the share of outcome k is z_k"
    return _loaded(classifier, encoder.ansatz.circuit, range(encoder.n_latent), meaning)


def _swap_test(classifier: Classifier) -> Trained:
    encoder = classifier.autoencoder
    circuit = library.swap_test(encoder.ansatz.circuit, encoder.n_latent)
    last = range(circuit.n_qubits - 1, circuit.n_qubits)
    return _loaded(classifier, circuit, last, "loading, encoder and SWAP test; the loss is P(1)")


def _trash(classifier: Classifier) -> Trained:
    encoder = classifier.autoencoder
    trash = range(encoder.n_latent, encoder.ansatz.circuit.n_qubits)
    meaning = "loading and encoder; the loss is (1 - P(0)) / 2"
    return _loaded(classifier, encoder.ansatz.circuit, trash, meaning)


def _feature_map(classifier: Classifier) -> Trained:
    circuit = classifier.feature_map.ansatz.circuit
    meaning = "prepares the kernel state of z"
    return Trained(circuit, _kernel_angles(classifier, "z"), range(0), meaning)


def _compute_uncompute(classifier: Classifier) -> Trained:
    circuit = library.compute_uncompute(classifier.feature_map.ansatz.circuit)
    angles = _kernel_angles(classifier, "w") + _kernel_angles(classifier, "z")
    return Trained(circuit, angles, range(circuit.n_qubits), "the kernel of w and z is P(0)")


def _measurement(classifier: Classifier) -> Trained:
    circuit, angles, *_ = _feature_map(classifier)
    rotation, fixed = basis_rotation(np.linalg.eigh(classifier.observable)[1], circuit.n_qubits)
    meaning = "feature map, then into the observable's eigenbasis"
    qubits = range(circuit.n_qubits)
    return Trained(circuit.then(rotation), angles + _constants(fixed), qubits, meaning)


CIRCUITS: dict[str, Callable[[Classifier], Trained]] = {
    "latent": _latent,
    "measurement": _measurement,
    "loading": _loading,
    "encoder": _encoder,
    "swap-test": _swap_test,
    "trash": _trash,
    "feature-map": _feature_map,
    "compute-uncompute": _compute_uncompute,
}


def trained_circuits(classifier: Classifier, names: list[str]) -> dict[str, Trained]:
    """Return the circuits of these names; an entry may hold several, between commas."""
    typed = [name for entry in names for name in entry.split(",")]
    chosen = dict.fromkeys("-".join(name.lower().replace("_", " ").split()) for name in typed)
    if unknown := [name for name in chosen if name not in CIRCUITS]:
        raise InputError(f"there is no circuit {unknown[0]!r}; use {', '.join(CIRCUITS)}")
    return {name: CIRCUITS[name](classifier) for name in chosen}
