"""Covers the training attacks with a few states, so that a flow unlike them all can be told.

Far from its training rows the classifier is sure and often wrong. A SWAP test with each of these
states measures how far that is.
"""

import numpy as np

STATES = 32
_ROUNDS = 2
_RADIUS = 0.5  # A state reaches this share of the way to the furthest attack that it stands for.


def cover(attacks: np.ndarray) -> np.ndarray:
    """Cover unit states (rows, k) by farthest-first traversal, so that rare attacks count too.

    Returns:
        (states, k) the centres. Each is longer than 1 by so much that its squared product with a
        flow's state is at least 1 within its radius.
    """
    seeds, losses = [], np.ones(len(attacks), np.float32)
    for _ in range(STATES):
        seeds.append(losses.argmax())
        losses = np.minimum(losses, 1 - (attacks @ attacks[seeds[-1]]) ** 2)
    centres = attacks[np.unique(seeds)]
    for _ in range(_ROUNDS):
        members = (attacks @ centres.T).argmax(axis=1) == np.arange(len(centres))[:, None]
        centres = members[members.any(axis=1)].astype(np.float32) @ attacks
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    fidelities, lowest = (attacks @ centres.T) ** 2, np.ones(len(centres), np.float32)
    np.minimum.at(lowest, fidelities.argmax(axis=1), fidelities.max(axis=1))
    return centres / np.sqrt(1 - _RADIUS * (1 - lowest))[:, None]
