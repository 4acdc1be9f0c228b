"""Covers the training attacks with a few states, so that a flow unlike them all can be told.

Far from its training rows the classifier is sure and often wrong. A SWAP test with each of these
states measures how far that is.
"""

import numpy as np

from qaeguard.model.known_attacks import KnownAttacks

STATES = 128
_DRAFT_STATES = 32
_ROWS_A_STATE = 8  # With fewer, the radius would say nothing of where the next attack may lie.
_SAMPLE = 2048
_ROUNDS = 2


def _centres(attacks: np.ndarray, most: int) -> np.ndarray:
    """Cluster unit states (rows, k) by farthest-first traversal, so that rare attacks count too.

    The largest clusters come first, since the scorer stops at the first that covers a flow.
    """
    seeds, losses = [], np.ones(len(attacks), np.float32)
    for _ in range(np.clip(len(attacks) // _ROWS_A_STATE, 1, most)):
        seeds.append(losses.argmax())
        losses = np.minimum(losses, 1 - (attacks @ attacks[seeds[-1]]) ** 2)
    centres = attacks[np.unique(seeds)]
    for _ in range(_ROUNDS):
        nearest = (attacks @ centres.T).argmax(axis=1)
        sizes = np.bincount(nearest)
        largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        centres = (nearest == largest[:, None]).astype(np.float32) @ attacks
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return centres


def _fidelities(attacks: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.square(centres @ attacks.T).max(axis=0)


def fit_known_attacks(attacks: np.ndarray) -> KnownAttacks:
    """Cover unit states (rows, k) that come in no special order.

    Of many, a sample is taken, with those that a first cover of the sample fits worst. All centres
    get one radius, which reaches the furthest of these attacks.
    """
    if len(attacks) > 2 * _SAMPLE:
        sample, others = attacks[:_SAMPLE], attacks[_SAMPLE:]
        worst = _fidelities(others, _centres(sample, _DRAFT_STATES)).argsort()[:_SAMPLE]
        attacks = np.concatenate([others[worst], sample])
    centres = _centres(attacks, STATES)
    return KnownAttacks(centres / np.sqrt(_fidelities(attacks, centres).min()))
