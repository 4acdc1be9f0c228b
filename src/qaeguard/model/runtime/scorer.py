"""The fused scorer: from bins to observables in one pass, a tile of rows at a time, in float32.

A tile's amplitudes, latent probabilities and kernel state never leave the first-level cache.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from qaeguard.features.encoding import Lookup, Rows
from qaeguard.model.families import Families
from qaeguard.model.known_attacks import KnownAttacks
from qaeguard.model.novelty import Novelty
from qaeguard.model.runtime.distinct import distinct
from qaeguard.model.runtime.lowering import (
    TINY,
    Circuits,
    Tables,
    classifier_arrays,
    grouped,
    novelty_matrix,
    padded,
    panels,
    triangles,
)
from qaeguard.model.stages import Classifier
from qaeguard.quantum.engine import advance, new_tile
from qaeguard.quantum.jit import even_grain, kernel, routine, spread, typed
from qaeguard.quantum.program import Program
from qaeguard.quantum.simd import (
    GROUP,
    LANES,
    SUMS,
    dots,
    full,
    load,
    look_up,
    maximum,
    repeats,
    store,
)

DECISION, NOVELTY, SIMILARITY, FAMILY = range(4)  # The rows of a result.
_FEWEST = 256  # Rows for one thread. Waking it for fewer costs more than it saves.


class _Observables(NamedTuple):
    """Lower triangles and projectors, as panels; empty if a model lacks them."""

    novelty: np.ndarray
    habitual: bool  # Then `novelty` holds habits.
    novelty_size: int  # Its amplitudes, filled up to a multiple of four.
    attacks: np.ndarray
    covering: bool  # Then `attacks` holds the states that cover them.
    projector: np.ndarray
    families: np.ndarray


@routine
def _fill(
    bins: np.ndarray,
    given: np.ndarray,
    start: int,
    tables: Tables,
    last: np.ndarray,
    x: np.ndarray,
) -> None:
    """Write a tile's amplitudes, given and looked up. `last` takes the bins of a short tile."""
    first, lanes = np.uint64(start), np.uint64(min(LANES, bins.shape[1] - start))
    for k in range(len(given)):
        for lane in range(lanes):
            x[k, lane] = given[k, first + lane]
    for group in range(len(tables.routes)):
        column = tables.routes[group, 0]
        if lanes < LANES:
            for lane in range(lanes):
                last[0, lane] = bins[column, first + lane]
            values = look_up(tables.values, group, last, 0, 0)
        elif start and repeats(bins, column, start):  # Many columns seldom change.
            for k in range(GROUP):
                value = tables.values[group, np.uint64(GROUP * bins[column, first] + k)]
                store(x, tables.routes[group, 1 + k], 0, full(x, value))
            continue
        else:
            values = look_up(tables.values, group, bins, column, start)
        for k in range(GROUP):
            store(x, tables.routes[group, 1 + k], 0, values[k])


@routine
def _inner(a: np.ndarray, b: np.ndarray, size: int) -> Any:
    """Return a[:size] · b[:size], where `size` is a multiple of four."""
    p = q = r = s = full(a, 0)
    for k in range(0, size, 4):
        p += load(a, k, 0) * load(b, k, 0)
        q += load(a, k + 1, 0) * load(b, k + 1, 0)
        r += load(a, k + 2, 0) * load(b, k + 2, 0)
        s += load(a, k + 3, 0) * load(b, k + 3, 0)
    return (p + q) + (r + s)


