"""The fused scorer: from cells to observables in one pass, a tile of rows at a time, in float32.

A tile's amplitudes, latent probabilities and kernel state never leave the first-level cache.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from qaeguard.model.encoding import Lookup, Rows
from qaeguard.model.stages import Classifier
from qaeguard.quantum.compression import compression
from qaeguard.quantum.engine import advance, dot4, new_tile
from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.program import Program
from qaeguard.quantum.simd import LANES, full, load, store


class _Circuits(NamedTuple):
    """A classifier as float32 arrays, with rows in multiples of four.

    Attributes:
        projector: latent probability k is Σ shares[r] (projector[r] · x)² over owners[r] = k.
        standard: (2, latent) the inputs are probabilities × standard[0] + standard[1].
        factors: (monomials, degree) the inputs that each monomial multiplies.
        coefficients: (angles, monomials).
        initial: the first slots of the kernel's program.
        form: the observable as a lower triangle (slots, slots) or, if `linear`, as the first of
            the rows (4, slots).
    """

    projector: np.ndarray
    owners: np.ndarray
    shares: np.ndarray
    standard: np.ndarray
    factors: np.ndarray
    coefficients: np.ndarray
    initial: np.ndarray
    form: np.ndarray
    linear: bool
    bias: float


@routine
def _fill(rows: Rows, start: int, columns: np.ndarray, tables: np.ndarray, x: np.ndarray) -> None:
    """Write a tile's amplitudes: the given ones, or else those of the tables."""
    first, lanes = np.uint64(start), np.uint64(min(LANES, rows.cells.shape[1] - start))
    for k in range(len(rows.given)):
        for lane in range(lanes):
            x[k, lane] = rows.given[k, first + lane]
    for k in range(0 if len(rows.given) else len(columns)):
        column = columns[k]
        for lane in range(lanes):
            x[k, lane] = tables[k, rows.cells[column, first + lane]]


@routine
def _squared_norm(x: np.ndarray, size: int) -> object:
    total = full(x, 1e-35)
    for k in range(size):
        total += load(x, k, 0) * load(x, k, 0)
    return total


@routine
def _form(triangle: np.ndarray, x: np.ndarray) -> object:
    """Return xᵀ T x for a lower triangle T."""
    total = full(x, 0)
    for row in range(0, len(triangle), 4):
        a, b, c, d = dot4(triangle, row, x, 0, row + 4)
        total += (a * load(x, row, 0) + b * load(x, row + 1, 0)) + (
            c * load(x, row + 2, 0) + d * load(x, row + 3, 0)
        )
    return total


@routine
def _multiply(matrix: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, len(matrix), 4):
        products = dot4(matrix, row, x, 0, matrix.shape[1])
        for k in range(4):
            store(out, row + k, 0, products[k])


@routine
def _angles(
    plan: _Circuits, x: np.ndarray, z: np.ndarray, monomials: np.ndarray, angles: np.ndarray
) -> None:
    """From amplitudes to the kernel's angles."""
    n_latent, size = plan.standard.shape[1], plan.projector.shape[1]
    for k in range(n_latent):
        store(z, k, 0, full(z, 0))
    for row in range(0, len(plan.projector), 4):
        products = dot4(plan.projector, row, x, 0, size)
        for k in range(4):
            owner, square = plan.owners[row + k], products[k] * products[k]
            store(z, owner, 0, load(z, owner, 0) + square * plan.shares[row + k])
    scale = 1 / _squared_norm(x, size)
    for k in range(n_latent):
        store(z, k, 0, load(z, k, 0) * scale * plan.standard[0, k] + plan.standard[1, k])
    store(z, n_latent, 0, full(z, 1))
    for monomial in range(len(plan.factors)):
        product = load(z, plan.factors[monomial, 0], 0)
        for k in range(1, plan.factors.shape[1]):
            product *= load(z, plan.factors[monomial, k], 0)
        store(monomials, monomial, 0, product)
    _multiply(plan.coefficients, monomials, angles)


@routine
def _measure_attacks(
    triangle: np.ndarray, x: np.ndarray, size: int, out: np.ndarray, start: int
) -> None:
    """Measure the flows with a positive decision value, which most tiles lack; others get 1."""
    first, attacks = np.uint64(start), 0
    for lane in range(np.uint64(LANES)):
        attacks += out[0, first + lane] > 0
    if attacks:
        store(out, 1, start, _form(triangle, x) / _squared_norm(x, size))
    for lane in range(np.uint64(LANES)):
        out[1, first + lane] = out[1, first + lane] if out[0, first + lane] > 0 else 1


