"""The kernels and the SVM on them, beside scikit-learn's and Qiskit's."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector, partial_trace
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from scipy.optimize import approx_fprime
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from qaeguard import (
    QSVC,
    Detector,
    InputError,
    ProjectedQuantumKernel,
    QuantumAutoencoder,
    TrainableQuantumKernel,
)
from qaeguard.devices import open_device
from qaeguard.devices.translate import from_qiskit
from qaeguard.quantum.diagnostics import target_alignment
from qaeguard.training import svm
from qaeguard.training.kernel import Problem, alignment_loss

KERNELS = [TrainableQuantumKernel, ProjectedQuantumKernel]
MOONS = make_moons(40, noise=0.1, random_state=0)


def blobs(rows, classes):
    return make_blobs(rows, 3, centers=classes, cluster_std=0.5, center_box=(0, 2), random_state=1)


@pytest.mark.parametrize(
    "kernel",
    [
        *(
            TrainableQuantumKernel(feature_map, optimizer=None, noise=noise)
            for feature_map in ("affine", "zz")
            for noise in (0.0, 0.002)
        ),
        ProjectedQuantumKernel("zz", optimizer=None, gamma=0.4),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_qsvc_is_svc_on_the_precomputed_kernel(kernel, classes):
    X, y = blobs(1500, classes)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    ours = QSVC(kernel, C=2.0).fit(X, y, weights)
    gram = ours.kernel_.evaluate(X)
    theirs = SVC(C=2.0, kernel="precomputed", tol=1e-6).fit(gram, y, weights)
    near = np.abs(ours.decision_function(X) - theirs.decision_function(gram)) < 0.02
    assert near.all() if classes == 2 else near.mean() > 0.99  # A vote can flip on a boundary.


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0}])
def test_support_vectors_and_class_weights_are_svcs(kind, classes, class_weight):
    X, y = (part[:45] for part in blobs(200, classes))
    ours = QSVC(kind("zz", optimizer=None), class_weight=class_weight).fit(X, y)
    theirs = SVC(kernel=ours.kernel_, class_weight=class_weight, tol=1e-8).fit(X, y)
    spread = np.zeros((2, classes - 1, len(y)))
    spread[0][:, ours.support_] = ours.dual_coef_
    spread[1][:, theirs.support_] = theirs.dual_coef_ * (1 if classes == 2 else -1)
    np.testing.assert_allclose(*spread, atol=0.05)
    np.testing.assert_array_equal(y[ours.support_], np.arange(classes).repeat(ours.n_support_))


def test_repeats_share_their_coefficient_and_rows_without_weight_have_none():
    X, y = (np.concatenate([part] * 3) for part in MOONS)
    weights = np.repeat([1.0, 3.0, 0.0], 40)
    fitted = QSVC(TrainableQuantumKernel("zz", optimizer=None)).fit(X, y, weights)
    gram = fitted.kernel_.evaluate(X, X[fitted.support_])
    decisions = gram @ fitted.dual_coef_[0] + fitted.intercept_
    np.testing.assert_allclose(decisions, fitted.decision_function(X), atol=1e-9)
    assert (np.abs(fitted.dual_coef_[0]) <= weights[fitted.support_] + 1e-12).all()
    assert fitted.support_.max() < 80


@pytest.mark.parametrize("n_qubits", [2, 5])
def test_a_qiskit_feature_map_stands_in_for_qiskit_mls(n_qubits):
    x, y = np.random.default_rng(0).uniform(0, 3, (2, 20, n_qubits))
    circuit = zz_feature_map(n_qubits)
    ours, theirs = TrainableQuantumKernel(circuit), FidelityStatevectorKernel(feature_map=circuit)
    np.testing.assert_allclose(ours.evaluate(x, y), theirs.evaluate(x, y), atol=1e-10)
    labels = x[:, 0] > 1.5
    machines = [SVC(kernel=k, tol=1e-8).fit(x, labels) for k in (ours, theirs.evaluate)]
    np.testing.assert_allclose(*(machine.decision_function(y) for machine in machines), atol=1e-5)


@pytest.mark.parametrize("circuit", [zz_feature_map(4), real_amplitudes(3, reps=1)])
def test_the_projected_kernel_compares_qiskits_reduced_states(circuit):
    x = np.random.default_rng(0).uniform(0, 3, (8, circuit.num_parameters))
    qubits = set(range(circuit.num_qubits))
    states = [Statevector(circuit.assign_parameters(row)) for row in x]
    reduced = [np.array([partial_trace(s, [*qubits - {k}]).data for k in qubits]) for s in states]
    expected = np.exp([[-0.7 * np.sum(np.abs(a - b) ** 2) for b in reduced] for a in reduced])
    kernel = ProjectedQuantumKernel(circuit, gamma=0.7)
    np.testing.assert_allclose(kernel.evaluate(x), expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(kernel.evaluate(x[:3], x), expected[:3], rtol=0, atol=1e-12)
    sampled = kernel.set_params(backend="aer", shots=40_000).evaluate(x[:3])
    np.testing.assert_allclose(sampled, expected[:3, :3], atol=0.03)


def test_training_parameters_of_a_qiskit_circuit():
    phi, circuit = ParameterVector("phi", 2), QuantumCircuit(2)
    circuit.ry(phi[0], 0)
    circuit.ry(phi[1], 1)
    circuit.compose(zz_feature_map(2), inplace=True)
    X, y = MOONS
    kernel = TrainableQuantumKernel(circuit, phi, max_iter=3).fit(X, y)
    bound = circuit.assign_parameters({phi: kernel.feature_map_.weights})
    expected = FidelityStatevectorKernel(feature_map=bound).evaluate(X)
    np.testing.assert_allclose(kernel.evaluate(X), expected, atol=1e-10)


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("loss", ["svc", "alignment"])
@pytest.mark.parametrize("feature_map", ["affine", "zz"])
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_each_loss_has_its_exact_gradient(kind, loss, feature_map, noise, monkeypatch):
    monkeypatch.setitem(svm.solve_gram.__kwdefaults__, "tolerance", 1e-11)
    X, y = MOONS
    kernel = kind(feature_map, kernel_qubits=2, optimizer=None, noise=noise, loss=loss).fit(X, y)
    trainer, start = kernel._trainer(), kernel.feature_map_
    problems = [Problem(X, 2.0 * y - 1, 1.0 + np.arange(len(y)) % 3)]
    slopes = approx_fprime(
        start.weights, lambda phi: trainer.measured_loss(replace(start, weights=phi), problems)
    )
    np.testing.assert_allclose(trainer.exact_loss(start, problems)[1], slopes, atol=1e-4)


def test_the_alignment_loss_counts_a_weight_as_so_many_repeats():
    (X, y), copies = MOONS, 1 + np.arange(40) % 3
    kernel = TrainableQuantumKernel("zz")
    repeated = target_alignment(kernel(X.repeat(copies, axis=0)), y.repeat(copies), centered=True)
    assert alignment_loss(kernel(X), 2.0 * y - 1, 7.0 * copies).value == pytest.approx(1 - repeated)


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("loss", ["svc", "alignment"])
@pytest.mark.parametrize(
    "optimizer",
    [
        {"optimizer": "lbfgs"},
        # Small steps, each of which goes downhill whichever direction is drawn.
        {"optimizer": "spsa", "spsa_a": 0.002, "spsa_c": 0.01, "shots": 10**9},
    ],
)
def test_training_lowers_the_loss(kind, loss, optimizer):
    X, y = MOONS
    problems = [Problem(X, 2.0 * y - 1, np.ones(len(y)))]
    kernels = [kind(loss=loss, max_iter=n, **optimizer).fit(X, y) for n in (0, 10)]
    before, after = (k._trainer().exact_loss(k.feature_map_, problems)[0] for k in kernels)
    assert after < before


def test_a_sampled_fidelity_kernel_is_repaired():
    kernel = TrainableQuantumKernel(optimizer="spsa", shots=4096, kernel_qubits=1, max_iter=1)
    history = kernel.fit(*MOONS).history_  # 40 rows span 3 dimensions, so the rest is shot noise.
    assert history.lowest_eigenvalue < 0 < history.repair < 0.1


def test_training_warns_when_a_kernel_has_concentrated(caplog):
    random = np.random.default_rng(0)
    X, y = random.uniform(0, 3, (40, 9)), np.arange(40) % 2
    TrainableQuantumKernel("zz", optimizer=None).fit(*MOONS)
    assert not caplog.text
    for inputs, advice in ((X, "inputs down"), (1e-3 * X[:, :2], "inputs up")):
        TrainableQuantumKernel("zz", optimizer=None).fit(inputs, y)
        assert advice in caplog.messages[-1]
    caplog.clear()
    Detector(preset="paper", noise=0.05, steps=0, encoder_steps=0).fit(X, y)
    assert "has concentrated" in caplog.text


def test_qsvc_takes_a_circuit_and_a_grid_over_its_kernel():
    circuit = zz_feature_map(2)
    short, long = (QSVC(k).fit(*MOONS) for k in (circuit, TrainableQuantumKernel(circuit)))
    np.testing.assert_array_equal(short.dual_coef_, long.dual_coef_)
    circuits = [from_qiskit(circuit), from_qiskit(z_feature_map(2))]
    for start, grid in (
        (QSVC(), {"kernel__max_iter": [1, 2]}),
        (QSVC(circuit), {"kernel__noise": [0, 0.01]}),
        (QSVC(), {"kernel__feature_map": circuits}),
        (QSVC(), {"kernel": [TrainableQuantumKernel(circuit), ProjectedQuantumKernel(circuit)]}),
    ):
        search = GridSearchCV(start, grid, cv=2, scoring=lambda qsvc, *_: qsvc.intercept_[0])
        assert np.ptp(search.fit(*MOONS).cv_results_["mean_test_score"]) > 0
    assert QSVC().set_params(kernel=circuit).kernel is circuit


def test_a_qiskit_backend_runs_with_its_own_noise():
    errors = NoiseModel()
    errors.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
    ideal, noisy, fake = (
        TrainableQuantumKernel("zz", backend=backend).evaluate(MOONS[0][:1]).item()
        for backend in (AerSimulator(), AerSimulator(noise_model=errors), FakeManilaV2())
    )
    assert ideal == 1
    assert noisy < 0.9
    assert fake < 1


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (TrainableQuantumKernel(backend="aer", noise=0.05), "brings its own noise"),
        (QuantumAutoencoder(backend="aer", two_qubit_noise=0.05), "brings its own noise"),
        (TrainableQuantumKernel(backend=open_device("aer"), shots=64), "opened with 1024"),
        (TrainableQuantumKernel(noise=NoiseModel()), r"backend=AerSimulator\(noise_model"),
        (Detector(noise=NoiseModel()), r"backend=AerSimulator\(noise_model"),
        (TrainableQuantumKernel(loss="hinge"), "svc or alignment"),
        (ProjectedQuantumKernel(gamma="scale"), "positive number"),
        (QSVC(FidelityStatevectorKernel(feature_map=z_feature_map(2))), "pass its feature map"),
        (TrainableQuantumKernel(from_qiskit(z_feature_map(2)), []), r"weights=\.\.\."),
        (QuantumAutoencoder(ansatz=from_qiskit(real_amplitudes(2))), "an ansatz has no inputs"),
        (QSVC("rbf"), "affine, zz"),
        (GridSearchCV(QSVC(), {"kernel": [zz_feature_map(2)]}), r"from_qiskit\(circuit\)"),
        (GridSearchCV(Detector(), {"ansatz": [real_amplitudes(2)]}), r"inputs=\(\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_refused_with_what_to_pass(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(*MOONS)


def test_reprs_are_short():
    kernel = TrainableQuantumKernel(zz_feature_map(2)).fit(*MOONS)
    autoencoder = QuantumAutoencoder(reps=20, max_iter=1).fit(MOONS[0]).autoencoder_
    for thing in (QSVC(kernel), kernel.feature_map_, kernel.diagnose(*MOONS), autoencoder):
        assert len(repr(thing)) < 1000
