"""Time a Gram matrix of Qiskit's `zz_feature_map` beside Qiskit ML and PennyLane.

    python benchmarks/gram.py [--rows 2000] [--qubits 4 8]

Each route goes from inputs to the whole matrix in double precision. qaeguard and PennyLane show
their best of five runs after a warm-up; Qiskit ML runs once, at full size, without its repair of
the eigenvalues.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pennylane as qml
from common import best_seconds, table
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

import qaeguard


def qaeguard_gram(x: np.ndarray) -> np.ndarray:
    """Build the kernel from Qiskit's circuit, and evaluate it."""
    return qaeguard.TrainableQuantumKernel(zz_feature_map(x.shape[1])).evaluate(x)


def pennylane_zz_map(x: np.ndarray) -> None:
    """Apply the gates of `zz_feature_map` for all rows at once."""
    wires = range(x.shape[1])
    for _ in range(2):
        for wire in wires:
            qml.Hadamard(wire)
            qml.PhaseShift(2 * x[:, wire], wire)
        for i, j in combinations(wires, 2):  # One gate for Qiskit's CX, P, CX.
            qml.IsingZZ(2 * (np.pi - x[:, i]) * (np.pi - x[:, j]), (i, j))


def pennylane_gram(x: np.ndarray) -> np.ndarray:
    """Broadcast all rows through `default.qubit`, then take one matrix product."""
    wires = range(x.shape[1])

    @qml.qnode(qml.device("default.qubit", wires=wires), diff_method=None)
    def circuit() -> object:
        pennylane_zz_map(x)
        return qml.state()

    states = circuit()
    return np.abs(states.conj() @ states.T) ** 2


def compare(rows: int, qubits: int) -> Iterator[list[object]]:
    """Yield a row of the table for each route."""
    x = np.random.default_rng(0).uniform(0, np.pi, (rows, qubits))
    reference = FidelityStatevectorKernel(feature_map=zz_feature_map(qubits), enforce_psd=False)
    start = time.perf_counter()
    expected = reference.evaluate(x)
    slow, results = time.perf_counter() - start, {}
    for name, gram in ("qaeguard", qaeguard_gram), ("PennyLane, broadcast", pennylane_gram):
        difference = f"{np.abs(gram(x) - expected).max():.0e}"
        results[name] = best_seconds(partial(gram, x), 5), difference
    results["`FidelityStatevectorKernel`"] = slow, ""
    ours = results["qaeguard"][0]
    for name, (seconds, difference) in results.items():
        yield [qubits, name, f"{seconds:.3g}", f"{seconds / ours:,.1f}", difference]


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 8])
    arguments = parser.parse_args()
    print(f"Gram matrix of {arguments.rows:,} × {arguments.rows:,}")
    header = ["Qubits", "Route", "Seconds", "Times qaeguard's", "Largest difference from Qiskit ML"]
    table(header, (row for n in arguments.qubits for row in compare(arguments.rows, n)))


if __name__ == "__main__":
    main()
