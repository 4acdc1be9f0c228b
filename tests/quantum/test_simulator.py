"""Gradients, shots and the simulator's own invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize._numdiff import approx_derivative

from qaeguard.errors import InputError
from qaeguard.quantum import library
from qaeguard.quantum.circuit import IDEAL, Circuit, Gate, Noise
from qaeguard.quantum.compression import best_swap_loss, compression
from qaeguard.quantum.embedding import embedding
from qaeguard.quantum.executor import Simulator
from qaeguard.quantum.pauli import from_pauli, to_pauli

NOISY = Noise(0.01, 0.05)


def assert_gradient(function, point, gradient):
    numeric = approx_derivative(lambda flat: function(flat.reshape(point.shape)), point.ravel())
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-6)


@pytest.mark.parametrize("noise", [IDEAL, NOISY])
@pytest.mark.parametrize("ansatz", [library.zz_map(3, 2), library.affine_map(3, 3, 2)])
def test_kernel_gradients(ansatz, noise):
    random = np.random.default_rng(0)
    weights, inputs = random.normal(size=ansatz.n_weights), random.random((5, 3))
    space = embedding(ansatz.circuit, noise)
    others = space.states(random.normal(size=(6, ansatz.circuit.n_angles)))
    observable = space.mixture(others, random.normal(size=6))

    def loss(weights, inputs):
        return space.expectation(space.states(ansatz.angles(weights, inputs)), observable).sum()

    angles, pullback = ansatz.linearised(weights, inputs)
    states = space.states(angles)
    d_angles = space.gradient(angles, states, space.linearised(states, observable)[1])
    d_weights, d_inputs = pullback(d_angles)
    assert_gradient(lambda w: loss(w, inputs), weights, d_weights)
    assert_gradient(lambda z: loss(weights, z), inputs, d_inputs)


@pytest.mark.parametrize("noise", [IDEAL, NOISY, Noise(0.01, 0.05, loading=True)])
@pytest.mark.parametrize("ansatz", [library.real_amplitudes(3, 3), library.zz_map(3, 1)])
@pytest.mark.parametrize("rows", [2, 4])  # Two rows go through the circuit themselves.
def test_encoder_gradients(ansatz, noise, rows):
    random = np.random.default_rng(1)
    angles, x = random.normal(size=(1, ansatz.circuit.n_angles)), random.normal(size=(rows, 8))
    encoder, direction = compression(ansatz.circuit, 2, noise), random.normal(size=(rows, 5))
    outcomes = encoder.at(angles)(x)
    d_angles, d_x = outcomes.d_angles(direction), outcomes.d_amplitudes(direction)
    assert_gradient(lambda a: (encoder.at(a)(x).values * direction).sum(), angles, d_angles)
    if not noise.loading:
        assert_gradient(lambda x: (encoder.at(angles)(x).values * direction).sum(), x, d_x)
        rows, readout = encoder.squares(angles)
        np.testing.assert_allclose((x @ rows.T) ** 2 @ readout.T, outcomes.values, atol=1e-12)


def test_shots_have_binomial_mean_and_variance():
    encoder, kernel = library.real_amplitudes(3, 2).circuit, library.zz_map(2, 1).circuit
    theta, x = np.linspace(0, 2, 6)[None], np.full((20_000, 8), 8**-0.5)
    a = np.tile(np.linspace(0, 2, kernel.n_angles), (20_000, 1))
    for run in (
        lambda on: on.swap_test(encoder, theta, 2, x),
        lambda on: on.latent(encoder, theta, 2, x),
        lambda on: on.fidelity(kernel, a, a[:1] + 0.5),
        lambda on: on.measure(kernel, a, np.eye(4)),
    ):
        exact, sampled = run(Simulator(NOISY))[0], run(Simulator(NOISY, shots=256))
        variance = exact * (1 - exact) / 256
        assert np.all(np.abs(sampled.mean(axis=0) - exact) < 6 * np.sqrt(variance / 20_000))
        np.testing.assert_allclose(sampled.var(axis=0), variance, rtol=0.08)


@given(st.integers(0, 2**32), st.integers(1, 300))
def test_gram_is_the_squared_overlap_at_any_size(seed, rows):
    circuit = library.zz_map(3, 2).circuit
    space = embedding(circuit)
    states = space.states(np.random.default_rng(seed).normal(0, 30, (rows, circuit.n_angles)))
    expected = np.abs(states @ states.conj().T) ** 2
    np.testing.assert_allclose(np.diag(expected), 1, atol=1e-12)
    np.testing.assert_allclose(space.gram(states), expected, atol=1e-12)
    np.testing.assert_allclose(space.gram(states[:3], states), expected[:3], atol=1e-12)


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_pauli_coordinates_keep_matrices_and_traces(seed, n_qubits):
    a, b = np.random.default_rng(seed).normal(size=(2, 4**n_qubits))
    np.testing.assert_allclose(to_pauli(from_pauli(a)), a, atol=1e-12)
    assert np.trace(from_pauli(a) @ from_pauli(b)) == pytest.approx(a @ b)


@given(st.integers(0, 2**32))
def test_no_encoder_beats_the_best_compression(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 8)) * 0.3 ** np.arange(8)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    circuit = library.real_amplitudes(3, 2).circuit
    loss = Simulator().swap_test(circuit, random.normal(0, 0.1, (1, 6)), 1, x).mean()
    assert 0 < best_swap_loss(x.T @ x / 30, 1) <= loss


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Circuit(2, (Gate("warp", (0,)),)), "'warp' is not supported"),
        (lambda: Circuit(2, (Gate("cx", (0, 2)),)), "cannot act on"),
        (lambda: Circuit(2, (Gate("ry", (0,)),)), "angle column"),
        (lambda: Noise(0.1, 1.0), "under 1"),
        (lambda: embedding(Circuit(40, ())), "too large"),
        (lambda: embedding(Circuit(9, ()), NOISY), "too large"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(InputError, match=message):
        build()
