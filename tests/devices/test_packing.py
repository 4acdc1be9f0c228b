"""Many rows in one circuit: the lines, the results, and what the client makes of the circuits."""

import json
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.circuit import Measure
from qiskit.circuit.library import CZGate
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from qaeguard.devices import Device, cost, fitting, open_device
from qaeguard.devices.lines import choose_lines
from qaeguard.devices.local import LocalSampler
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.executor import Simulator

SHOTS = 4000
SHOT_ERROR = 5 * 0.5 / SHOTS**0.5  # Five standard errors at the worst probability.


@given(st.integers(1, 6), st.integers(2, 7), st.integers(1, 5), st.integers(0, 100))
def test_lines_are_coupled_work_and_never_touch(height, width, length, seed):
    random, grid = np.random.default_rng(seed), CouplingMap.from_grid(height, width, False)
    errors = {edge: random.choice([0.003, 0.005, 0.02, 1]) for edge in grid.get_edges()}
    target = Target(num_qubits=grid.size())
    target.add_instruction(CZGate(), {e: InstructionProperties(error=errors[e]) for e in errors})
    target.add_instruction(Measure(), {(qubit,): None for qubit in range(grid.size())})
    errors |= {edge[::-1]: error for edge, error in errors.items()}
    lines = choose_lines(target, length)
    assert lines or length > 2 or min(errors.values()) == 1
    for line in lines:
        assert len(set(line)) == length and all(errors[edge] < 1 for edge in pairwise(line))
    for one, other in combinations(lines, 2):
        assert not any(a == b or (a, b) in errors for a in one for b in other)


def all_four(executor):
    random = np.random.default_rng(0)
    encoder, kernel = library.real_amplitudes(2, 2).circuit, library.zz_map(3, 1).circuit
    angles, amplitudes = random.normal(size=(1, 4)), random.normal(size=(5, 4))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    a = random.normal(size=(4, kernel.n_angles))
    results = [
        executor.swap_test(encoder, angles, 1, amplitudes),
        executor.latent(encoder, angles, 1, amplitudes),
        executor.fidelity(kernel, a),
        executor.measure(kernel, a, np.linalg.qr(random.normal(size=(8, 8)))[0]),
    ]
    return np.concatenate([result.ravel() for result in results])


@pytest.mark.parametrize("mitigate", [False, True])
def test_packed_and_unpacked_runs_agree_within_shot_noise(mitigate):
    """Without noise on the chip, so that nothing but the shots may differ between its lines."""
    packed, unpacked = (
        Device(LocalSampler(), FakeGuadalupeV2(), shots=SHOTS, copies=copies, mitigate=mitigate)
        for copies in (None, 1)
    )
    results = packed.run(all_four)
    assert set(packed.lines) == {"swap_test", "latent", "fidelity", "measure"}
    assert all(len(lines) > 1 for lines in packed.lines.values())
    np.testing.assert_allclose(results, all_four(Simulator()), atol=SHOT_ERROR)
    if not mitigate:
        np.testing.assert_allclose(results, unpacked.run(all_four), atol=2**0.5 * SHOT_ERROR)


def test_each_copy_has_its_own_qubits_noise_and_its_own_mitigation():
    backend = FakeGuadalupeV2()
    flips = 0.05 + 0.01 * np.arange(backend.num_qubits)
    for qubit, flip in enumerate(flips):
        backend.target["measure"][qubit,].error = flip
    task = (Circuit(1, (Gate("ry", (0,), 0),)), np.zeros((4, 1)), np.eye(2))
    raw, mitigated = (Device(backend, shots=20_000, copies=4, mitigate=on) for on in (False, True))
    ones = raw.measure(*task)[:, 1]
    expected = flips[np.ravel(raw.lines["measure"])]
    assert np.ptp(expected) > 0.035
    np.testing.assert_allclose(ones, expected, atol=0.013)
    np.testing.assert_allclose(mitigated.measure(*task)[:, 1], 0, atol=0.025)


@pytest.mark.parametrize(("rows", "copies", "circuits", "lines"), [(1, 3, 1, 1), (5, 2, 3, 2)])
def test_copies_and_rows_bound_the_lines(double_module, rows, copies, circuits, lines):
    work = partial(double_module.two_stages, double_module.rows(rows))
    plan = open_device("fake_guadalupe", copies=copies).plan(work)
    assert plan.circuits == 2 * circuits
    assert [len(used) for used in plan.lines.values()] == [lines, lines]
    assert "-".join(map(str, plan.lines["latent"][-1])) in plan.describe_lines()[0]


def test_a_full_job_on_fez_fits_the_target_and_the_services_limits(double_module, tmp_path):
    class Sent(Exception):
        pass

    def stop(point):
        if point == "sent-0":
            raise Sent

    server = double_module.Server(tmp_path / "server", fake="FakeFez")
    server.reach = stop
    device = double_module.device(tmp_path, server, budget=600)
    kernel, random = library.affine_map(3, 8, 2).circuit, np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(8, 8)))[0]
    with pytest.raises(Sent):
        device.measure(kernel, random.normal(size=(150_000, kernel.n_angles)), basis)
    (job,) = server.jobs
    (item,) = double_module.decode(job["params"]).items
    copies = len(device.lines["measure"])
    assert copies >= 25 and item.circuit.num_clbits == 3 * copies
    assert item.size() == cost.JOB_CIRCUITS
    fitting.check_fits(item.circuit, server.chip.target)
    assert {q for _, qubits in fitting.steps(item.circuit) for q in qubits} == set(device.qubits)
    # IBM counts up to 10 instructions for a gate or a measurement, and 50 to reset a qubit.
    assert item.size() * (10 * item.circuit.depth() + 50) < 26_800_000
    assert job["executions"] < 10_000_000
    assert len(json.dumps(job["params"])) < 20e6

    device.draw(tmp_path / "chip.svg")
    assert f"measure: {copies} rows a circuit" in (tmp_path / "chip.svg").read_text()
