"""Untrained stages, as the settings describe them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Autoencoder, FeatureMap
from qaeguard.quantum import library
from qaeguard.quantum.ansatz import Ansatz
from qaeguard.quantum.program import check_size

_LATENT_QUBITS = 4
_FIRST_SLOPE = 0.3  # The spread of an affine map's first angles, over inputs of unit spread.


class OwnCircuits(NamedTuple):
    """The circuits that a user gives in place of the library's.

    Attributes:
        ansatz: the encoder, which has weights and no inputs.
        feature_map: the kernel's circuit, with an input for each latent probability.
    """

    ansatz: Ansatz | None = None
    feature_map: Ansatz | None = None

    def described_in(self, settings: Settings) -> Settings:
        """Return the settings with the sizes that these circuits fix."""
        if any(self) and settings.benign_only:
            raise InputError("a benign-only model has no classifier to take your circuits")
        if self.ansatz:
            settings = replace(settings, qubits=self.ansatz.circuit.n_qubits, reps=None)
        if self.feature_map:
            inputs = self.feature_map.n_inputs
            if inputs < 2 or inputs.bit_count() != 1:
                raise InputError(
                    "a feature map takes one input for each latent probability, so 2, 4, 8, … "
                    f"inputs; this one has {inputs}. Name its weights in training_parameters"
                )
            settings = replace(settings, latent_qubits=inputs.bit_length() - 1, feature_map=None)
        return settings


LIBRARY_CIRCUITS = OwnCircuits()


def new_autoencoder(
    n_qubits: int, settings: Settings, random: np.random.Generator, ansatz: Ansatz | None = None
) -> Autoencoder:
    """Return an encoder with random angles: RealAmplitudes, or the user's own `ansatz`."""
    if ansatz is None:
        assert settings.reps, "only the settings of a user's own ansatz have no repetitions"
        ansatz = library.real_amplitudes(n_qubits, settings.reps, entangle=settings.entangle)
    check_size(ansatz.circuit, settings.gate_noise)
    n_latent = settings.latent_qubits or min(_LATENT_QUBITS, n_qubits - 1)
    return Autoencoder(ansatz, random.uniform(-np.pi, np.pi, ansatz.n_weights), n_latent)


def new_feature_map(
    center: np.ndarray,
    spread: np.ndarray,
    settings: Settings,
    random: np.random.Generator,
    ansatz: Ansatz | None = None,
) -> FeatureMap:
    """Return a kernel circuit with random weights.

    Only the affine map standardises its inputs, by `center` and `spread` (n_inputs,).
    """
    n_inputs, entangle = len(center), settings.entangle
    if ansatz is None and settings.feature_map == "affine":
        qubits, layers = settings.kernel_qubits, settings.kernel_reps
        ansatz = library.affine_map(qubits, n_inputs, layers, entangle=entangle)
        weights = random.normal(0, _FIRST_SLOPE / n_inputs**0.5, (qubits * layers, 1 + n_inputs))
        weights[:, 0] = random.uniform(-np.pi, np.pi, len(weights))
    else:
        center, spread, own = np.zeros(n_inputs), np.ones(n_inputs), ansatz is not None
        ansatz = ansatz or library.zz_map(
            n_inputs, settings.kernel_reps, max_qubits=settings.kernel_qubits, entangle=entangle
        )
        if ansatz.n_inputs != n_inputs:
            raise InputError(f"the feature map takes {ansatz.n_inputs} inputs, got {n_inputs}")
        weights = random.uniform(-np.pi, np.pi, ansatz.n_weights)
        if not own:
            weights[-1] = 1.0
    try:
        check_size(ansatz.circuit, settings.gate_noise)
    except InputError as error:
        raise InputError(f"the kernel of {n_inputs} inputs cannot run: {error}") from None
    return FeatureMap(ansatz, weights.ravel(), center, spread)
