"""Every fast routine beside Qiskit's statevectors and Aer's density matrices."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import (
    CSwapGate,
    get_standard_gate_name_mapping,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.quantum_info import Operator, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import depolarizing_error

from qaeguard.quantum import library
from qaeguard.quantum.circuit import IDEAL, Circuit, Gate, Noise
from qaeguard.quantum.embedding import embedding
from qaeguard.quantum.executor import Simulator
from qaeguard.quantum.gates import GATES, takes_angle, width
from qaeguard.quantum.kernels import bloch_vectors

NOISES = [IDEAL, Noise(0.001, 0.01), Noise(0.05, 0.2), Noise(0.002, 0.02, loading=True)]


def reference(circuit, angles, noise=IDEAL):
    """Build the circuit gate by gate, with Aer's channel after each."""
    built = QuantumCircuit(circuit.n_qubits)
    for gate in circuit.gates:
        kind = get_standard_gate_name_mapping()[gate.name].base_class
        operation = kind() if gate.angle is None else kind(angles[gate.angle])
        built.append(operation.inverse() if gate.inverted else operation, gate.qubits)
        if noise:
            rate = noise.one_qubit if len(gate.qubits) == 1 else noise.two_qubit
            built.append(depolarizing_error(rate, len(gate.qubits)), gate.qubits)
    return built


def probabilities(circuit, angles, noise, qubits, amplitudes=None):
    built = QuantumCircuit(circuit.n_qubits)
    if amplitudes is not None:
        n = len(amplitudes).bit_length() - 1
        if noise.loading:
            tree = library.loading_angles(amplitudes[None])[0]
            built.compose(reference(library.loading(n), tree, noise), range(n), inplace=True)
        elif noise:
            built.set_density_matrix(
                Statevector(np.pad(amplitudes, (0, 2**built.num_qubits - 2**n)))
            )
        else:
            built.initialize(amplitudes, range(n))
    built.compose(reference(circuit, angles, noise), inplace=True)
    if not noise:
        return Statevector(built).probabilities(qubits)
    built.save_probabilities(qubits)
    backend = AerSimulator(method="density_matrix", zero_threshold=0.0)
    unrolled = built.decompose(["crx", "cry", "crz"])
    return backend.run(unrolled, shots=1).result().data()["probabilities"]


def random_circuit(seed, n_qubits, names=tuple(GATES)):
    random = np.random.default_rng(seed)
    gates = []
    for name in [*random.permutation(names), *random.choice(names, 10)]:
        qubits = tuple(random.choice(n_qubits, width(name), replace=False).tolist())
        angle = int(random.integers(6)) if takes_angle(name) else None
        gates.append(Gate(str(name), qubits, angle, bool(random.integers(2))))
    circuit = Circuit(n_qubits, tuple(gates))
    return circuit, random.uniform(-9, 9, (3, circuit.n_angles))


def unit_rows(seed, rows, size):
    values = np.random.default_rng(seed).normal(size=(rows, size))
    return values / np.linalg.norm(values, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(6))
def test_states(seed):
    circuit, angles = random_circuit(seed, 2 + seed)
    expected = [Statevector(reference(circuit, row)).data for row in angles]
    np.testing.assert_allclose(embedding(circuit).states(angles), expected, rtol=0, atol=1e-12)


def test_a_real_circuit_runs_in_real_arithmetic():
    circuit, angles = random_circuit(0, 4, ("ry", "cx", "h", "cz", "cry", "swap", "x"))
    states = embedding(circuit).states(angles)
    assert states.dtype == np.float64
    expected = [Statevector(reference(circuit, row)).data for row in angles]
    np.testing.assert_allclose(states, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    ("n_qubits", "n_latent", "real"), [(3, 1, False), (4, 2, True), (4, 1, True)]
)
def test_swap_test_and_latent_probabilities(noise, n_qubits, n_latent, real):
    circuit, angles = random_circuit(1, n_qubits, ("ry", "cx") * 5 if real else tuple(GATES))
    amplitudes = unit_rows(2, 2, 2**n_qubits)
    test = library.swap_test(circuit, n_latent)
    ours = Simulator(noise)
    swap = [probabilities(test, angles[0], noise, [test.n_qubits - 1], x)[1] for x in amplitudes]
    latent = [probabilities(circuit, angles[0], noise, range(n_latent), x) for x in amplitudes]
    arguments = (circuit, angles[:1], n_latent, amplitudes)
    np.testing.assert_allclose(ours.swap_test(*arguments), swap, rtol=0, atol=1e-10)
    np.testing.assert_allclose(ours.latent(*arguments), latent, rtol=0, atol=1e-10)


