"""Habits: the states that novelty compares a flow with."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from sklearn.metrics import roc_auc_score

from qaeguard import Detector, InputError
from qaeguard.features.encoding import normalised
from qaeguard.training.habits import HABITS, find_habits


def losses(habits, states):
    return 1 - ((states @ habits.T) ** 2).max(axis=1)


@given(st.integers(0, 2**32 - 1), st.integers(1, HABITS // 2), st.integers(2, 20))
def test_each_of_a_few_states_becomes_a_habit_and_keeps_a_floor(seed, distinct, copies):
    random = np.random.default_rng(seed)
    states = normalised(1 + random.random((distinct, 12), np.float32), 12).repeat(copies, axis=0)
    habits = find_habits(states, 1 + random.random(len(states)), np.ones(len(states)))
    assert len(habits) == distinct
    np.testing.assert_allclose(losses(habits, states), 1e-4, rtol=0.02)


@given(st.integers(0, 2**32 - 1), st.integers(2, 400))
def test_no_habit_is_a_flow_that_came_once(seed, rows):
    random = np.random.default_rng(seed)
    states = normalised(1 + 5 * random.random((rows, 40), np.float32), 40)
    habits = find_habits(states, np.ones(rows), np.ones(rows))
    assert losses(normalised(habits, 40), states).min() > 1e-3


def test_a_blend_of_two_habits_is_novel():
    random = np.random.default_rng(0)
    two = np.array([[3, 2, 0, 0], [3, 0, 2, 0]])
    states = normalised(np.float32(two.repeat(500, axis=0) + random.normal(0, 0.05, (1000, 4))), 4)
    habits = find_habits(states, np.ones(1000), np.ones(1000))
    blend = normalised(two.mean(axis=0, keepdims=True), 4)  # No autoencoder would lose it.
    assert losses(habits, blend)[0] > 20 * losses(habits, states).max()


def test_a_rare_habit_leaves_more_novelty_than_a_common_one():
    random = np.random.default_rng(0)
    states = normalised(random.normal(size=(1000, 8)).astype(np.float32) + 3, 8)
    states[:2] = np.eye(8)[0]
    habits = find_habits(states, np.ones(1000), np.ones(1000))
    lengths = np.linalg.norm(habits, axis=1)
    assert lengths[habits[:, 0].argmax()] < np.median(lengths)


def test_novelty_follows_from_qiskits_swap_test_with_the_nearest_habit(model, traffic):
    flow, novelty, n = traffic.features.filter(traffic.labels == 1)[0], model.novelty, 6
    x = normalised(novelty.lookup.values(model.discretiser.bins(flow)).astype(float), 2**n)[0]
    habits = normalised(novelty.habits.astype(float), 2**n)
    circuit = QuantumCircuit(2 * n + 1)
    circuit.h(0)
    for qubit in range(1, n + 1):
        circuit.cswap(0, qubit, qubit + n)
    circuit.h(0)
    lengths = np.linalg.norm(novelty.habits, axis=1)
    nearest = (lengths * (habits @ x)).argmax()
    start = np.kron(np.kron(habits[nearest], x), [1, 0])
    fidelity = 1 - 2 * Statevector(start).evolve(circuit).probabilities([0])[1]
    expected = 1 - fidelity * lengths[nearest] ** 2
    assert model.assess(flow).novelty[0] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(
    ("benign_only", "habits", "expected"),
    [(False, None, True), (False, False, False), (True, None, False), (True, True, True)],
)
def test_habits_are_for_labelled_flows_unless_asked(traffic, benign_only, habits, expected):
    detector = Detector(benign_only=benign_only, habits=habits, steps=20)
    seen = detector.fit(traffic.features, traffic.labels).assess(traffic.features)
    assert (detector.model_.novelty.habits is not None) == expected
    assert roc_auc_score(traffic.labels, seen.novelty) > 0.9


@pytest.mark.parametrize(
    "changes",
    [
        {"habits": None},
        {"observable": np.eye(48)},
        {"habits": np.zeros((0, 48))},
        {"habits": np.zeros((5, 300))},
        {"habits": np.full((5, 48), np.nan)},
    ],
)
def test_habits_that_the_scorer_could_not_run_are_refused(model, changes):
    with pytest.raises(InputError, match="novelty"):
        replace(model.novelty, **changes)
