"""The SVM's dual, solved on a Gram matrix or, by working sets, on any number of states.

With β = α y, it maximises Σ βᵢ yᵢ − ½ βᵀ K β subject to Σ βᵢ = 0 and 0 ≤ αᵢ ≤ costᵢ.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from qaeguard.quantum.embedding import Embedding
from qaeguard.quantum.jit import kernel
from qaeguard.training.primal import expectations, mixture, near_solution

TOLERANCE = 1e-3  # The largest violation of optimality that is left, as in libsvm.
_NEWCOMERS = 256  # Violators that each side adds to a working set.
_MAX_FREE = 1024  # Free support vectors that stay in it.
_CROWD = 4000  # With more new support vectors than this, the primal gives a better start.
_NEAR = 0.1  # Rows this near the margin become candidates along with those inside it.
_CANDIDATES = 4000  # The fewest rows that are tried first; all others are only scanned.


class Dual(NamedTuple):
    """A solution: the coefficients β (rows,), the bias, and the objective's value."""

    coefficients: np.ndarray
    bias: float
    loss: float


class Repair(NamedTuple):
    """What it took to make a Gram matrix positive semi-definite."""

    lowest_eigenvalue: float
    relative_change: float


@kernel
def _optimise_pairs(
    gram: np.ndarray,
    diagonal: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    beta: np.ndarray,
    residual: np.ndarray,
    tolerance: float,
) -> None:
    """Sequential minimal optimisation with second-order choice; residual is y − K β."""
    size = len(beta)
    i, j, step = 0, 0, 0.0
    for _ in range(1000 * size):
        top, bottom, best, first = -np.inf, np.inf, 0.0, 0
        for k in range(size):
            residual[k] -= step * (gram[i, k] - gram[j, k])
        for k in range(size):
            if residual[k] > top and beta[k] < high[k]:
                top, first = residual[k], k
        i = first
        for k in range(size):
            gap = top - residual[k] if beta[k] > low[k] else 0.0
            bottom = min(bottom, top - gap)
            curvature = max(diagonal[i] + diagonal[k] - 2 * gram[i, k], 1e-12)
            if gap * abs(gap) > best * curvature:
                best, j, step = gap * gap / curvature, k, gap / curvature
        if not top - bottom >= tolerance:
            return
        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        step = min(step, room_i, room_j)
        beta[i] = high[i] if step == room_i else beta[i] + step
        beta[j] = low[j] if step == room_j else beta[j] - step
    for k in range(size):
        residual[k] -= step * (gram[i, k] - gram[j, k])


def _with_diagonal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.ascontiguousarray(gram, np.float64), np.array(gram.diagonal(), np.float64)


