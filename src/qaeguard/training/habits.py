"""Habits: a few states, such that each benign flow is close to one of them in fidelity."""

import numpy as np

HABITS = 128
_ROUNDS = 3
_LEAST_FLOOR = 1e-4  # Float32 cannot tell smaller losses of fidelity apart.


def find_habits(states: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Cluster unit states (rows, k) with weights (rows,) by k-means++ on 1 − fidelity.

    A habit takes at least two flows, by `counts` (rows,), so no model gives a lone flow away.

    Returns:
        (habits, k) the centres, a little shorter than 1. A flow that repeats an average habit
        still loses half of the mean loss, so the logarithm of novelty stays in bounds. It loses
        more at a rarer habit, so it matters little whether a few odd flows happened to get one.
    """
    random = np.random.default_rng(0)  # Always the same, so that a seed cannot move the threshold.
    seeds, losses, counts = [], np.ones(len(states), np.float32), counts.clip(1)
    for draw in random.random(np.clip(int(counts.sum()) // 2, 1, HABITS)):
        reach = (weights * losses).cumsum()
        seeds.append(reach.searchsorted(draw * reach[-1]))
        losses = np.minimum(losses, np.abs(1 - (states @ states[seeds[-1]]) ** 2))
    habits = states[np.unique(seeds)]
    for _ in range(_ROUNDS):
        nearest = (states @ habits.T).argmax(axis=1)
        members = np.zeros((len(habits), len(states)), np.float32)
        members[nearest, np.arange(len(states))] = weights
        flows = np.bincount(nearest, counts, len(habits))
        members = members[flows >= min(2, flows.max())]
        habits = members @ states
        habits /= np.linalg.norm(habits, axis=1, keepdims=True)
    loss = np.average(1 - (states @ habits.T).max(axis=1) ** 2, weights=weights)
    sizes = members.sum(axis=1, keepdims=True)
    floors = loss / 2 * sizes.mean() / sizes + _LEAST_FLOOR
    return habits / np.sqrt(1 + floors).astype(np.float32)
