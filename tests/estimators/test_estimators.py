"""The estimators alone, together, and beside scikit-learn's and Qiskit's."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.quantum_info import Statevector
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import qaeguard
from qaeguard import (
    QSVC,
    AmplitudeEncoder,
    Detector,
    InputError,
    ProjectedQuantumKernel,
    QuantumAutoencoder,
    TrainableQuantumKernel,
)


@parametrize_with_checks(
    [
        # The checks use labels such as "one" and "two", of which one must be called benign.
        Detector(steps=120, benign=(1, "one")),
        AmplitudeEncoder(),
        AmplitudeEncoder(encoding="paper"),
        QuantumAutoencoder(max_iter=10),
        TrainableQuantumKernel(max_iter=2),
        ProjectedQuantumKernel(max_iter=2, loss="alignment"),
        QSVC(TrainableQuantumKernel(max_iter=2)),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_autoencoder_nears_the_best_compression_with_any_ansatz():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2)) @ random.normal(size=(2, 8)) + random.normal(0, 0.1, (200, 8))
    for ansatz in (None, efficient_su2(3, reps=6)):
        fitted = QuantumAutoencoder(latent_qubits=1, reps=8, ansatz=ansatz).fit(X)
        history = fitted.history_
        assert history.swap_loss == pytest.approx(history.best_swap_loss, abs=1e-3)
        assert fitted.swap_test(X).mean() == pytest.approx(history.swap_loss)
    bound = ansatz.assign_parameters(fitted.autoencoder_.weights)
    expected = Statevector(X[0] / np.linalg.norm(X[0])).evolve(bound).probabilities([0])
    np.testing.assert_allclose(fitted.transform(X[:1])[0], expected, atol=1e-10)


@pytest.mark.parametrize("ansatz", [real_amplitudes(3), efficient_su2(3)])
def test_the_decoder_is_the_inverse_circuit(ansatz):
    X = np.random.default_rng(0).normal(size=(20, 7))
    fitted = QuantumAutoencoder(latent_qubits=2, ansatz=ansatz, max_iter=5).fit(X)
    bound = ansatz.assign_parameters(fitted.autoencoder_.weights)
    encoded = Statevector(np.append(X[0], 0) / np.linalg.norm(X[0])).evolve(bound).data
    decoded = Statevector(np.append(encoded[:4], np.zeros(4))).evolve(bound.inverse()).data.real[:7]
    np.testing.assert_allclose(fitted.reconstruct(X)[0], decoded / np.linalg.norm(decoded))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("ansatz", [None, efficient_su2(3, reps=4)])
def test_inverse_transform_restores_rows_that_lie_near_one_direction(ansatz, sign):
    random = np.random.default_rng(0)
    X = sign * (random.uniform(1, 2, 8) + random.normal(0, 0.01, (50, 8)))
    fitted = QuantumAutoencoder(latent_qubits=2, ansatz=ansatz).fit(X)
    restored = fitted.inverse_transform(fitted.transform(X))
    np.testing.assert_allclose(restored, X / np.linalg.norm(X, axis=1, keepdims=True), atol=0.03)
    with pytest.raises(InputError, match="4 latent probabilities"):
        fitted.inverse_transform(X)


def test_few_wide_rows_need_no_matrix_of_the_whole_circuit():
    X = np.random.default_rng(0).random((5, 2**12))
    QuantumAutoencoder(max_iter=1).fit(X[:, :64])
    tracemalloc.start()
    QuantumAutoencoder(reps=1, max_iter=1).fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4**12 / 2


def test_the_papers_encoding():
    X = np.array([[1.0, 10.0, 5.0], [3.0, 30.0, 5.0], [2.0, 20.0, 5.0]])
    expected = [[-(0.5**0.5), -(0.5**0.5), 0, 0], [0.5**0.5, 0.5**0.5, 0, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(
        AmplitudeEncoder(encoding="paper").fit_transform(X), expected, atol=1e-12
    )


def test_the_stages_make_a_pipeline(traffic):
    flows = traffic.take(np.arange(1500))
    stages = AmplitudeEncoder(), QuantumAutoencoder(), QSVC(TrainableQuantumKernel(max_iter=5))
    pipeline = make_pipeline(*stages).fit(flows.features, flows.labels)
    majority = max(traffic.labels.mean(), 1 - traffic.labels.mean())
    assert 1 - pipeline.score(traffic.features, traffic.labels) < 0.75 * (1 - majority)


def test_polars_pandas_and_the_file_agree(traffic, tmp_path):
    features, labels = traffic.features[:2000], traffic.labels[:2000]
    table = pd.DataFrame(features.to_dict(as_series=False))
    ours, theirs = (Detector(steps=50).fit(X, labels) for X in (features, table))
    ours.save(tmp_path / "a.qae")
    loaded = qaeguard.load(tmp_path / "a.qae")
    assert loaded.get_params() == ours.get_params()
    expected = ours.decision_function(features)
    for detector in (theirs, loaded):
        for X in (features, table, table[table.columns[::-1]].assign(when=pd.Timestamp(0))):
            np.testing.assert_array_equal(detector.decision_function(X), expected)
    with pytest.raises(InputError, match="'history'"):
        ours.predict(features.drop("history"))
    with pytest.raises(InputError, match=r"'duration' should hold numbers.*long"):
        ours.predict(features.with_columns(duration=pl.lit("long")))


def test_a_detector_scores_on_any_sampler(traffic):
    from qiskit_aer.primitives import SamplerV2

    detector = Detector(preset="hardware", steps=200).fit(traffic.features, traffic.labels)
    exact = detector.assess(traffic.features[:40])
    sampled = detector.set_params(backend=SamplerV2(seed=1), shots=4096).assess(
        traffic.features[:40]
    )
    assert 0.5 < np.std((sampled.decision - exact.decision) / sampled.error) < 1.6
