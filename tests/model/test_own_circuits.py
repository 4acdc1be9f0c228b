"""A detector with the user's own ansatz and feature map."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, z_feature_map
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

import qaeguard
from qaeguard import Detector, InputError
from qaeguard.export.qasm import to_qasm

ANSATZ = efficient_su2(4, reps=2)
INPUTS, WEIGHTS = ParameterVector("z", 4), ParameterVector("w", 6)


def feature_map():
    circuit = QuantumCircuit(2)
    for place, z in enumerate(INPUTS):
        circuit.ry(8 * WEIGHTS[place] * z, place % 2)
        circuit.cx(0, 1)
    circuit.rx(WEIGHTS[4], 0)
    circuit.rz(WEIGHTS[5], 1)
    return circuit


@pytest.fixture(scope="module")
def detector(traffic):
    own = Detector(ansatz=ANSATZ, feature_map=feature_map(), training_parameters=WEIGHTS, steps=200)
    return own.fit(traffic.features, traffic.labels)


def test_both_circuits_train_and_decide_as_in_qiskit(detector, traffic):
    model, flow = detector.model_, traffic.features[:1]
    assert (model.assess(traffic.features).detected == traffic.labels).mean() > 0.9
    theta, phi, observable, bias = model.weights
    encoded = Statevector(model.amplitudes(flow)[0]).evolve(ANSATZ.assign_parameters(theta))
    bound = feature_map().assign_parameters({INPUTS: encoded.probabilities([0, 1]), WEIGHTS: phi})
    state = Statevector(bound).data
    expected = np.vdot(state, observable @ state).real + bias
    assert model.assess(flow).decision[0] == pytest.approx(expected, abs=1e-3)
    assert model.gram(flow, flow)[0, 0] == pytest.approx(1)


def test_it_is_saved_exported_and_run_on_a_backend(detector, traffic, tmp_path):
    flows = traffic.features[:12]
    detector.save(tmp_path / "own.qae")
    loaded, exact = qaeguard.load(tmp_path / "own.qae"), detector.assess(flows)
    np.testing.assert_array_equal(loaded.decision_function(flows), exact.logit)
    assert len(repr(loaded.model_)) < 200
    assert "rx(" in to_qasm(loaded.model_)
    sampled = loaded.set_params(backend=AerSimulator(), shots=4096).assess(flows)
    assert (np.abs(sampled.decision - exact.decision) < 5 * sampled.error + 0.01).all()
    refitted = loaded.set_params(backend=None, shots=None, steps=1).fit(flows, np.arange(12) % 2)
    assert (
        refitted.model_.circuits.feature_map.ansatz == detector.model_.circuits.feature_map.ansatz
    )


def test_it_is_exported_to_onnx(detector, traffic):
    onnxruntime = pytest.importorskip("onnxruntime")
    from qaeguard.export.onnx import to_onnx

    flows = traffic.features[:100]
    feed = {c.name: (c if c.dtype.is_float() else c.fill_null("")).to_numpy() for c in flows}
    scores = onnxruntime.InferenceSession(to_onnx(detector.model_)).run(["score"], feed)[0]
    np.testing.assert_allclose(scores, detector.assess(flows).score, atol=1e-3)


def test_a_map_must_take_the_latent_probabilities():
    with pytest.raises(InputError, match=r"2, 4, 8.*has 3"):
        Detector(feature_map=z_feature_map(3)).fit(np.eye(4), [0, 1, 0, 1])
