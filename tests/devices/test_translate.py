"""Translation in both directions, beside Qiskit's statevectors."""

import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit import library as qiskit_library
from qiskit.quantum_info import Statevector, random_unitary

from qaeguard.devices import translate
from qaeguard.errors import InputError
from qaeguard.quantum import library
from qaeguard.quantum.embedding import embedding


def mixed():
    a, b, c = ParameterVector("p", 3)
    inner = QuantumCircuit(2, name="h")  # No Hadamard, whatever it is called.
    inner.rxx((a + 2 * b) ** 3 / 5 - c, 0, 1)
    inner.sx(1)
    circuit = QuantumCircuit(3)
    circuit.u(a, 0.3, a * b, 0)
    circuit.h([1, 2])
    circuit.barrier()
    circuit.id(1)
    circuit.rz(0, 1)
    circuit.ccx(2, 0, 1)
    circuit.append(inner.to_gate(), [2, 0])
    circuit.cry(c * c - 1, 0, 1, ctrl_state=0)
    circuit.unitary(random_unitary(4, seed=0), [1, 2])
    return circuit


def every_standard_gate():
    circuit = QuantumCircuit(4)
    circuit.h(range(4))
    for gate in qiskit_library.get_standard_gate_name_mapping().values():
        if gate.name not in ("measure", "reset", "delay"):
            circuit.append(gate, range(gate.num_qubits))
    return circuit


@pytest.mark.parametrize(
    "circuit",
    [
        qiskit_library.zz_feature_map(4),
        qiskit_library.pauli_feature_map(3, paulis=["Y", "XZ", "ZYZ"]),
        qiskit_library.real_amplitudes(4),
        qiskit_library.efficient_su2(3, insert_barriers=True),
        mixed(),
        every_standard_gate(),
    ],
)
def test_a_qiskit_circuit_keeps_its_states_there_and_back(circuit):
    values = np.random.default_rng(0).uniform(-2, 2, circuit.num_parameters)
    expected = Statevector(circuit.assign_parameters(values))
    ansatz = translate.from_qiskit(circuit, weights=circuit.parameters[:1])
    state = embedding(ansatz.circuit).states(ansatz.angles(values[:1], values[None, 1:]))[0]
    assert abs(np.vdot(state, expected.data)) == pytest.approx(1, abs=1e-12)
    back = translate.to_qiskit(ansatz).assign_parameters(np.roll(values, -1))
    assert Statevector(back).equiv(expected)


def test_parameters_take_their_roles():
    circuit = qiskit_library.real_amplitudes(2, reps=1)
    first = circuit.parameters[:1]
    for roles, sizes in [({}, (4, 0)), ({"inputs": ()}, (0, 4)), ({"inputs": first}, (1, 3))]:
        ansatz = translate.from_qiskit(circuit, **roles)
        assert (ansatz.n_inputs, ansatz.n_weights) == sizes
    for roles, message in [
        ({"inputs": [Parameter("z")]}, "no parameter z"),
        ({"inputs": first, "weights": first}, "twice"),
        ({"inputs": first, "weights": ()}, "must be among"),
    ]:
        with pytest.raises(InputError, match=message):
            translate.from_qiskit(circuit, **roles)


X, Y = Parameter("x"), Parameter("y")


@pytest.mark.parametrize(
    "angle", [X.sin(), (X * Y).cos(), 1 / X, X / (1 + Y), X.abs(), X.sign(), X**0.5, 2**X, X.exp()]
)
def test_an_angle_that_is_no_polynomial_is_refused(angle):
    circuit = QuantumCircuit(1)
    circuit.rx(angle, 0)
    with pytest.raises(InputError, match="'rx'"):
        translate.from_qiskit(circuit)


@pytest.mark.parametrize(
    ("name", "arguments"), [("measure", (0, 0)), ("reset", (0,)), ("initialize", ([0, 1], 0))]
)
def test_a_step_that_is_not_unitary_is_named(name, arguments):
    circuit = QuantumCircuit(1, 1)
    getattr(circuit, name)(*arguments)
    with pytest.raises(InputError, match=f"'{name}'"):
        translate.from_qiskit(circuit)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_measurement_circuit_reads_the_basis(n):
    circuit, basis = library.zz_map(n, 1).circuit, random_unitary(2**n, seed=1).data
    angles = np.random.default_rng(0).normal(size=(1, circuit.n_angles))
    bound = translate.measurement_circuit(circuit, basis).assign_parameters(angles[0])
    space = embedding(circuit)
    expected = space.probabilities(space.states(angles), basis)[0]
    np.testing.assert_allclose(Statevector(bound).probabilities(), expected, atol=1e-7)


def test_size_and_drawing():
    encoder = library.real_amplitudes(3, 2)
    assert translate.size(encoder) == (3, 6, 4)
    assert "Ry(θ[5])" in translate.draw(encoder)


def test_importing_the_package_leaves_qiskit_alone():
    code = "import sys, qaeguard.devices.translate; sys.exit('qiskit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_computational_basis_needs_no_gate_at_any_width():
    circuit = library.zz_map(8, 1).circuit
    assert translate.size(translate.measurement_circuit(circuit, np.eye(256))) == translate.size(
        circuit
    )
