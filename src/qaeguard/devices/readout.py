"""From a sampler's bits to probabilities, with readout errors undone on request."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.transpiler import Target, generate_preset_pass_manager

from qaeguard.devices.fitting import Pub
from qaeguard.devices.translate import with_measurements
from qaeguard.errors import InputError

_CALIBRATION_SHOTS = 1024  # For each of the two states, however few shots the other circuits get.


def count_outcomes(results: Sequence[Any], bits: int) -> np.ndarray:
    """Return a job's counts (circuits, copies, 2^bits), where each copy reads `bits` bits."""
    tables = []
    for result in results:
        read = result.data.c
        for shots in read.to_bool_array("little").reshape(-1, read.num_shots, read.num_bits):
            outcomes = shots.reshape(read.num_shots, -1, bits) @ 2 ** np.arange(bits)
            tables.append([np.bincount(copy, minlength=2**bits) for copy in outcomes.T])
    return np.array(tables)


def n_calibrations(shots: int) -> int:
    """Return how many circuits of a job go to measuring its readout errors."""
    return 2 * ceil(_CALIBRATION_SHOTS / shots)


def calibration(qubits: Sequence[int], width: int, repeats: int, target: Target | None) -> Pub:
    """Return a circuit that reads all zeros and all ones from `qubits`, in turn."""
    circuit = QuantumCircuit(width)
    circuit.ry(Parameter("flip"), qubits)
    circuit = with_measurements(circuit, qubits)
    if target is not None:  # Level 0 leaves every qubit where it is.
        circuit = generate_preset_pass_manager(0, target=target).run(circuit)
    return circuit, np.resize([0, np.pi], (repeats, 1))


def frequencies(counts: np.ndarray, rows: int) -> np.ndarray:
    """Return the probabilities (rows, outcomes) in a job's counts (circuits, copies, outcomes).

    Any circuits after those that hold the rows are calibrations, and correct each copy's readout.
    """
    shares = counts / counts.sum(axis=2, keepdims=True)
    circuits = ceil(rows / shares.shape[1])
    if len(shares) > circuits:
        copies = shares.swapaxes(0, 1)
        shares = np.stack([_mitigated(*np.split(copy, [circuits])) for copy in copies], axis=1)
    return shares.reshape(-1, shares.shape[2])[:rows]


def _mitigated(measured: np.ndarray, calibrations: np.ndarray) -> np.ndarray:
    """Invert each qubit's confusion matrix by itself, and clip what falls below zero."""
    rows, size = measured.shape
    prepared = calibrations.reshape(-1, 2, size).mean(axis=0)
    for bit in range(size.bit_length() - 1):
        confusion = prepared.reshape(2, -1, 2, 2**bit).sum(axis=(1, 3)).T
        if np.linalg.det(confusion) < 0.1:
            raise InputError(f"the qubit behind bit {bit} reads at random; choose another layout")
        measured = np.linalg.inv(confusion) @ measured.reshape(rows, -1, 2, 2**bit)
    clipped = measured.reshape(rows, size).clip(0)
    return clipped / clipped.sum(axis=1, keepdims=True)
