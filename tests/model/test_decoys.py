"""Decoys: what they are, and what they teach the classifier."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import qaeguard
from qaeguard.model.decoys import MIN_BENIGN_FOR_DECOYS, make_decoys
from qaeguard.model.settings import Settings
from qaeguard.model.training import train


@given(st.integers(0, 2**32 - 1), st.sets(st.integers(0, 12), min_size=1))
def test_a_decoy_is_a_benign_flow_with_other_cells_in_the_given_columns(model, traffic, seed, free):
    cells, columns = model.grid.cells(traffic.features[:2]), np.array(sorted(free))
    decoys = make_decoys(model.grid, cells, np.array([0, 3]), columns, np.random.default_rng(seed))
    changed = (decoys != cells[:, [1]]).any(axis=1)
    assert np.flatnonzero(changed).tolist() == sorted(free)
    for column in free:
        assert set(decoys[column]) == set(range(model.grid.columns[column].size))


@pytest.mark.parametrize(("missing", "used"), [(0, True), (1, False)])
def test_decoys_need_enough_benign_rows(missing, used):
    X = np.random.default_rng(0).normal(size=(MIN_BENIGN_FOR_DECOYS + 100, 3))
    labels = np.arange(len(X)) < 100 + missing
    beside, alone = (train(X, labels, Settings(steps=5, novelty=on)) for on in (True, False))
    assert np.array_equal(beside.lookup.tables, alone.lookup.tables) != used


def test_the_classifier_ranks_families_that_it_never_saw(data):
    flows = qaeguard.read(data / "kdd99/distinct-train.gz")
    known = flows.families.is_in(["neptune", "smurf", "ipsweep"]).fill_null(True).to_numpy()
    held = ~known | (np.arange(len(flows)) % 4 == 0) & (flows.labels == 0)
    seen, unseen = flows.take(~held), flows.take(held)
    models = (train(seen.features, seen.labels, Settings(novelty=on)) for on in (True, False))
    beside, alone = (
        roc_auc_score(unseen.labels, m.assess(unseen.features).decision) for m in models
    )
    assert beside > max(0.8, alone + 0.1)
