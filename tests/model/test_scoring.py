"""The fused scorer beside the exact path, and a score's independence of how it is asked for."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from qaeguard.errors import InputError
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import normalised
from qaeguard.model.assessment import BENIGN
from qaeguard.model.settings import Settings
from qaeguard.quantum.executor import Simulator
from qaeguard.training.pipeline import train

QUICK = {"steps": 5, "encoder_steps": 5, "spsa_a": 0.01, "rows": 150}


@pytest.mark.parametrize(
    "settings",
    [
        Settings(steps=300),
        Settings(steps=40, noise=0.001),
        Settings(steps=40, encoding="paper", feature_map="zz", latent_qubits=2),
        Settings(steps=300, qubits=3, kernel_qubits=1, C=100, entangle=False),
        Settings(steps=10, qubits=3, noise=0.001, noisy_loading=True, rows=300),
        Settings.of("hardware", steps=100),
        Settings.of("paper", **QUICK),
        Settings.of("paper", noise=0.002, **QUICK),
        Settings.of(optimizer="spsa", **QUICK),
    ],
)
def test_the_fast_scorer_agrees_with_the_exact_path(traffic, settings):
    model = train(traffic.features, traffic.labels, settings)
    features = traffic.features[:500]
    amplitudes, assessment = model.amplitudes(features), model.assess(features)
    exact = model.classifier.decide(amplitudes)
    assert np.ptp(exact) > 0.01
    np.testing.assert_allclose(assessment.decision, exact, atol=1e-3)
    np.testing.assert_allclose(model.decide(amplitudes), exact, atol=1e-3)
    assert model.score_one(features.row(7, named=True))[0] == pytest.approx(assessment.score[7])
    if not settings.noisy_loading:
        assert model.assess(features[7]).decision[0] == assessment.decision[7]


def novelty_states(model, features):
    x = model.novelty.lookup.values(model.discretiser.bins(features)).astype(float)
    return normalised(x, x.shape[1])


def test_novelty_without_labels_is_the_observables_expectation(traffic):
    model = train(traffic.features, traffic.labels, Settings(benign_only=True))
    x = novelty_states(model, traffic.features)
    observable, used = np.eye(x.shape[1]), len(model.novelty.observable)
    observable[:used, :used] = model.novelty.observable
    expected = np.einsum("ri,ij,rj->r", x, observable, x)
    np.testing.assert_allclose(model.assess(traffic.features).novelty, expected, rtol=1e-3)


def test_novelty_beside_a_classifier_is_the_least_loss_of_fidelity(model, traffic):
    habits = model.novelty.habits
    overlaps = novelty_states(model, traffic.features)[:, : habits.shape[1]] @ habits.T
    seen = model.assess(traffic.features).novelty
    np.testing.assert_allclose(seen, 1 - (overlaps**2).max(axis=1), atol=2e-6)
    assert model.assess(traffic.features[7]).novelty[0] == seen[7]


def test_the_score_joins_the_three_measurements(model, traffic):
    states = model.known_attacks.matrix
    x = model.amplitudes(traffic.features)[:, : states.shape[1]]
    seen, similarity = model.assess(traffic.features), ((x @ states.T) ** 2).max(axis=1)
    expected, verdicts = model.judge(seen.decision, seen.novelty, similarity)
    np.testing.assert_allclose(seen.logit, expected, atol=1e-3)
    np.testing.assert_array_equal(seen.verdict, verdicts)


def test_known_attacks_outrank_strange_flows_that_the_classifier_flags(model, traffic):
    random = np.random.default_rng(0)
    mixed = pl.DataFrame([c.gather(random.permutation(len(c))) for c in traffic.features])
    known, strange = model.assess(traffic.features.filter(traffic.labels == 1)), model.assess(mixed)
    assert (strange.decision > 0).sum() > 100
    assert np.median(known.logit) > np.median(strange.logit[strange.decision > 0])


@given(st.floats(0.1, 50), st.floats(1.01, 100))
def test_the_classifier_can_hardly_talk_a_novel_flow_down(model, distance, times):
    thresholds, novelty = model.thresholds, times * model.thresholds.novel
    low, usual, high = (
        model.judge(thresholds.decision_p90 + d, novelty)[0] for d in (-distance, 0.0, distance)
    )
    assert 0 < low < usual
    assert usual - low < 0.101 * (high - usual)


def test_novelty_does_not_drown_the_classifier_where_classes_overlap():
    random = np.random.default_rng(0)
    labels = np.arange(8000) % 2
    values = random.normal(size=(8000, 6)).round(2)
    values[:, 0] += 2 * labels
    seen = train(values[:5000], labels[:5000], Settings()).assess(values[5000:])
    joined, alone = (roc_auc_score(labels[5000:], s) for s in (seen.logit, seen.decision))
    assert joined > alone - 0.01


@given(st.integers(0, 5900), st.integers(1, 100))
def test_a_flow_scores_the_same_alone_and_in_any_batch(model, traffic, start, size):
    whole = model.assess(traffic.features).frame()[start : start + size]
    assert model.assess(traffic.features[start : start + size]).frame().equals(whole)
    score, verdict = model.score_one(traffic.features.row(start, named=True))
    assert (score, verdict) == (pytest.approx(whole["score"][0], abs=1e-14), whole["verdict"][0])


def test_one_flow_is_converted_or_refused_as_a_frame_is(model, traffic):
    flow = traffic.features.row(0, named=True)
    loose = flow | {"service": float("nan"), "dest_port": str(flow["dest_port"])}
    assert model.score_one(loose) == pytest.approx(model.score_one(flow | {"service": None}))
    with pytest.raises(InputError, match="'duration' should hold numbers"):
        model.score_one(flow | {"duration": "long"})
    with pytest.raises(InputError, match="dest_port"):
        model.score_one({})


def test_threads_give_the_same_scores(model, traffic):
    many = model.assess(pl.concat([traffic.features] * 15)).frame()
    assert many.equals(pl.concat([model.assess(traffic.features).frame()] * 15))


def test_no_flows_give_no_scores(model, traffic):
    assert model.assess(traffic.features[:0]).frame().shape == (0, 3)
    assert model.explain(traffic.features[:0]) == []


@given(st.lists(st.floats() | st.none(), min_size=30, max_size=30), st.text() | st.none())
def test_any_value_gets_a_score_and_exactly_the_alarms_pass_a_half(model, traffic, numbers, text):
    odd = traffic.features[:30].with_columns(
        duration=pl.Series(numbers, dtype=pl.Float64),
        resp_bytes=pl.Series(numbers[::-1], dtype=pl.Float64),
        history=pl.lit(text, pl.String),
    )
    seen = model.assess(pl.concat([odd, traffic.features[:300]]))
    assert ((seen.score >= 0) & (seen.score <= 1)).all()
    np.testing.assert_array_equal(seen.score > 0.5, seen.verdict != BENIGN)


@given(
    st.lists(st.floats(), min_size=1, max_size=60), st.lists(st.floats(), min_size=1, max_size=60)
)
def test_bins_are_searchsorted(fitted, asked):
    discretiser = Discretiser.fit(pl.DataFrame({"x": fitted * 2}))
    edges = discretiser.columns[0].edges
    for values in (np.array(asked[:5]), np.r_[asked, fitted, edges]):
        expected = np.where(np.isfinite(values), 1 + edges.searchsorted(values, "right"), 0)
        np.testing.assert_array_equal(discretiser.bins(pl.DataFrame({"x": values}))[0], expected)


@given(
    *[st.lists(st.text("abé1", min_size=1, max_size=20) | st.none(), min_size=1, max_size=60)] * 2
)
def test_categories_find_their_bins(fitted, asked):
    discretiser = Discretiser.fit(pl.DataFrame({"x": fitted}, {"x": pl.String}))
    parts = [pl.DataFrame({"x": values}, {"x": pl.String}) for values in (asked, fitted * 25)]
    expected = [discretiser.columns[0].codes.get(value, 1) for value in asked + fitted * 25]
    assert discretiser.bins(pl.concat(parts, rechunk=False))[0].tolist() == expected


@given(st.integers(0, 2**32 - 1))
def test_bins_do_not_depend_on_chunks_slices_nulls_or_runs(seed):
    random = np.random.default_rng(seed)
    numbers = [None, np.nan, np.inf, -0.0, 1e300, *random.lognormal(size=20) * 1e3]
    texts = [None, *("x" * size + end for size in (0, 3, 11, 12, 15, 16, 40) for end in "ab")]
    picks = random.integers(100, size=40).repeat(random.choice([1, 2, 70], 40))
    frame = pl.DataFrame(
        {
            "number": pl.Series(numbers, dtype=pl.Float64).gather(picks % len(numbers)),
            "text": pl.Series(texts).gather(picks % len(texts)),
        }
    )
    discretiser = Discretiser.fit(frame[: len(frame) // 2])
    expected = discretiser.few([list(row) for row in frame.rows()])[1]
    cuts = np.sort(random.integers(len(frame), size=6))
    pieces = pl.concat([frame[a:b] for a, b in pairwise(cuts)], rechunk=False)
    chunks = pieces.n_chunks("all")
    uneven = pieces.with_columns(pieces["text"].rechunk())
    for table in (pieces, uneven):
        np.testing.assert_array_equal(discretiser.bins(table), expected[:, cuts[0] : cuts[-1]])
    assert pieces.n_chunks("all") == chunks
    alone = Discretiser(discretiser.columns[:1])
    matrix = frame["number"].to_numpy()[None]
    np.testing.assert_array_equal(alone.bins_of_numbers(matrix), expected[:1])


def test_bins_refuse_what_the_kernels_cannot_read(model, traffic):
    with pytest.raises(TypeError, match="conform"):
        model.discretiser.bins(traffic.features.cast({pl.Float64: pl.Float32}))
    with pytest.raises(InputError, match="not 13 numbers"):
        model.discretiser.bins_of_numbers(np.zeros((13, 5)))


@given(st.integers(0, 2**32 - 1))
def test_repeated_flows_score_as_their_originals(model, traffic, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(60, size=100).repeat(random.choice([1, 2, 33], 100))
    expected = model.assess(traffic.features[:60]).frame()[rows]
    assert model.assess(traffic.features[rows]).frame().equals(expected)


def test_a_matrix_gives_the_attacks_that_a_frame_does(traffic):
    numbers = traffic.features.select(pl.col(pl.Float64))
    numeric = train(numbers, traffic.labels, Settings(steps=40), families=traffic.families)
    seen = numeric.assess(numbers[:1001])
    rows, logit, families = numeric.attacks(numbers.to_numpy().T[:, :1001])
    assert len(rows) > 50
    np.testing.assert_array_equal(rows, np.flatnonzero(seen.detected))
    np.testing.assert_array_equal(logit, seen.logit[rows])
    np.testing.assert_array_equal(families, seen.family.drop_nulls().to_physical())


def test_sampled_decisions_scatter_by_their_standard_error(traffic):
    model = train(traffic.features, traffic.labels, Settings.of("hardware", steps=300))
    exact = model.assess(traffic.features)
    sampled = model.assess(traffic.features, Simulator(shots=4096))
    deviations = (sampled.decision - exact.decision) / sampled.error
    assert abs(deviations.mean()) < 0.15
    assert deviations.std() == pytest.approx(1, abs=0.1)


def test_alarms_name_their_family(model, synthetic):
    flows = synthetic(3000, 6)
    seen = model.assess(flows.features)
    np.testing.assert_array_equal(seen.family.is_not_null(), seen.detected)
    assert (seen.family.cast(pl.String) == flows.families).mean() > 0.9


@pytest.mark.parametrize("size", [1, 33, 500])
def test_the_family_has_the_largest_expectation(model, traffic, size):
    attacks, families = traffic.features.filter(traffic.labels == 1)[:size], model.families
    z = model.amplitudes(attacks)[:, : families.projector.shape[1]] @ families.projector.T
    best = np.einsum("ri,fij,rj->rf", z, families.observables, z).argmax(axis=1)
    seen = model.assess(attacks)
    assert seen.detected.any()
    assert seen.family.drop_nulls().to_list() == [families.names[k] for k in best[seen.detected]]


def test_noisy_loading_names_the_family_of_every_attack(traffic):
    settings = Settings(steps=150, qubits=4, reps=2, noise=0.003, noisy_loading=True, C=100)
    model = train(traffic.features, traffic.labels, settings, families=traffic.families)
    exact = model.assess(traffic.features)
    measured = model.assess(traffic.features, Simulator(model.classifier.noise))
    both = exact.detected & measured.detected
    assert both.sum() > 100
    assert exact.family.filter(both).equals(measured.family.filter(both))