@pytest.mark.parametrize("noise", NOISES[:3])
@pytest.mark.parametrize("names", [tuple(GATES), ("ry", "cx") * 4])
def test_compute_uncompute(noise, names):
    circuit, angles = random_circuit(3, 3, names)
    pair = library.compute_uncompute(circuit)
    expected = [
        [probabilities(pair, np.r_[a, b], noise, range(3))[0] for b in angles] for a in angles
    ]
    for gram in (Simulator(noise).fidelity(circuit, angles, b) for b in (None, angles)):
        np.testing.assert_allclose(gram, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("n_qubits", range(1, 7))
def test_loading_prepares_the_amplitudes(n_qubits):
    amplitudes = np.vstack([unit_rows(0, 2, 2**n_qubits), -np.eye(2**n_qubits)[-1]])
    for row, angles in zip(amplitudes, library.loading_angles(amplitudes), strict=True):
        state = Statevector(reference(library.loading(n_qubits), angles)).data
        np.testing.assert_allclose(state, row, atol=1e-12)


def test_library_circuits_are_qiskits():
    random = np.random.default_rng(0)
    theta, phi, z = random.normal(size=12), random.normal(size=5), random.random((1, 4))
    encoder = library.real_amplitudes(4, 3)
    theirs = real_amplitudes(4, reps=3, entanglement="linear", skip_final_rotation_layer=True)
    ours = reference(encoder.circuit, encoder.angles(theta)[0])
    assert Operator(ours) == Operator(theirs.assign_parameters(theta))

    kernel, theirs = library.zz_map(4, 2), QuantumCircuit(4)
    for qubit in range(4):
        theirs.ry(phi[qubit], qubit)
    data = zz_feature_map(4, reps=2, entanglement="linear").assign_parameters(phi[4] * z[0])
    ours = reference(kernel.circuit, kernel.angles(phi, z)[0])
    assert Operator(ours) == Operator(theirs.compose(data))

    assert reference(library.controlled_swap(), []) == CSwapGate().definition.decompose("ccx")


def test_a_narrow_zz_map_takes_its_inputs_a_layer_at_a_time():
    random = np.random.default_rng(0)
    phi, z = random.normal(size=4), random.random((1, 7))
    kernel, theirs = library.zz_map(7, 2, max_qubits=3), QuantumCircuit(3)
    for qubit in range(3):
        theirs.ry(phi[qubit], qubit)
    layer = zz_feature_map(3, reps=1, entanglement="linear")
    for inputs in ([0, 1, 2], [3, 4, 5], [6, 0, 1]):
        theirs.compose(layer.assign_parameters(phi[3] * z[0, inputs]), inplace=True)
    assert Operator(reference(kernel.circuit, kernel.angles(phi, z)[0])) == Operator(theirs)


@pytest.mark.parametrize("noise", NOISES[:2])
@pytest.mark.parametrize("names", [("rx", "ry", "cx", "p", "h"), ("ry", "cx") * 4])
def test_bloch_vectors_are_what_three_circuits_read(noise, names):
    circuit, angles = random_circuit(4, 3, names)
    angles = angles[:1]
    readouts = [(Gate(name, (k,)),) * bool(name) for name in ("h", "sx", "") for k in range(3)]
    expected = [
        [
            probabilities(circuit.then(Circuit(3, gates)), row, noise, [place % 3]) @ [1, -1]
            for place, gates in enumerate(readouts)
        ]
        for row in angles
    ]
    exact, sampled = (bloch_vectors(Simulator(noise, n), circuit, angles) for n in (None, 10**9))
    np.testing.assert_allclose(exact, expected, rtol=0, atol=1e-10)
    np.testing.assert_allclose(sampled, expected, rtol=0, atol=3e-4)