@kernel
def _classify(
    rows: Rows,
    columns: np.ndarray,
    tables: np.ndarray,
    plan: _Circuits,
    program: Program,
    attack_trash: np.ndarray,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    x, z, angles, state = tiles[0], tiles[1], tiles[2], tiles[3]
    for start in range(0, out.shape[1], LANES):
        _fill(rows, start, columns, tables, x)
        _angles(plan, x, z, state, angles)
        for slot in range(len(plan.initial)):
            store(state, slot, 0, full(z, plan.initial[slot]))
        advance(program, angles, 0, state)
        if plan.linear:
            store(out, 0, start, dot4(plan.form, 0, state, 0, len(plan.initial))[0] + plan.bias)
        else:
            store(out, 0, start, _form(plan.form, state) + plan.bias)
        if len(attack_trash):
            _measure_attacks(attack_trash, x, plan.projector.shape[1], out, start)


@kernel
def _observe(
    rows: Rows,
    columns: np.ndarray,
    tables: np.ndarray,
    projector: np.ndarray,
    triangles: np.ndarray,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    x, projected = tiles[0], tiles[1 if len(projector) else 0]
    for start in range(0, out.shape[1], LANES):
        _fill(rows, start, columns, tables, x)
        _multiply(projector, x, projected)
        scale = 1 / _squared_norm(x, projector.shape[1])
        for k in range(len(out)):
            store(out, k, start, _form(triangles[k], projected) * scale)


def _padded(array: np.ndarray, *axes: int, dtype: type = np.float32) -> np.ndarray:
    """Fill some axes up to a multiple of four with zeros."""
    widths = [(0, -size % 4 * (axis in axes)) for axis, size in enumerate(array.shape)]
    return np.ascontiguousarray(np.pad(array, widths), dtype)


def _triangles(matrices: np.ndarray) -> np.ndarray:
    return np.tril(matrices) + np.tril(matrices, -1)


class _Tiles(threading.local):
    """Each thread's own tiles."""

    def __init__(self, count: int, height: int) -> None:
        self.array = new_tile(count * height, np.float32).reshape(count, height, LANES)


class Scorer:
    """A kernel with its arrays; calling it gives expectations (observables, rows)."""

    def __init__(
        self,
        function: Any,
        lookup: Lookup | None,
        arrays: tuple[Any, ...],
        tiles: _Tiles,
        count: int,
    ) -> None:
        lookup = lookup or Lookup(np.empty(0), np.empty((0, 0)))
        columns = np.ascontiguousarray(lookup.columns, np.uint32)
        self._arrays = (columns, np.ascontiguousarray(lookup.tables, np.float32), *arrays)
        self._function, self._tiles, self._count = function, tiles, count

    def __call__(self, rows: Rows) -> np.ndarray:
        size = rows.cells.shape[1]
        out = np.empty((self._count, -(-size // LANES) * LANES), np.float32)
        self._function(rows, *self._arrays, self._tiles.array, out)
        return out[:, :size]


def classifier_arrays(classifier: Classifier, size: int) -> tuple[_Circuits, Program]:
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
        form = (space.from_matrix(classifier.observable)[order] * factors)[None]
    else:
        re, im = classifier.observable.real, classifier.observable.imag
        live = np.block([[re, -im], [im, re]])[np.ix_(outputs[order], outputs[order])]
        form = _triangles(live * np.outer(factors, factors))
    form = _padded(form, 0, 1)
    initial = np.zeros(form.shape[1], np.float32)
    initial[: space.initial.size] = space.initial[0]
    circuits = _Circuits(
        _padded(projector[used, :size], 0),
        _padded(np.abs(readout).argmax(axis=0), 0, dtype=np.uint32),
        _padded(readout.sum(axis=0), 0),
        _padded(np.array([np.ones(len(readout)), -feature_map.center]) / feature_map.spread),
        feature_map.ansatz.monomials.factors,
        _padded(feature_map.ansatz.coefficients(feature_map.weights), 0),
        initial,
        form,
        bool(classifier.noise),
        float(classifier.bias),
    )
    return circuits, program.astype(np.float32)


def classifier_scorer(
    classifier: Classifier, lookup: Lookup | None, size: int, attack_trash: np.ndarray | None = None
) -> Scorer:
    """Give the decision values of rows of `size` amplitudes and, if asked, their attack trash."""
    plan, program = classifier_arrays(classifier, size)
    triangle = _padded(_triangles(np.empty((0, 0)) if attack_trash is None else attack_trash), 0, 1)
    parts = (plan.standard.T, plan.factors, plan.coefficients, plan.initial, triangle)
    tiles = _Tiles(4, 1 + max(size, *map(len, parts)))
    return Scorer(_classify, lookup, (plan, program, triangle), tiles, 1 + bool(len(triangle)))


def observable_scorer(
    lookup: Lookup | None, observables: np.ndarray, projector: np.ndarray | None = None
) -> Scorer:
    """Measure real observables (k, size, size) on normalised amplitudes, or on their projection."""
    projector = np.empty((0, observables.shape[1])) if projector is None else projector
    arrays = _padded(projector, 0), _padded(_triangles(observables), 1, 2)
    return Scorer(_observe, lookup, arrays, _Tiles(2, 4 + max(projector.shape)), len(observables))