@routine
def _multiply(
    panels: np.ndarray, height: int, lower: bool, x: np.ndarray, out: np.ndarray, lone: bool
) -> None:
    """Write `height` rows of M x, for a matrix in `panels` that may be a `lower` triangle.

    A `lone` flow spends the lanes on the matrix's rows instead. Its sums keep their order, so its
    score keeps every bit.
    """
    width = panels.shape[1]
    for first in range(0, height, LANES):
        panel, count = panels[first // LANES], min(LANES, height - first)
        if lone:
            total = full(x, 0)
            for k in range(np.uint64(first + count if lower else width)):
                total += load(panel, k, 0) * x[k, 0]
            store(out, len(out) - 1, 0, total)
            for row in range(count):
                out[first + row, 0] = out[-1, row]
        else:
            for row in range(0, count, SUMS):
                stop = min(first + row + SUMS, width) if lower else width
                products = dots(panel.T, row, x, stop)
                for k in range(SUMS):
                    store(out, first + row + k, 0, products[k])


@routine
def _form(triangle: np.ndarray, x: np.ndarray, scratch: np.ndarray, lone: bool) -> Any:
    """Return xᵀ T x for the panels of a lower triangle T."""
    _multiply(triangle, triangle.shape[1], True, x, scratch, lone)
    return _inner(x, scratch, triangle.shape[1])


@routine
def _nearest(states: np.ndarray, x: np.ndarray, scratch: np.ndarray, lone: bool) -> Any:
    """Return the largest (s · x)² over the panels of some states s."""
    even = odd = full(x, 0)
    for panel in range(len(states)):
        _multiply(states[panel : panel + 1], LANES, False, x, scratch, lone)
        for row in range(0, LANES, 2):
            even = maximum(even, load(scratch, row, 0) * load(scratch, row, 0))
            odd = maximum(odd, load(scratch, row + 1, 0) * load(scratch, row + 1, 0))
    return maximum(even, odd)


@routine
def _novelty(observables: _Observables, x: np.ndarray, scratch: np.ndarray, lone: bool) -> Any:
    matrix, squared = observables.novelty, _inner(x, x, observables.novelty.shape[1])
    others = x[matrix.shape[1] :]
    outside = _inner(others, others, len(others))
    scale = 1 / (squared + outside + TINY)
    if not observables.habitual:
        return (_form(matrix, x, scratch, lone) + outside) * scale
    return 1 - _nearest(matrix, x, scratch, lone) * scale


@routine
def _decide(
    plan: Circuits, program: Program, x: np.ndarray, scale: Any, tiles: np.ndarray, lone: bool
) -> Any:
    """From amplitudes, and one over their squared norm, to the decision value."""
    scratch, z, state = tiles[0], tiles[1], tiles[2]
    n_latent = plan.standard.shape[1]
    for k in range(n_latent):
        store(z, k, 0, full(z, 0))
    _multiply(plan.projector, len(plan.owners), False, x, scratch, lone)
    for row in range(len(plan.owners)):
        owner, square = plan.owners[row], load(scratch, row, 0) * load(scratch, row, 0)
        store(z, owner, 0, load(z, owner, 0) + square * plan.shares[row])
    for k in range(n_latent):
        store(z, k, 0, load(z, k, 0) * scale * plan.standard[0, k] + plan.standard[1, k])
    store(z, n_latent, 0, full(z, 1))
    for monomial in range(len(plan.factors)):
        product = load(z, plan.factors[monomial, 0], 0)
        for k in range(1, plan.factors.shape[1]):
            product *= load(z, plan.factors[monomial, k], 0)
        store(state, monomial, 0, product)
    _multiply(plan.coefficients, plan.angles, False, state, scratch, lone)
    for slot in range(len(plan.initial)):
        store(state, slot, 0, full(z, plan.initial[slot]))
    advance(program, scratch, 0, state)
    if plan.linear:
        _multiply(plan.form, 1, False, state, scratch, lone)
        return load(scratch, 0, 0) + plan.bias
    return _form(plan.form, state, scratch, lone) + plan.bias


@routine
def _any_over(out: np.ndarray, start: int, floor: float) -> bool:
    count = 0
    for lane in range(np.uint64(start), np.uint64(start + LANES)):
        count += out[DECISION, lane] > np.float32(floor)
    return count > 0


@routine
def _similarity(
    observables: _Observables,
    x: np.ndarray,
    scale: Any,
    scratch: np.ndarray,
    out: np.ndarray,
    start: int,
    lone: bool,
) -> None:
    """Write a tile's similarity to known attacks. Past 1 it does not count, so the search ends."""
    states, best = observables.attacks, full(x, 0)
    if not observables.covering:
        store(out, SIMILARITY, start, _form(states, x, scratch, lone) * scale)
        return
    for panel in range(len(states)):
        best = maximum(best, _nearest(states[panel : panel + 1], x, scratch, lone) * scale)
        store(out, SIMILARITY, start, best)
        uncovered = 0
        for lane in range(np.uint64(start), np.uint64(start + LANES)):
            uncovered += (out[DECISION, lane] > 0) & (out[SIMILARITY, lane] < 1)
        if not uncovered:
            return


@routine
def _name(
    observables: _Observables, x: np.ndarray, tiles: np.ndarray, out: np.ndarray, lone: bool
) -> None:
    """Write the place of the family with the largest expectation to `out` (LANES,)."""
    scratch, projected, best = tiles[0], tiles[1], tiles[2]
    _multiply(observables.projector, observables.families.shape[2], False, x, projected, lone)
    store(best, 0, 0, full(x, -np.inf))
    for family in range(len(observables.families)):
        store(best, 1, 0, _form(observables.families[family], projected, scratch, lone))
        for lane in range(len(out)):
            out[lane] = np.float32(family) if best[1, lane] > best[0, lane] else out[lane]
            best[0, lane] = max(best[0, lane], best[1, lane])


@kernel
def _score(
    bins: np.ndarray,
    given: np.ndarray,
    floor: float,
    out: np.ndarray,
    first: int,
    stop: int,
    tables: Tables,
    plan: Circuits | None,
    program: Program,
    observables: _Observables,
    last: np.ndarray,
    tiles: np.ndarray,
) -> None:
    scratch, x = tiles[0], tiles[3]
    strange = x[len(x) - observables.novelty_size :]
    for start in range(first, stop, LANES):
        lone = start + 1 == bins.shape[1]
        _fill(bins, given, start, tables, last, x)
        if len(strange):
            store(out, NOVELTY, start, _novelty(observables, strange, scratch, lone))
        if plan is not None:
            scale = 1 / (_inner(x, x, plan.projector.shape[1]) + TINY)
            store(out, DECISION, start, _decide(plan, program, x, scale, tiles, lone))
            # Most tiles of real traffic hold no attack, and skip the rest.
            if len(observables.attacks) and _any_over(out, start, 0):
                _similarity(observables, x, scale, scratch, out, start, lone)
            for lane in range(np.uint64(start), np.uint64(start + LANES)):
                out[SIMILARITY, lane] = out[SIMILARITY, lane] if out[DECISION, lane] > 0 else 1
            store(out, FAMILY, start, full(x, 0))
            if len(observables.families) and _any_over(out, start, floor):
                _name(observables, x, tiles, out[FAMILY, start : start + LANES], lone)


class _Tiles(threading.local):
    """Each thread's own tiles."""

    def __init__(self, height: int) -> None:
        tiles = new_tile(4 * height, np.float32).reshape(4, height, LANES)
        self.arrays = np.zeros((1, LANES), np.uint16), tiles


class Scorer:
    """Measures all of a model's observables in one pass.

    Args:
        classifier: gives the decision values.
        lookup: its encoding, or else the number of amplitudes that rows give.
        novelty: measured on amplitudes of its own.
        attacks: measured on the classifier's amplitudes where the decision value is positive. The
            similarity is 1 elsewhere.
        families: named on the classifier's amplitudes.
    """

    def __init__(
        self,
        classifier: Classifier | None = None,
        lookup: Lookup | int = 0,
        novelty: Novelty | None = None,
        attacks: KnownAttacks | None = None,
        families: Families | None = None,
    ) -> None:
        size, nothing = lookup if isinstance(lookup, int) else len(lookup.columns), np.empty((0, 0))
        habitual = bool(novelty and novelty.habits is not None)
        strange = novelty_matrix(novelty) if novelty else nothing
        known, covering = (attacks.matrix, attacks.covering) if attacks else (nothing, False)
        observables = _Observables(
            panels(strange if habitual else triangles(strange)),
            habitual,
            -(-len(novelty.lookup.columns) // 4) * 4 if novelty else 0,
            panels(padded(known, 1) if covering else triangles(known)),
            covering,
            panels(families.projector if families else nothing),
            panels(triangles(families.observables if families else np.empty((0, 0, 0)))),
        )
        plan = program = None
        heights = [size, LANES, observables.families.shape[2], observables.novelty.shape[1]]
        if classifier:
            plan, program = classifier_arrays(classifier, size)
            heights += map(
                len, (plan.owners, plan.standard.T, plan.factors, plan.coefficients, plan.initial)
            )
            plan = plan._replace(
                projector=panels(plan.projector),
                coefficients=panels(plan.coefficients),
                form=panels(plan.form),
            )
        # A tile of amplitudes holds the classifier's, zeros, a spare row, and last novelty's.
        spare = max(heights) + 4 + SUMS
        lookups = {} if isinstance(lookup, int) else {0: lookup}
        tables = grouped(lookups | ({spare + 1: novelty.lookup} if novelty else {}), spare)
        self._arrays = tables, plan, program, observables
        self._tiles = _Tiles(spare + 1 + observables.novelty_size)
        # Checking so many types would take a fifth of a lone flow's time.
        empty = np.empty((0, 0), np.float32)
        arguments = (
            empty.astype(np.uint16),
            empty,
            0.0,
            empty,
            0,
            0,
            *self._arrays,
            *self._tiles.arrays,
        )
        self._score = typed(_score, *arguments)
        self._has = bool(classifier), bool(novelty), bool(attacks)

    def measure(self, rows: Rows, named_over: float = math.inf) -> np.ndarray:
        """Return the rows DECISION to FAMILY, filled up to whole tiles.

        Families are named for the decision values over `named_over`.
        """
        out = np.empty((4, -(-rows.bins.shape[1] // LANES) * LANES), np.float32)
        bins = np.ascontiguousarray(rows.bins, np.uint16)
        given = np.ascontiguousarray(rows.given, np.float32)

        def work(first: int, stop: int) -> None:
            self._score(
                bins, given, named_over, out, first, stop, *self._arrays, *self._tiles.arrays
            )

        if (size := out.shape[1]) <= _FEWEST:
            work(0, size)
        else:
            spread(work, size, grain=LANES * even_grain(size // LANES, _FEWEST // LANES, size))
        return out

    def measure_traffic(self, rows: Rows, named_over: float) -> np.ndarray:
        """Return the same (4, rows) for flows as they come, whose repeats are measured once."""
        kept, places = distinct(rows)
        measured = self.measure(kept, named_over)
        return measured[:, : rows.bins.shape[1]] if places is None else measured.take(places, 1)

    def parts(self, measured: Any) -> list[Any]:
        """Return the decision, the novelty and the similarity; None for those not measured."""
        return [part if has else None for part, has in zip(measured, self._has, strict=False)]

    def __call__(self, rows: Rows) -> list[Any]:
        """Return the `parts` (rows,) of some rows."""
        return self.parts(self.measure(rows)[:, : rows.bins.shape[1]])
