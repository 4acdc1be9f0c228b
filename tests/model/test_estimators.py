"""The estimators alone, together, and beside scikit-learn's and Qiskit's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import qaeguard
from qaeguard import (
    QSVC,
    AmplitudeEncoder,
    Detector,
    InputError,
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
        QSVC(TrainableQuantumKernel(max_iter=2)),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("noise", [0.0, 0.002])
@pytest.mark.parametrize("feature_map", ["affine", "zz"])
@pytest.mark.parametrize("classes", [2, 3])
def test_qsvc_is_svc_on_the_precomputed_kernel(feature_map, classes, noise):
    X, y = make_blobs(1500, 3, centers=classes, cluster_std=0.5, center_box=(0, 2), random_state=1)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    kernel = TrainableQuantumKernel(feature_map, optimizer=None, noise=noise)
    ours = QSVC(kernel, C=2.0).fit(X, y, weights)
    gram = ours.kernel_.evaluate(X)
    theirs = SVC(C=2.0, kernel="precomputed", tol=1e-6).fit(gram, y, weights)
    near = np.abs(ours.decision_function(X) - theirs.decision_function(gram)) < 0.01
    assert near.all() if classes == 2 else near.mean() > 0.995  # A vote can flip on a boundary.


@pytest.mark.parametrize("seed", range(4))
def test_training_the_kernel_lowers_its_loss_and_helps(seed):
    X, y = make_moons(300, noise=0.15, random_state=0)
    trained, untrained = (
        QSVC(TrainableQuantumKernel(optimizer=o, random_state=seed)).fit(X, y)
        for o in ("lbfgs", None)
    )
    loss = trained.kernel_.history_.kernel.loss
    assert loss[-1] < loss[0] / 2
    assert trained.score(X, y) > max(untrained.score(X, y), 0.97)


def test_spsa_trains_a_sampled_kernel():
    X, y = make_moons(80, noise=0.1, random_state=0)
    kernel = TrainableQuantumKernel(optimizer="spsa", shots=4096, kernel_qubits=2, max_iter=40)
    history = kernel.fit(X, y).history_
    assert np.mean(history.kernel.loss[-5:]) < np.mean(history.kernel.loss[:5])
    assert history.lowest_eigenvalue < 0 < history.repair < 0.1


@pytest.mark.parametrize("n_qubits", [2, 5])
def test_a_qiskit_feature_map_stands_in_for_qiskit_mls(n_qubits):
    x, y = np.random.default_rng(0).uniform(0, 3, (2, 20, n_qubits))
    circuit = zz_feature_map(n_qubits)
    ours, theirs = TrainableQuantumKernel(circuit), FidelityStatevectorKernel(feature_map=circuit)
    np.testing.assert_allclose(ours.evaluate(x, y), theirs.evaluate(x, y), atol=1e-10)
    labels = x[:, 0] > 1.5
    decisions = [SVC(kernel=k).fit(x, labels).decision_function(y) for k in (ours, theirs.evaluate)]
    np.testing.assert_allclose(*decisions, atol=1e-3)


def test_training_parameters_of_a_qiskit_circuit():
    phi, circuit = ParameterVector("phi", 2), QuantumCircuit(2)
    circuit.ry(phi[0], 0)
    circuit.ry(phi[1], 1)
    circuit.compose(zz_feature_map(2), inplace=True)
    X, y = make_moons(40, random_state=0)
    kernel = TrainableQuantumKernel(circuit, phi, max_iter=3).fit(X, y)
    bound = circuit.assign_parameters({phi: kernel.feature_map_.weights})
    expected = FidelityStatevectorKernel(feature_map=bound).evaluate(X)
    np.testing.assert_allclose(kernel.evaluate(X), expected, atol=1e-10)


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


def test_the_papers_encoding():
    X = np.array([[1.0, 10.0, 5.0], [3.0, 30.0, 5.0], [2.0, 20.0, 5.0]])
    expected = [[-(0.5**0.5), -(0.5**0.5), 0, 0], [0.5**0.5, 0.5**0.5, 0, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(AmplitudeEncoder(encoding="paper").fit_transform(X), expected)


def test_the_stages_make_a_pipeline(traffic):
    flows = traffic.take(np.arange(1500))
    stages = AmplitudeEncoder(), QuantumAutoencoder(), QSVC(TrainableQuantumKernel(max_iter=5))
    pipeline = make_pipeline(*stages).fit(flows.features, flows.labels)
    assert pipeline.score(traffic.features, traffic.labels) > 0.85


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