def _bounds(signs: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    limits = np.asarray(signs * costs, np.float64)
    return np.minimum(limits, 0), np.maximum(limits, 0)


def _bias_and_gap(
    residual: np.ndarray, can_rise: np.ndarray, can_fall: np.ndarray
) -> tuple[float, float]:
    top = residual.max(where=can_rise, initial=-np.inf)
    bottom = residual.min(where=can_fall, initial=np.inf)
    free = can_rise & can_fall
    return float(residual[free].mean() if free.any() else (top + bottom) / 2), float(top - bottom)


def solve_gram(
    gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, *, tolerance: float = TOLERANCE
) -> Dual:
    """Solve the dual on a Gram matrix (rows, rows), for signs ±1 and costs (rows,)."""
    low, high = _bounds(signs, costs)
    beta, residual = np.zeros(len(signs)), signs.astype(np.float64)
    _optimise_pairs(*_with_diagonal(gram), low, high, beta, residual, tolerance)
    bias, _ = _bias_and_gap(residual, beta < high, beta > low)
    return Dual(beta, bias, float(beta @ (signs + residual) / 2))


def _largest(values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(among)
    return rows if len(rows) <= count else rows[np.argpartition(values[rows], -count)[-count:]]


def _refine(
    space: Embedding,
    states: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    beta: np.ndarray,
) -> tuple[Dual, np.ndarray]:
    """Solve from a feasible β: the worst violators join the free support vectors, in turns."""
    low, high = _bounds(signs, costs)
    observable = mixture(space, states, beta)
    while True:
        residual = signs - expectations(space, states, observable)
        can_rise, can_fall = beta < high, beta > low
        bias, gap = _bias_and_gap(residual, can_rise, can_fall)
        if not gap >= TOLERANCE:
            return Dual(beta, bias, float(beta @ (signs + residual) / 2)), observable
        chosen = [
            _largest(residual, can_rise & (residual >= bias), _NEWCOMERS),
            _largest(-residual, can_fall & (residual <= bias), _NEWCOMERS),
            _largest(np.abs(residual - bias), can_rise & can_fall, _MAX_FREE),
        ]
        rows = np.unique(np.concatenate(chosen))
        members, moved = states[rows], beta[rows]
        gram, target = _with_diagonal(space.gram(members)), max(TOLERANCE, gap / 10) / 2
        _optimise_pairs(*gram, low[rows], high[rows], moved, residual[rows], target)
        observable = observable + space.mixture(members, moved - beta[rows])
        beta[rows] = moved


def solve_states(
    space: Embedding,
    states: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    *,
    guess: np.ndarray | None = None,
) -> tuple[Dual, np.ndarray]:
    """Solve the dual on all rows' `states`; see `solve_lazily`."""
    scan = partial(expectations, space, states)
    return solve_lazily(space, states.__getitem__, scan, signs, costs, guess=guess)


def solve_lazily(
    space: Embedding,
    states_of: Callable[[np.ndarray], np.ndarray],
    scan: Callable[[np.ndarray], np.ndarray],
    signs: np.ndarray,
    costs: np.ndarray,
    *,
    guess: np.ndarray | None = None,
) -> tuple[Dual, np.ndarray]:
    """Solve the dual on all rows, with no rows × rows matrix.

    The solution is one observable W = Σ βᵢ ρᵢ, so a scan for rows that violate optimality costs
    one expectation a row. Only those rows become candidates, and the others keep β = 0.

    Args:
        space: the simulation that made the states.
        states_of: gives the states of some rows.
        scan: gives every row's expectation (rows,) of an observable.
        signs: (rows,) the labels, ±1.
        costs: (rows,) C times each row's weight.
        guess: (rows,) decision values of a near solution, which choose the first candidates.

    Returns:
        The solution, and W.
    """
    beta, active = np.zeros(len(signs)), np.zeros(len(signs), bool)
    draws = np.random.default_rng(0).random(len(signs))
    slack = draws if guess is None else 1 - signs * guess
    expected = 0 if guess is None else 2 * int(np.count_nonzero(slack > 1))
    for side in (signs > 0, signs < 0):
        active[_largest(slack, side, max(_CANDIDATES, 4 * expected) // 2)] = True
        active[_largest(draws, side, _CANDIDATES // 4)] = True  # So that W fits easy rows too.
    while True:
        states = states_of(np.flatnonzero(active))
        problem = states.astype(np.promote_types(states.dtype, float)), signs[active], costs[active]
        start = near_solution(space, *problem) if expected > _CROWD else beta[active]
        dual, observable = _refine(space, *problem, start)
        beta[active] = dual.coefficients
        if not active.all():
            slack = 1 - signs * (scan(observable) + dual.bias)
        violators = ~active & (slack > TOLERANCE / 2)
        if not violators.any():
            return dual._replace(coefficients=beta), observable
        # Where few candidates became support vectors, few of the violators will. Nor will most of
        # those that are only just inside the margin.
        expected = min(int(slack[violators].clip(max=1).sum()), int(np.count_nonzero(beta)))
        active[_largest(slack, ~active & (slack > -_NEAR), int(active.sum()))] = True


def repair(gram: np.ndarray) -> tuple[np.ndarray, Repair]:
    """Return the nearest positive semi-definite matrix: negative eigenvalues become zero."""
    values, vectors = np.linalg.eigh(gram)
    negative = values < 0
    excess = vectors[:, negative] * np.sqrt(-values[negative])
    change = np.linalg.norm(values[negative]) / (np.linalg.norm(values) or 1.0)
    return gram + excess @ excess.T, Repair(float(values[0]), float(change))
