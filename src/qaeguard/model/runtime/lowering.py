"""A model's stages as the float32 arrays that the scorer and the ONNX export run."""

from typing import NamedTuple

import numpy as np

from qaeguard.features.encoding import Lookup
from qaeguard.model.novelty import Novelty
from qaeguard.model.stages import Classifier
from qaeguard.quantum.compression import compression
from qaeguard.quantum.program import Program
from qaeguard.quantum.simd import GROUP, LANES

TINY = 1e-35  # Keeps a squared norm from zero.


class Circuits(NamedTuple):
    """A classifier as float32 arrays.

    Attributes:
        projector: latent probability k is Σ shares[r] (projector[r] · x)² over owners[r] = k.
        standard: (2, latent) the inputs are probabilities × standard[0] + standard[1].
        factors: (monomials, degree) the inputs that each monomial multiplies.
        coefficients: (angles, monomials).
        initial: the first slots of the kernel's program.
        form: the observable as a lower triangle (slots, slots) or, if `linear`, as a row
            (1, slots).
        angles: how many the kernel has.
    """

    projector: np.ndarray
    owners: np.ndarray
    shares: np.ndarray
    standard: np.ndarray
    factors: np.ndarray
    coefficients: np.ndarray
    initial: np.ndarray
    form: np.ndarray
    angles: int
    linear: bool
    bias: float


class Tables(NamedTuple):
    """Look-ups in groups of one column's amplitudes, which a bin holds side by side.

    Attributes:
        routes: (groups, 1 + GROUP) the column, and the place of each amplitude.
        values: (groups, bins × GROUP).
    """

    routes: np.ndarray
    values: np.ndarray


def padded(array: np.ndarray, *axes: int) -> np.ndarray:
    """Fill some axes up to a multiple of four with zeros."""
    widths = [(0, -size % 4 * (axis in axes)) for axis, size in enumerate(array.shape)]
    return np.ascontiguousarray(np.pad(array, widths), np.float32)


def triangles(matrices: np.ndarray) -> np.ndarray:
    """Return padded lower triangles T with xᵀ T x = xᵀ M x, for symmetric M (..., k, k)."""
    lower = np.tril(matrices) + np.tril(matrices, -1)
    return padded(lower, lower.ndim - 2, lower.ndim - 1)


def novelty_matrix(novelty: Novelty) -> np.ndarray:
    """Return novelty's matrix on a multiple of four amplitudes; those that it gains are trash."""
    if novelty.habits is not None:
        return padded(novelty.habits, 1)
    matrix = padded(novelty.matrix, 0, 1)
    gained = np.arange(len(novelty.matrix), len(matrix))
    matrix[gained, gained] = 1
    return matrix


def panels(matrices: np.ndarray) -> np.ndarray:
    """Cut matrices (..., rows, k) into transposed runs of rows, (..., runs, k, LANES)."""
    *stack, rows, width = matrices.shape
    runs = -(-rows // LANES)
    whole = np.zeros((*stack, runs * LANES, width), np.float32)
    whole[..., :rows, :] = matrices
    return np.ascontiguousarray(whole.reshape(*stack, runs, LANES, width).swapaxes(-1, -2))


def grouped(lookups: dict[int, Lookup], spare: int) -> Tables:
    """Join look-ups, each keyed by its first amplitude's place; gaps go to the place `spare`."""
    members: dict[int, list[tuple[int, np.ndarray]]] = {}
    for first, lookup in lookups.items():
        for place, column in enumerate(lookup.columns.tolist()):
            members.setdefault(column, []).append((first + place, lookup.tables[place]))
    groups = [
        (column, own[at : at + GROUP])
        for column, own in members.items()
        for at in range(0, len(own), GROUP)
    ]
    width = max((lookup.tables.shape[1] for lookup in lookups.values()), default=0)
    routes = np.full((len(groups), 1 + GROUP), spare, np.uint32)
    values = np.zeros((len(groups), width * GROUP), np.float32)
    for group, (column, own) in enumerate(groups):
        routes[group, 0] = column
        for k, (place, table) in enumerate(own):
            routes[group, 1 + k], values[group, k::GROUP] = place, table
    return Tables(routes, values)


def classifier_arrays(classifier: Classifier, size: int) -> tuple[Circuits, Program]:
    """Lower a classifier for rows of `size` amplitudes; the others are zero."""
    autoencoder, feature_map = classifier.autoencoder, classifier.feature_map
    encoder = compression(autoencoder.ansatz.circuit, autoencoder.n_latent, classifier.noise)
    projector, readout = encoder.squares(autoencoder.angles)
    used = readout[:-1].any(axis=0)
    readout = readout[:-1, used]
    space = feature_map.space(classifier.noise)
    program, outputs = space.evolution.program, space.evolution.outputs
    order = np.argsort(program.slots)
    factors = program.factors[order]
    if classifier.noise:
        form = padded((space.from_matrix(classifier.observable)[order] * factors)[None], 1)
    else:
        re, im = classifier.observable.real, classifier.observable.imag
        live = np.block([[re, -im], [im, re]])[np.ix_(outputs[order], outputs[order])]
        form = triangles(live * np.outer(factors, factors))
    initial = np.zeros(form.shape[1], np.float32)
    initial[: space.initial.size] = space.initial[0]
    circuits = Circuits(
        projector[used, :size].astype(np.float32),
        np.abs(readout).argmax(axis=0).astype(np.uint32),
        readout.sum(axis=0).astype(np.float32),
        (np.array([np.ones(len(readout)), -feature_map.center]) / feature_map.spread).astype(
            np.float32
        ),
        feature_map.ansatz.monomials.factors,
        feature_map.ansatz.coefficients(feature_map.weights).astype(np.float32),
        initial,
        form,
        feature_map.ansatz.circuit.n_angles,
        bool(classifier.noise),
        float(classifier.bias),
    )
    return circuits, program.astype(np.float32)
