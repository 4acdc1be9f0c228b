"""Time the projected kernel of Qiskit's `zz_feature_map` beside sQUlearn's and PennyLane's.

    python benchmarks/projected.py [--rows 2000] [--qubits 4 8] [--squlearn PYTHON]

sQUlearn needs Qulacs, which has no build for Python 3.14, so it runs in an interpreter of its
own: install `squlearn` under Python 3.13, and name that interpreter. It runs once, on Qulacs, after
a warm-up. PennyLane has no projected kernel; its route is a broadcast circuit and scikit-learn's
RBF kernel. It and qaeguard show their best of five runs.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qml
from common import best_seconds, table
from gram import pennylane_zz_map
from qiskit.circuit.library import zz_feature_map
from sklearn.metrics.pairwise import rbf_kernel

import qaeguard

_SQULEARN = """
import sys, time
import numpy as np
from qiskit.circuit.library import zz_feature_map
from squlearn import Executor
from squlearn.encoding_circuit import QiskitEncodingCircuit
from squlearn.kernel import ProjectedQuantumKernel

x = np.load(sys.argv[1])
circuit = QiskitEncodingCircuit(zz_feature_map(x.shape[1]))
kernel = ProjectedQuantumKernel(circuit, Executor("qulacs"), gamma=0.5)
kernel.evaluate(x[:2] + 1)
start = time.perf_counter(), time.process_time()
gram = kernel.evaluate(x)
print(time.perf_counter() - start[0], time.process_time() - start[1])
np.save(sys.argv[1], gram)
"""


def qaeguard_gram(x: np.ndarray) -> np.ndarray:
    """Build the kernel from Qiskit's circuit, and evaluate it."""
    return qaeguard.ProjectedQuantumKernel(zz_feature_map(x.shape[1])).evaluate(x)


def pennylane_gram(x: np.ndarray) -> np.ndarray:
    """Broadcast all rows through `default.qubit`, and read every qubit's X, Y and Z."""
    wires = range(x.shape[1])

    @qml.qnode(qml.device("default.qubit", wires=wires), diff_method=None)
    def circuit() -> object:
        pennylane_zz_map(x)
        return [qml.expval(pauli(wire)) for pauli in (qml.X, qml.Y, qml.Z) for wire in wires]

    return rbf_kernel(np.transpose(circuit()), gamma=0.5)


def squlearn_gram(x: np.ndarray, python: str) -> tuple[np.ndarray, float, float]:
    """Return sQUlearn's Gram matrix, and its seconds on the clock and of CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "x.npy", x)
        output = subprocess.check_output([python, "-c", _SQULEARN, path], cwd=folder, text=True)
        seconds, cpu = map(float, output.split()[-2:])
        return np.load(path), seconds, cpu


def compare(rows: int, qubits: int, squlearn: str | None) -> Iterator[list[object]]:
    """Yield a row of the table for each route."""
    x, results = np.random.default_rng(0).uniform(0, np.pi, (rows, qubits)), {}
    for name, route in ("qaeguard", qaeguard_gram), ("PennyLane, broadcast", pennylane_gram):
        gram, start = route(x), time.process_time()
        seconds = best_seconds(partial(route, x), 5)
        results[name] = gram, seconds, (time.process_time() - start) / 5
    if squlearn:
        results["sQUlearn on Qulacs"] = squlearn_gram(x, squlearn)
    ours, our_seconds, our_cpu = results["qaeguard"]
    for name, (gram, seconds, cpu) in results.items():
        ratios = f"{seconds / our_seconds:,.1f}", f"{cpu / our_cpu:,.1f}"
        yield [qubits, name, f"{seconds:.3g}", *ratios, f"{np.abs(gram - ours).max():.0e}"]


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 8])
    parser.add_argument("--squlearn", metavar="PYTHON", help="an interpreter that has sQUlearn")
    given = parser.parse_args()
    print(f"Projected kernel of {given.rows:,} × {given.rows:,}")
    header = ["Qubits", "Route", "Seconds", "Times qaeguard's", "In CPU time", "Largest difference"]
    table(header, (row for n in given.qubits for row in compare(given.rows, n, given.squlearn)))


if __name__ == "__main__":
    main()
