"""From a sampler's bits to probabilities, with readout errors undone on request."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.transpiler import Target, generate_preset_pass_manager

from qaeguard.devices.fitting import Pub
from qaeguard.devices.translate import with_measurements
from qaeguard.errors import InputError

_CALIBRATION_SHOTS = 1024  # For each of the two states, however few shots the other circuits get.


def count_outcomes(results: Sequence[Any]) -> np.ndarray:
    """Return the counts (circuits, 2^bits) in a job's results, in the order of submission."""
    tables = []
    for result in results:
        bits = result.data.c
        outcomes = bits.array @ 256 ** np.arange(bits.array.shape[-1])[::-1]  # Big-endian bytes.
        rows = outcomes.reshape(-1, bits.num_shots)
        tables += [np.bincount(row, minlength=2**bits.num_bits) for row in rows]
    return np.array(tables)


def n_calibrations(shots: int) -> int:
    """Return how many circuits of a job go to measuring its readout errors."""
    return 2 * -(-_CALIBRATION_SHOTS // shots)


def calibration(qubits: Sequence[int], width: int, repeats: int, target: Target | None) -> Pub:
    """Return a circuit that reads all zeros and all ones from `qubits`, in turn."""
    circuit = QuantumCircuit(width)
    circuit.ry(Parameter("flip"), qubits)
    circuit = with_measurements(circuit, qubits)
    if target is not None:  # Level 0 leaves every qubit where it is.
        circuit = generate_preset_pass_manager(0, target=target).run(circuit)
    return circuit, np.resize([0, np.pi], (repeats, 1))


def frequencies(counts: np.ndarray, rows: int) -> np.ndarray:
    """Return the probabilities of the first `rows` circuits, corrected by any calibrations after.

    Each qubit's confusion matrix is inverted by itself. What falls below zero is clipped.
    """
    shares = counts / counts.sum(axis=1, keepdims=True)
    if len(shares) == rows:
        return shares
    measured, size = shares[:rows], shares.shape[1]
    prepared = shares[rows:].reshape(-1, 2, size).mean(axis=0)
    for bit in range(size.bit_length() - 1):
        confusion = prepared.reshape(2, -1, 2, 2**bit).sum(axis=(1, 3)).T
        if np.linalg.det(confusion) < 0.1:
            raise InputError(f"the qubit behind bit {bit} reads at random; choose another layout")
        measured = np.linalg.inv(confusion) @ measured.reshape(rows, -1, 2, 2**bit)
    clipped = measured.reshape(rows, size).clip(0)
    return clipped / clipped.sum(axis=1, keepdims=True)
