"""Sampled measurements beside the exact simulator, and circuits beside their targets."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator, random_unitary
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeLimaV2, FakeManilaV2

from qaeguard.devices import Device, fitting, open_device, synthesis, translate
from qaeguard.devices.local import LocalSampler
from qaeguard.devices.noise import DeviceNoise
from qaeguard.errors import InputError
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.embedding import embedding
from qaeguard.quantum.executor import Simulator

SHOTS = 4000
SHOT_ERROR = 5 * 0.5 / SHOTS**0.5  # Five standard errors at the worst probability.
EXTRA_GATES = 3  # The most that a state or a basis gets if it resists the shortest circuit.


def measurements(executor, n=3):
    random = np.random.default_rng(0)
    encoder, kernel = library.real_amplitudes(n, 2).circuit, library.zz_map(3, 1).circuit
    angles, amplitudes = random.normal(size=(1, 2 * n)), random.normal(size=(3, 2**n))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    a, b = random.normal(size=(3, kernel.n_angles)), random.normal(size=(2, kernel.n_angles))
    results = [
        executor.swap_test(encoder, angles, 2, amplitudes),
        executor.latent(encoder, angles, 2, amplitudes),
        executor.fidelity(kernel, a),
        executor.fidelity(kernel, a, b),
        executor.measure(kernel, a, np.linalg.qr(random.normal(size=(8, 8)))[0]),
        executor.measure(kernel, a, random_unitary(8, seed=0).data),
    ]
    return np.concatenate([result.ravel() for result in results])


@pytest.mark.parametrize(("n", "direct"), [(3, False), (4, False), (4, True), (6, True)])
def test_aer_agrees_with_the_simulator(n, direct):
    device = open_device("aer", shots=SHOTS, direct_trash=direct)
    expected = measurements(Simulator(), n)
    np.testing.assert_allclose(measurements(device, n), expected, atol=SHOT_ERROR)


@pytest.mark.parametrize("layout", [None, [4, 0, 2, 3, 1]])
def test_bits_are_decoded_under_any_layout(layout):
    backend = FakeLimaV2()
    device = Device(LocalSampler(), backend, shots=SHOTS, layout=layout, min_signal=0)
    np.testing.assert_allclose(measurements(device), measurements(Simulator()), atol=SHOT_ERROR)
    assert any(c.readout != tuple(sorted(c.readout)) for c in device.circuits.values())
    for transpiled in device.circuits.values():
        fitting.check_fits(transpiled.circuit, backend.target)


def test_outcomes_of_more_than_a_byte_are_decoded():
    flips = Circuit(10, (Gate("x", (1,)), Gate("x", (8,)), Gate("ry", (0,), 0)))
    latent = open_device("aer", shots=5).latent(flips, np.zeros((1, 1)), 10, np.eye(1, 2))
    assert latent[0, 2 + 256] == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: StatevectorSampler(seed=np.random.default_rng(0)),
        lambda: AerSampler(seed=0),
        lambda: SamplerV2(FakeManilaV2()),
    ],
)
def test_other_local_samplers_run_without_consent(make):
    encoder = Circuit(2, (Gate("ry", (1,), 0),))
    latent = Device(make(), shots=200).latent(encoder, np.array([[np.pi]]), 2, np.eye(4))
    assert latent.argmax(axis=1).tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("backend", [FakeLimaV2(), GenericBackendV2(2, seed=0)])
def test_each_gates_channel_is_the_one_that_aer_derives(backend):
    noise = DeviceNoise(backend.target)
    errors = [error for error in basic_device_gate_errors(target=backend.target) if error[1][0] < 2]
    assert {"cx", "sx"} <= {name for name, _, _ in errors}
    for name, qubits, error in errors:
        ours = noise.gate_error(name, qubits).to_quantumchannel()
        np.testing.assert_allclose(ours.data, error.to_quantumchannel().data, atol=1e-7)


def test_the_cut_noise_model_is_aers_whole_one():
    backend, shots = FakeLimaV2(), 40_000
    circuit, angles = library.real_amplitudes(2, 12).circuit, np.linspace(0, 2, 24)[None]
    cut, whole = (
        Device(sampler, backend, shots=shots, layout=[4, 3]).latent(circuit, angles, 2, np.eye(4))
        for sampler in (LocalSampler(backend), AerSampler.from_backend(backend, seed=0))
    )
    np.testing.assert_allclose(cut, whole, atol=5 * (0.5 / shots) ** 0.5)
    assert np.abs(cut - Simulator().latent(circuit, angles, 2, np.eye(4))).max() > 0.05


def test_mitigation_undoes_unequal_readout_errors():
    noise = NoiseModel()
    noise.add_readout_error(ReadoutError([[0.98, 0.02], [0.25, 0.75]]), [0])
    noise.add_readout_error(ReadoutError([[0.85, 0.15], [0.03, 0.97]]), [1])
    sampler = AerSampler(seed=0, options={"backend_options": {"noise_model": noise}})
    task = (library.real_amplitudes(2, 1).circuit, np.array([[0.7, 0.9]]), 2, np.eye(4))
    raw, mended = (
        np.abs(Device(sampler, shots=25_000, mitigate=on).latent(*task) - Simulator().latent(*task))
        for on in (False, True)
    )
    assert mended.max() < 0.03 < 0.1 < raw.max()


@pytest.mark.parametrize("name", ["fake_almaden", "fake_sherbrooke"])
def test_other_gate_sets_run_quietly_with_mitigation(name, caplog):
    task = (library.real_amplitudes(3, 1).circuit, np.array([[0.7, 0.9, 2]]), 2, np.eye(2, 8))
    latent = open_device(name, shots=8000, mitigate=True).latent(*task)
    np.testing.assert_allclose(latent, Simulator().latent(*task), atol=0.1)
    assert all(record.levelname == "INFO" for record in caplog.records)


def test_a_seed_fixes_the_run_and_each_call_draws_anew():
    task = (library.real_amplitudes(2, 1).circuit, np.ones((1, 2)), 2, np.ones((2, 4)) / 2)
    device = open_device("fake_manila")
    first = device.latent(*task)
    np.testing.assert_array_equal(first, open_device("Fake-Manila").latent(*task))
    assert (first[0] != first[1]).any()
    assert (first != device.latent(*task)).any()
    assert device.latent(*task[:3], np.empty((0, 4))).shape == (0, 4)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(device)).latent(*task), device.latent(*task)
    )


def test_scoring_on_fez_needs_no_routing():
    device, random = open_device("fake_fez", shots=8000, copies=1), np.random.default_rng(0)
    encoder, kernel = library.real_amplitudes(5, 5).circuit, library.affine_map(3, 8, 2).circuit
    amplitudes = random.normal(size=(4, 32))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    basis = np.linalg.qr(random.normal(size=(8, 8)))[0]
    for name, task, gates in [
        ("latent", (encoder, random.normal(size=(1, 25)), 3, amplitudes), 15 + 20),
        ("measure", (kernel, random.normal(size=(4, 6)), basis), 2 + 13),
    ]:
        exact = getattr(Simulator(), name)(*task)
        np.testing.assert_allclose(getattr(device, name)(*task), exact, atol=0.08)
        assert device.circuits[name].size.two_qubit_gates <= gates + EXTRA_GATES
        assert 0.8 < device.circuits[name].signal < 1
    edges, coordinates = device.coupling_map()
    assert (len(edges), coordinates.shape) == (176, (156, 2))
    assert all(np.abs(coordinates[a] - coordinates[b]).sum() == 1 for a, b in edges)
    assert 5 <= len(device.qubits) <= 8


def test_circuits_that_do_not_fit_are_caught():
    backend = FakeManilaV2()
    uncoupled, foreign = QuantumCircuit(5), QuantumCircuit(5)
    uncoupled.cx(0, 4)
    foreign.h(0)
    for circuit, message in [(uncoupled, r"'cx' on qubits \(0, 4\)"), (foreign, "'h'")]:
        with pytest.raises(InputError, match=message):
            fitting.check_fits(circuit, backend.target)
    with pytest.raises(InputError, match="needs 6 qubits"):
        fitting.transpile(library.loading(6), [0], backend.target)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fake_fes", {}, "did you mean fake_fez"),
        ("aer", {"shots": 0}, "shots"),
        ("aer", {"first_shots": 2}, "first_shots must be a whole number from 8"),
        ("aer", {"copies": 2}, "copies need a device"),
        ("fake_manila", {"copies": 0}, "copies must be"),
        ("fake_manila", {"copies": 2, "layout": [0, 1, 2, 3, 4]}, "no fixed layout"),
        ("aer", {"budget": float("nan")}, "budget"),
        ("fake_manila", {"layout": [0, 1]}, "needs 5 qubits"),
        ("fake_manila", {"layout": [0, 1, 2, 3, 9]}, "layout"),
        ("fake_manila", {"layout": [0, 1, 2, 3, 3]}, "layout"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        measurements(open_device(name, **options))


@given(st.integers(1, 7).flatmap(lambda n: arrays(float, (2, 2**n), elements=st.integers(-9, 9))))
def test_loading_prepares_any_real_state(amplitudes):
    amplitudes[:, 0] += 0.5
    circuit, angles = synthesis.load_states(amplitudes)
    overlaps = (embedding(circuit).states(angles) * amplitudes).sum(axis=1)
    np.testing.assert_allclose(np.abs(overlaps), np.linalg.norm(amplitudes, axis=1), rtol=1e-10)


@pytest.mark.parametrize(("n", "gates"), [(1, 0), (2, 2), (3, 13), (4, 64)])
def test_a_real_basis_takes_few_gates(n, gates):
    random = np.random.default_rng(n)
    generic = np.linalg.qr(random.normal(size=(2**n, 2**n)))[0]
    special = [generic.astype(np.float32), np.eye(2**n)[random.permutation(2**n)]]
    for basis in (generic, *(special if n < 4 else ())):  # Four qubits take seconds to fit.
        circuit = translate.to_qiskit(*translate.basis_rotation(basis, n))
        np.testing.assert_allclose(np.abs(Operator(circuit).data @ basis), np.eye(2**n), atol=1e-5)
        assert translate.size(circuit).two_qubit_gates <= gates + EXTRA_GATES


def flipping_readout():
    noise = NoiseModel()
    noise.add_all_qubit_readout_error(ReadoutError([[0, 1], [1, 0]]))
    return noise


@pytest.mark.parametrize(
    ("make", "outcomes"),
    [
        (AerSimulator, [2, 3, 0, 1]),
        (BasicSimulator, [2, 3, 0, 1]),
        (FakeManilaV2, [2, 3, 0, 1]),
        (lambda: GenericBackendV2(5, seed=0), [2, 3, 0, 1]),
        (flipping_readout, [1, 0, 3, 2]),
        (lambda: AerSimulator(noise_model=flipping_readout()), [1, 0, 3, 2]),
    ],
)
def test_simulated_backends_and_noise_models_run_without_consent(make, outcomes):
    encoder = Circuit(2, (Gate("ry", (1,), 0),))
    latent = Device(make(), shots=200).latent(encoder, np.array([[np.pi]]), 2, np.eye(4))
    assert latent.argmax(axis=1).tolist() == outcomes


@pytest.mark.parametrize("given", [3, AerSimulator])
def test_what_is_no_backend_is_refused(given):
    with pytest.raises(InputError, match="a Qiskit backend, a SamplerV2"):
        Device(given)
