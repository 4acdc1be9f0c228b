"""Gradients, the SVM, weights, budgets and hard class ratios."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.svm import SVC

from qaeguard.errors import InputError
from qaeguard.model.assessment import BENIGN, NOVEL
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier
from qaeguard.quantum import library
from qaeguard.quantum.embedding import embedding
from qaeguard.training import svm
from qaeguard.training.calibration import calibrate
from qaeguard.training.descent import Descent
from qaeguard.training.initialisation import new_autoencoder, new_feature_map
from qaeguard.training.learned import LearnedEncoding
from qaeguard.training.pipeline import train
from qaeguard.training.primal import expectations


@pytest.mark.parametrize(
    "changes",
    [{}, {"noise": 0.003}, {"feature_map": "zz", "latent_qubits": 1}, {"device_noise": 0.3}],
)
def test_joint_gradients_agree_with_finite_differences(changes):
    random = np.random.default_rng(0)
    settings = Settings(reps=3, kernel_qubits=2, kernel_reps=2, **changes)
    encoder = new_autoencoder(3, settings, random)
    uniform = np.full(2**encoder.n_latent, 0.25)
    kernel, observable = (
        new_feature_map(uniform, uniform, settings, random),
        random.normal(size=(4, 4)),
    )
    start = Classifier(encoder, kernel, observable + observable.T, 0.2, settings.gate_noise)
    descent = Descent(start, settings, random)
    descent.observable = descent.observable.astype(
        np.promote_types(descent.observable.dtype, float)
    )
    values, targets, weights = random.normal(size=(7, 9)), random.random(9), random.random(9)
    shares = random.dirichlet(np.ones(9))

    def run():
        descent.random = np.random.default_rng(1)
        descent.set_encoder(np.float64)
        loss, swap, theta, *others = descent.gradients(values, targets, weights, shares)
        return loss + settings.swap_weight * swap, [theta(), *others]

    trained = descent.autoencoder.weights, descent.feature_map.weights, descent.observable
    for array, gradient in zip([*trained, descent.bias, values], run()[1], strict=True):
        direction = 1e-4 * random.normal(size=array.shape)
        direction = direction + direction.T if array.shape == (4, 4) else direction
        array += direction
        high = run()[0]
        array -= 2 * direction
        low = run()[0]
        array += direction
        assert np.vdot(gradient, direction).real == pytest.approx((high - low) / 2, rel=2e-3)


def test_the_encodings_gradient_is_its_transpose(model, traffic):
    random, bins = np.random.default_rng(0), model.discretiser.bins(traffic.features)
    encoding = LearnedEncoding(
        model.discretiser, bins, np.ones(len(traffic)), np.zeros(len(bins)), 32, random
    )
    d_values = random.normal(size=(32, len(traffic))).astype(np.float32)
    bins = np.ascontiguousarray(bins.T)
    before = encoding.values(bins).astype(float)
    gradient = encoding.gradient(bins, d_values)
    encoding.step(bins, d_values, 0.5)  # Adam's first step is the gradient's sign.
    change = np.vdot(encoding.values(bins) - before, d_values)
    assert change == pytest.approx(-0.5 * np.abs(gradient).sum(), rel=1e-3)
    np.testing.assert_array_equal(encoding.lookup().values(bins.T).T, encoding.values(bins))


@pytest.mark.parametrize(("candidates", "crowd"), [(100, 10**6), (100, 300)])
def test_the_dual_of_overlapping_classes_is_libsvms(monkeypatch, candidates, crowd):
    monkeypatch.setattr(svm, "_CANDIDATES", candidates)
    monkeypatch.setattr(svm, "_CROWD", crowd)
    random = np.random.default_rng(0)
    space = embedding(library.affine_map(3, 1, 2).circuit)
    angles = random.normal(size=(4000, 6))
    states, signs = space.states(angles), np.sign(angles[:, 0] + 2 * random.normal(size=4000))
    costs = random.uniform(0.5, 2, 4000)
    dual, observable = svm.solve_states(space, states, signs, costs)
    assert np.count_nonzero(dual.coefficients) > 2500
    assert dual.coefficients.sum() == pytest.approx(0, abs=1e-8)
    gram = space.gram(states)
    expected = SVC(kernel="precomputed", tol=1e-5).fit(gram, signs, costs).decision_function(gram)
    np.testing.assert_allclose(
        expectations(space, states, observable) + dual.bias, expected, atol=0.02
    )


def test_order_and_repeats_do_not_matter_but_the_seed_does(traffic):
    flows, settings = traffic.take(np.arange(1000)), Settings(steps=60)
    counts = np.random.default_rng(0).integers(0, 4, len(flows))
    copies = flows.take(
        np.random.default_rng(1).permutation(np.repeat(np.arange(len(flows)), counts))
    )
    weighted = train(flows.features, flows.labels, settings, weights=counts)
    assert train(copies.features, copies.labels, settings).digest == weighted.digest
    other = train(copies.features, copies.labels, replace(settings, seed=1))
    assert not np.allclose(other.classifier.observable, weighted.classifier.observable)


@pytest.fixture(scope="module")
def quiet(synthetic):
    return [synthetic(40_000, seed, attack_share=0.0).features for seed in (10, 11)]


@pytest.mark.parametrize(("rate", "least"), [(0.001, 0), (0.01, 0.003)])
def test_false_alarms_keep_to_the_budget(synthetic, model, quiet, rate, least):
    flows = synthetic(50_000, 12)
    for budgeted in (
        train(quiet[0], None, Settings(benign_only=True, false_alarms=rate)),
        train(flows.features, flows.labels, Settings(steps=300, false_alarms=rate)),
        calibrate(model, quiet[0], rate, known_benign=True).model,
    ):
        share = (budgeted.assess(quiet[1]).verdict != BENIGN).mean()
        assert least <= share < rate + 3 * np.sqrt(rate / budgeted.thresholds.held_out)
        assert budgeted.thresholds.supported


def test_strange_flows_unlike_known_attacks_are_mostly_novel(synthetic, quiet):
    flows, random = synthetic(40_000, 0), np.random.default_rng(0)
    usual = quiet[0][:2000]
    strange = usual.with_columns(
        pl.when(pl.Series(random.random(usual.height) < 0.4))
        .then(pl.lit("other" if column.dtype == pl.String else 1e9))
        .otherwise(column)
        .alias(column.name)
        for column in usual
    )
    models = (train(flows.features, flows.labels, Settings(seed=seed)) for seed in range(3))
    assert np.mean([model.assess(strange).verdict == NOVEL for model in models]) > 0.6


def test_too_few_flows_do_not_support_a_budget(quiet):
    assert not train(quiet[0][:2000], None, Settings(benign_only=True)).thresholds.supported


@pytest.mark.parametrize("rare", [0, 1])
def test_one_row_in_a_thousand_is_still_learnt(synthetic, rare):
    flows, test = synthetic(20_000, 13), synthetic(4000, 14)
    keep = (flows.labels != rare) | (np.cumsum(flows.labels == rare) <= 300)
    weights = np.where(flows.labels == rare, 1, 300_000 / (flows.labels != rare).sum()) * keep
    model = train(flows.features, flows.labels, Settings(), weights=weights)
    right = model.assess(test.features).detected == test.labels
    assert min(right[test.labels == 0].mean(), right[test.labels == 1].mean()) > 0.8


def test_the_audit_finds_repeats_conflicts_and_leaks():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    frame = pl.DataFrame({"leak": labels * 5.0, "noise": random.random(400), "flat": 1.0})
    frame, labels = pl.concat([frame, frame[:3]]), np.r_[labels, 0, 1, 1]
    audit = train(frame, labels, Settings(steps=5)).audit
    assert (audit.benign, audit.attacks, audit.distinct, audit.conflicting) == (201, 202, 400, 1)
    assert (list(audit.leaks), audit.unused) == (["leak"], ("flat",))


@pytest.mark.parametrize("values", [["x", "y"], [6667.0, 6668.0]])
def test_a_value_of_one_much_repeated_row_is_learnt(values):
    others = ["z"] * 200 if values[0] == "x" else np.geomspace(1, 60_000, 200).tolist()
    frame, labels = pl.DataFrame({"a": values * 50 + others}), np.array([0, 1] * 50 + [0] * 200)
    assert (train(frame, labels, Settings()).assess(frame).detected == labels).all()


def test_a_wide_table_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(3000, 200)).round(1)
    model = train(X[:2500], X[:2500, 170] > 0, Settings())
    assert (model.assess(X[2500:]).detected == (X[2500:, 170] > 0)).mean() > 0.9


@pytest.mark.parametrize(
    ("labels", "changes", "message"),
    [
        (None, {}, "no labels"),
        ([0] * 4, {}, "one class only.*benign-only"),
        ([1] * 4, {}, "one class only"),
        ([0, 1, 2, 1], {}, "0 for benign"),
        (None, {"benign_only": True}, "too little"),
        ([0, 1, 0, 1], {"latent_qubits": 6}, "latent qubits"),
        ([0, 1, 0, 1], {"noise": 0.1}, "under 1"),
        ([0, 1, 0, 1], {"false_alarms": 5}, "false_alarms"),
        ([0, 1, 0, 1], {"preset": "best"}, "preset"),
    ],
)
def test_refusals(labels, changes, message):
    with pytest.raises(InputError, match=message):
        train(np.eye(4), labels, Settings.of(**changes))
