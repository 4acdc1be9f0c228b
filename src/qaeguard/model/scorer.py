"""The fused scorer: from cells to observables in one pass, a tile of rows at a time, in float32.

A tile's amplitudes, latent probabilities and kernel state never leave the first-level cache.
"""

import threading
from typing import NamedTuple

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
        forms: (observables, slots, slots) lower triangles, or (1, observables, slots) if `linear`.
    """

    projector: np.ndarray
    owners: np.ndarray
    shares: np.ndarray
    standard: np.ndarray
    factors: np.ndarray
    coefficients: np.ndarray
    initial: np.ndarray
    forms: np.ndarray
    linear: bool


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
def _multiply(matrix: np.ndarray, n_rows: int, x: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, n_rows, 4):
        products = dot4(matrix, row, x, 0, matrix.shape[1])
        for k in range(4):
            store(out, row + k, 0, products[k])


@routine
def _angles(plan: _Circuits, x: np.ndarray, z: np.ndarray, angles: np.ndarray) -> None:
    """From amplitudes to the kernel's angles; `x` is overwritten."""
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
        store(x, monomial, 0, product)
    _multiply(plan.coefficients, len(plan.coefficients), x, angles)


@kernel
def _classify(
    rows: Rows,
    columns: np.ndarray,
    tables: np.ndarray,
    plan: _Circuits,
    program: Program,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    x, z, angles, state = tiles[0], tiles[1], tiles[2], tiles[3]
    for start in range(0, out.shape[1], LANES):
        _fill(rows, start, columns, tables, x)
        _angles(plan, x, z, angles)
        for slot in range(plan.forms.shape[2]):
            store(state, slot, 0, full(z, plan.initial[slot]))
        advance(program, angles, 0, state)
        if plan.linear:
            _multiply(plan.forms[0], len(out), state, z)
        for k in range(len(out)):
            store(out, k, start, load(z, k, 0) if plan.linear else _form(plan.forms[k], state))


@kernel
def _observe(
    rows: Rows,
    columns: np.ndarray,
    tables: np.ndarray,
    triangle: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, out.shape[1], LANES):
        _fill(rows, start, columns, tables, x)
        store(out, 0, start, _form(triangle, x) / _squared_norm(x, len(columns)))


def _padded(array: np.ndarray, *axes: int, dtype: type = np.float32) -> np.ndarray:
    """Fill some axes up to a multiple of four with zeros."""
    widths = [(0, -size % 4 * (axis in axes)) for axis, size in enumerate(array.shape)]
    return np.ascontiguousarray(np.pad(array, widths), dtype)


def _triangles(matrices: np.ndarray) -> np.ndarray:
    return np.tril(matrices) + np.tril(matrices, -1)


class _Kernel(threading.local):
    """Holds the look-up, and each thread's own tiles."""

    def __init__(self, lookup: Lookup | None, tiles: int, height: int) -> None:
        lookup = lookup or Lookup(np.empty(0), np.empty((0, 0)))
        self.columns = np.ascontiguousarray(lookup.columns, np.uint32)
        self.tables = np.ascontiguousarray(lookup.tables, np.float32)
        self.tiles = new_tile(tiles * height, np.float32).reshape(tiles, height, LANES)


def _output(count: int, rows: Rows) -> np.ndarray:
    return np.empty((count, -(-rows.cells.shape[1] // LANES) * LANES), np.float32)


def classifier_arrays(
    classifier: Classifier, size: int, observables: np.ndarray
) -> tuple[_Circuits, Program]:
    """Lower a classifier for `size` amplitudes, to measure Hermitian observables (k, 2ⁿ, 2ⁿ)."""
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
        forms = (space.from_matrix(observables)[:, order] * factors)[None]
    else:
        re, im = observables.real, observables.imag
        live = np.block([[re, -im], [im, re]])[:, outputs[order]][:, :, outputs[order]]
        forms = _triangles(live * np.outer(factors, factors))
    forms = _padded(forms, 1, 2)
    initial = np.zeros(forms.shape[2], np.float32)
    initial[: space.initial.size] = space.initial[0]
    circuits = _Circuits(
        _padded(projector[used, :size], 0),
        _padded(np.abs(readout).argmax(axis=0), 0, dtype=np.uint32),
        _padded(readout.sum(axis=0), 0),
        _padded(np.array([np.ones(len(readout)), -feature_map.center]) / feature_map.spread),
        feature_map.ansatz.monomials.factors,
        _padded(feature_map.ansatz.coefficients(feature_map.weights), 0),
        initial,
        forms,
        bool(classifier.noise),
    )
    return circuits, program.astype(np.float32)


class ClassifierScorer:
    """Measures observables (k, 2ⁿ, 2ⁿ) on the kernel states of rows with `size` amplitudes."""

    def __init__(
        self, classifier: Classifier, lookup: Lookup | None, size: int, observables: np.ndarray
    ) -> None:
        self._plan, self._program = plan, _ = classifier_arrays(classifier, size, observables)
        heights = [size, plan.standard.shape[1], len(plan.factors), len(plan.coefficients)]
        self._own = _Kernel(lookup, 4, 5 + max(*heights, *plan.forms.shape))

    def __call__(self, rows: Rows, count: int = 1) -> np.ndarray:
        """Return the expectations (count, rows) of the first `count` observables."""
        own, out = self._own, _output(count, rows)
        _classify(rows, own.columns, own.tables, self._plan, self._program, own.tiles, out)
        return out[:, : rows.cells.shape[1]]


class ObservableScorer:
    """Measures a real observable (k, k) on the normalised amplitudes of a look-up."""

    def __init__(self, lookup: Lookup, observable: np.ndarray) -> None:
        self._triangle = _padded(_triangles(observable), 0, 1)
        self._own = _Kernel(lookup, 1, len(self._triangle))

    def __call__(self, rows: Rows) -> np.ndarray:
        """Return the expectations (rows,)."""
        own, out = self._own, _output(1, rows)
        _observe(Rows.of(rows.cells), own.columns, own.tables, self._triangle, own.tiles[0], out)
        return out[0, : rows.cells.shape[1]]
