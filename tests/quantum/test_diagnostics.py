"""Each diagnostic beside its definition, worked out from Qiskit's density matrices."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import DensityMatrix, state_fidelity
from scipy.linalg import inv, sqrtm
from sklearn.metrics.pairwise import rbf_kernel

from qaeguard import InputError, TrainableQuantumKernel
from qaeguard.quantum import diagnostics

ROWS, CIRCUIT = 14, zz_feature_map(3)
X = np.random.default_rng(0).uniform(0, 2, (ROWS, 3))
SIGNS = np.where(np.arange(ROWS) < 4, 1, -1)
STATES = [DensityMatrix(CIRCUIT.assign_parameters(row)) for row in X]
QISKITS = np.array([[np.trace(a.data @ b.data).real for b in STATES] for a in STATES])


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-9)


@pytest.fixture(scope="module")
def ours():
    return TrainableQuantumKernel(CIRCUIT).evaluate(X)


@pytest.fixture(scope="module")
def report():
    return TrainableQuantumKernel(CIRCUIT).diagnose(X, np.where(SIGNS > 0, "attack", "benign"))


def test_alignment(ours, report):
    agreement = sum(SIGNS[i] * SIGNS[j] * QISKITS[i, j] for i, j in product(range(ROWS), repeat=2))
    assert diagnostics.target_alignment(ours, SIGNS) == close(
        agreement / ROWS / np.sqrt((QISKITS**2).sum())
    )
    mean = sum(state.data for state in STATES) / ROWS
    moved = [state.data - mean for state in STATES]
    centered = np.array([[np.trace(a @ b).real for b in moved] for a in moved])
    y = SIGNS - SIGNS.mean()
    assert report.alignment == close(y @ centered @ y / (y @ y) / np.sqrt((centered**2).sum()))


def test_concentration(report):
    pure = [state.to_statevector() for state in STATES]
    fidelities = [state_fidelity(a, b) for a, b in combinations(pure, 2)]
    assert report.concentration == close((np.mean(fidelities), np.std(fidelities)))
    assert not report.concentrated


def test_spectrum(report):
    # The kernel's eigenvalues are those of the mean of ρ ⊗ ρ*, as an operator on matrices.
    vectors = [state.data.ravel() for state in STATES]
    operator = sum(np.outer(vector, vector.conj()) for vector in vectors) / ROWS
    assert report.spectrum == close(np.linalg.eigvalsh(operator)[::-1][:ROWS])
    assert report.effective_rank == close(1 / np.trace(operator @ operator).real)


def slow_difference(classical, ridge):
    softened = inv(classical + ridge * np.eye(ROWS))
    middle = sqrtm(classical) @ softened @ softened @ sqrtm(classical)
    return np.sqrt(np.linalg.norm(sqrtm(QISKITS) @ middle @ sqrtm(QISKITS), 2))


def test_geometric_difference(ours, report):
    classical = rbf_kernel(X, gamma=2)
    for ridge in (0, 0.1):
        found = diagnostics.geometric_difference(3 * classical, ours, ridge=ridge)
        assert found == close(slow_difference(classical, ridge))
    kernels = [rbf_kernel(X, gamma=2.0**power / (3 * X.var())) for power in range(-2, 7)]
    assert report.geometric_difference == close(min(slow_difference(k, 0.001) for k in kernels))


@given(st.integers(0, 2**32), st.integers(3, 30))
def test_invariants(seed, rows):
    random = np.random.default_rng(seed)
    gram, labels = rbf_kernel(random.normal(size=(rows, 3))), np.arange(rows) % 3
    order = random.permutation(rows)
    first, second = (
        diagnostics.diagnose(gram[np.ix_(o, o)], labels[o]) for o in (order, order[::-1])
    )
    assert first.alignment == pytest.approx(second.alignment)
    assert 0 <= first.alignment <= 1
    assert 1 <= first.effective_rank <= rows
    assert diagnostics.geometric_difference(gram, gram) <= 1
    assert diagnostics.diagnose(np.ones((rows, rows)), labels).alignment == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagnostics.diagnose(np.ones((3, 2))), "square"),
        (lambda: diagnostics.diagnose(np.full((2, 2), np.nan)), "finite"),
        (lambda: diagnostics.diagnose(np.zeros((2, 2))), "positive diagonal"),
        (lambda: diagnostics.diagnose(np.eye(3), [0, 1]), "each of 3 rows"),
        (lambda: diagnostics.diagnose(np.eye(3), inputs=np.eye(2)), "of 3 rows"),
        (lambda: diagnostics.geometric_difference(np.ones((3, 3)), np.eye(3), ridge=0), "singular"),
        (lambda: TrainableQuantumKernel().diagnose(np.zeros((4001, 2))), "4,000 rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
