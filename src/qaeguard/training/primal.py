"""A near solution of the SVM's dual, from Newton's method on the primal with a rounded hinge.

Where classes overlap, thousands of support vectors make dual methods crawl. Newton's steps cost one
pass over the rows each, and their number hardly depends on the rows.
"""

import numpy as np

from qaeguard.quantum.embedding import Embedding
from qaeguard.quantum.jit import blocks, mapped

_BLOCK = 2048  # States at a time, which stay in the processor's cache.
_CURVED_ROWS = 900  # The Hessian is sampled from about this many rows.
_MAX_STEPS = 150
_FINEST = 5e-3  # The last width of the hinge's rounded corner.


def expectations(space: Embedding, states: np.ndarray, observable: np.ndarray) -> np.ndarray:
    """Return tr(W ρ) (rows,)."""
    parts = blocks(states, 4 * _BLOCK)
    return np.concatenate(mapped(lambda part: space.expectation(part, observable), parts))


def mixture(space: Embedding, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Σ weightᵢ ρᵢ, from the rows that have weight."""
    parts = blocks(np.flatnonzero(weights), _BLOCK)
    return np.sum([space.mixture(states[rows], weights[rows]) for rows in parts], axis=0)


def _step_length(
    slack: np.ndarray, drift: np.ndarray, costs: np.ndarray, slope: float, curvature: float
) -> float:
    """Bisect the derivative along a step, in which each row's slack falls by its `drift`."""
    now, end = slack.clip(0, 1), (slack - drift).clip(0, 1)
    moving = now != end
    slack, drift, now, pull = slack[moving], drift[moving], now[moving], (costs * drift)[moving]
    low, high, length = 0.0, 1.0, 1.0
    for _ in range(20):
        if slope + curvature * length + pull @ (now - (slack - length * drift).clip(0, 1)) > 0:
            high = length
        else:
            low = length
        if high - low < 0.02 * high:
            break
        length = (low + high) / 2
    return length


def near_solution(
    space: Embedding, states: np.ndarray, signs: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Return feasible dual coefficients β (rows,) near the optimum."""
    random, width = np.random.default_rng(0), 2.0
    beta, slack = np.zeros(len(signs)), np.ones(len(signs))
    observable = dual = mixture(space, states, beta)
    for _ in range(_MAX_STEPS):
        before, beta = beta, signs * costs * (slack / width).clip(0, 1)
        dual = dual + mixture(space, states, beta - before)
        step, shift = dual - observable, beta.sum()  # The gradients by W and b, negated.
        corner = np.flatnonzero((slack > 0) & (slack < width))
        chances = (costs[corner] * (_CURVED_ROWS / (costs[corner].sum() or 1))).clip(max=1)
        drawn = (random.random(len(corner)) < chances) | (len(corner) <= _CURVED_ROWS)
        rows, members = corner[drawn], states[corner[drawn]]
        # Woodbury's identity, with the bias as one more feature.
        softness = width * (chances[drawn] if len(corner) > _CURVED_ROWS else 1) / costs[rows]
        system = space.gram(members) + 1 + np.diag(softness)
        bent = np.linalg.solve(system, space.expectation(members, step) + shift)
        newton, move = step - space.mixture(members, bent), shift - bent.sum()
        gain = np.vdot(step, newton).real + shift * move
        if not gain > (width if width <= _FINEST else 1) * width * costs[corner].sum() / 500:
            if width <= _FINEST:
                break
            width = max(width / 3, _FINEST)
            continue
        drift = signs * (expectations(space, states, newton) + move)
        curvature = np.vdot(newton, newton).real
        length = _step_length(slack / width, drift / width, costs * width, -gain, curvature)
        observable, slack = observable + length * newton, slack - length * drift
    # What is left of Σ β comes off the heavier class.
    heavier = np.sign(beta) == np.sign(beta.sum())
    beta[heavier] *= 1 - beta.sum() / (beta[heavier].sum() or 1)
    return beta
