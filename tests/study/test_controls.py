import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import ParameterGrid

from qaeguard.model.settings import Settings
from qaeguard.study.controls import CANDIDATES, GRIDS, fit_classical, fit_rival
from qaeguard.study.datasets import Table
from qaeguard.study.methods import CHOSEN, CLASSICAL


@pytest.fixture(scope="module")
def split():
    """Benign rows are one tight cluster, far from attacks that differ among themselves."""
    random = np.random.default_rng(0)
    labels = (np.arange(300) % 3 == 0).astype(np.int8)
    attacks = random.choice([0.0, 50.0, 1000.0], (300, 9)) + 10 * np.eye(9)[0]
    values = np.where(labels[:, None], attacks, random.normal(1, 0.01, (300, 9)))
    table = Table(pl.DataFrame(values), labels)
    return table.take(np.arange(120)), table.take(np.arange(120, 300))


def test_every_side_has_the_same_budget():
    assert {len(ParameterGrid(GRIDS[name])) for name in CLASSICAL} == {CANDIDATES}
    assert len({len(members) for _, members in CHOSEN.values()}) == 1


@pytest.mark.parametrize("name", CLASSICAL)
def test_classical_controls_learn_an_easy_task(split, name):
    train, test = split
    fitted = fit_classical(name, train, 0, tuned=name in ("logistic", "rbf"))
    assert (fitted.alarms(test.features) == test.labels).mean() > 0.9


@pytest.mark.parametrize("pca", [True, False])
def test_the_rival_learns_an_easy_task(split, pca):
    train, test = split
    fitted = fit_rival(train, Settings.of("paper", shots=0, encoder_steps=30), pca=pca)
    assert fitted.validation > 0.85
    assert (fitted.alarms(test.features) == test.labels).mean() > 0.85
