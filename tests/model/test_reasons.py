"""Reasons are true of the benign training flows, and are the cause of the alarm."""

import re

import numpy as np
import polars as pl
import pytest

from qaeguard.model.assessment import BENIGN
from qaeguard.model.reasons import Explainer
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train


@pytest.fixture(scope="module")
def alarms(model, synthetic):
    features = synthetic(800, 5).features
    odd = features[:60].with_columns(dest_port=pl.int_range(60) * 1000.0, orig_bytes=1e10)
    features = pl.concat([features, odd])
    return features.filter(model.assess(features).verdict != BENIGN)


def test_every_claim_holds_for_the_benign_flows(model, traffic, alarms):
    benign, kinds = traffic.features.filter(traffic.labels == 0), set()
    for flow, reasons in zip(alarms.rows(named=True), model.explain(alarms), strict=True):
        assert reasons
        for name, value, text, _ in reasons:
            assert value == flow[name]
            column = benign[name]
            if text.startswith(("over", "under")):
                assert name != "dest_port"
                assert not column.min() <= value <= column.max()
                kinds.add("range")
                continue
            alike = column.eq_missing(value)
            if text.startswith("as "):
                assert name != "dest_port"
                alike = (column >= value if "high" in text else column <= value).fill_null(False)
            if partner := re.match(r"with (\w+) =", text):
                alike &= benign[partner[1]].eq_missing(flow[partner[1]])
            share = re.search(r"([\d.]+)% of", text)
            claimed = float(share[1]) / 100 if share else 0
            assert alike.mean() <= claimed * (1 + 1e-6 if "at most" in text else 1.05)
            kinds.add("pair" if partner else "value")
    assert kinds == {"range", "pair", "value"}


def test_resetting_the_reasons_lowers_the_score_more_than_other_features(model, alarms):
    usual = dict(zip(model.features, (usual.value for usual in model.usual), strict=True))
    random, named, others = np.random.default_rng(0), [], []
    for row, reasons in zip(alarms.rows(named=True), model.explain(alarms), strict=True):
        names = [reason.feature for reason in reasons]
        rest = random.permutation([name for name in row if name not in names])[: len(names)]
        named.append(row | {name: usual[name] for name in names})
        others.append(row | {name: usual[name] for name in rest})
    before = model.assess(alarms).logit
    falls = [before - model.assess(pl.DataFrame(r, alarms.schema)).logit for r in (named, others)]
    assert falls[0].mean() > 2 * max(falls[1].mean(), 0.5)


def test_the_flows_that_are_rescored_do_not_grow_with_the_columns():
    values = np.random.default_rng(0).normal(size=(300, 100)).round(1)
    model, scored = train(values, None, Settings(benign_only=True, trim=False)), []

    def logit(rows):
        scored.append(rows.bins.shape[1])
        return model.judge(*model.measure(rows))[0]

    explainer = Explainer(model.discretiser, model.usual, model.profile, model.encode, logit)
    assert all(explainer(model.discretiser.conform(values[:20] * 9), 3))
    assert sum(scored) <= 20 * 31
