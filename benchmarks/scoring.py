"""Scoring in Python, beside LightGBM, scikit-learn's SVC, PennyLane and the machine's limit.

Run: python benchmarks/scoring.py [--widths] [--rows N]

`--widths` runs only the first table, which compares the widths of x86-64's vectors on KDD99.
`--rows` shortens that table's frame.
"""

import argparse
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, SPLITS, Booster, best_seconds, process, table
from detection import dense
from sklearn.svm import SVC
from tables import narrow, wide

import qaeguard
from qaeguard.model.runtime.lowering import classifier_arrays
from qaeguard.model.stages import Classifier
from qaeguard.quantum.circuit import Circuit
from qaeguard.quantum.engine import new_tile
from qaeguard.quantum.jit import cores, kernel, spread
from qaeguard.quantum.simd import BITS, LANES, SUMS, dots, store

# What holds Numba to each width. Without the features it would use all that the host has.
WIDTHS = {
    512: {},
    256: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    128: {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}
KDD99 = DATA / SPLITS["KDD99 corrected"][0]


def rate(work: Callable[[], object], rows: int, repeats: int = 5) -> float:
    """Return rows a second, after a warm-up."""
    work()
    return rows / best_seconds(work, repeats)


def one_by_one(work: Callable[[object], object], items: list) -> Callable[[], object]:
    """Return the work of calling once for each item."""
    return lambda: [work(item) for item in items]


def in_turn(ours: Callable, theirs: Callable, rows: int, rounds: int) -> tuple[str, str, str]:
    """Show two rates and their ratio. The two take turns, so that a busy host slows both."""
    turns = [[rate(work, rows, 1) for work in (ours, theirs)] for _ in range(rounds)]
    fast, rival = np.max(turns, axis=0)
    return f"{fast:,.0f}", f"{rival:,.0f}", f"{fast / rival:.1f}"


def frames(name: str, features: pl.DataFrame, labels: np.ndarray, sizes: list[int]) -> Iterator:
    """Fit on up to 150,000 rows, then score the first rows of the frame."""
    known, y = features[:150_000], labels[:150_000]
    detector, trees = qaeguard.Detector().fit(known, y), Booster(known, y)
    fit, rows = dense(known[:20_000], features[:5000])
    svc = f"{rate(partial(SVC(C=10).fit(fit, y[:20_000]).decision_function, rows), 5000, 1):,.0f}"
    ours = one_by_one(detector.model_.score_one, features[:2000].rows(named=True))
    matrix = np.ascontiguousarray(trees.matrix(features[:2000]))
    theirs = one_by_one(partial(trees.booster.predict, num_threads=1), list(matrix[:, None]))
    yield name, "one flow at a time", *in_turn(ours, theirs, 2000, 15), ""
    for size in sizes:
        ours, theirs = (partial(m.decision_function, features[:size]) for m in (detector, trees))
        yield name, f"{size:,}", *in_turn(ours, theirs, size, 2 if size >= 1e6 else 15), svc
        svc = ""


def one_width(fitted: Path, rows: int) -> None:
    """Print this process's rows of `widths`. The distinct rows have no repeats to gain from."""
    models, features = pickle.loads(fitted.read_bytes()), qaeguard.read(KDD99).features[:rows]
    distinct = features.unique(maintain_order=True).sample(fraction=1, shuffle=True, seed=0)
    cases = [
        ("as `read` returns them", features, 3),
        ("in one chunk", features.rechunk(), 2),
        ("distinct and shuffled", distinct, 2),
        ("the first", features[:1000], 50),
        ("distinct and shuffled", distinct[:1000], 50),
    ]
    for name, frame, rounds in cases:
        ours, theirs = (partial(model.decision_function, frame) for model in models)
        figures = in_turn(ours, theirs, len(frame), rounds)
        print(BITS, f"{len(frame):,}, {name}", *figures, sep="|")


def widths(rows: int) -> Iterator[list[str]]:
    """Fit once, and score in a process of its own for each width that this machine has."""
    flows = qaeguard.read(KDD99)
    known = flows.features[:rows], flows.labels[:rows]
    with tempfile.TemporaryDirectory() as folder:
        fitted = Path(folder, "fitted")
        fitted.write_bytes(pickle.dumps([qaeguard.Detector().fit(*known), Booster(*known)]))
        for bits, settings in WIDTHS.items():
            if bits <= BITS:
                env = os.environ | (settings if bits < BITS else {})
                run = process(
                    [sys.executable, __file__, "--fitted", fitted, "--rows", rows], env=env
                )
                yield from (line.split("|") for line in run.output.splitlines() if "|" in line)


def pennylane_scorer(classifier: Classifier, *, merged: bool) -> Callable:
    """Return the same two circuits in broadcast `default.qubit`; its first wire is the highest.

    With `merged`, the encoder is multiplied out once, as qaeguard does, and applied as one gate.
    """
    import pennylane as qml

    encoder, feature_map = classifier.autoencoder, classifier.feature_map
    coefficients = feature_map.ansatz.coefficients(feature_map.weights)

    def apply(circuit: Circuit, angles: np.ndarray) -> None:
        for gate in circuit.gates:
            wires = [circuit.n_qubits - 1 - qubit for qubit in gate.qubits]
            qml.CNOT(wires) if gate.name == "cx" else qml.RY(angles[gate.angle], wires)

    n_qubits = encoder.ansatz.circuit.n_qubits
    matrix = qml.matrix(apply, wire_order=range(n_qubits))(
        encoder.ansatz.circuit, encoder.angles[0]
    )

    @qml.qnode(qml.device("default.qubit"), diff_method=None)
    def latent(x: np.ndarray) -> object:
        qml.StatePrep(x, range(n_qubits))
        if merged:
            qml.QubitUnitary(matrix, range(n_qubits))
        else:
            apply(encoder.ansatz.circuit, encoder.angles[0])
        return qml.probs(range(n_qubits - encoder.n_latent, n_qubits))

    @qml.qnode(
        qml.device("default.qubit", wires=feature_map.ansatz.circuit.n_qubits), diff_method=None
    )
    def states(angles: np.ndarray) -> object:
        apply(feature_map.ansatz.circuit, angles)
        return qml.state()

    def decide(x: np.ndarray) -> np.ndarray:
        z = (latent(x) - feature_map.center) / feature_map.spread
        psi = np.real(states((z @ coefficients[:, 1:].T + coefficients[:, 0]).T))
        return (psi @ classifier.observable * psi).sum(axis=1) + classifier.bias

    return decide


@kernel
def _multiply_adds(matrix: np.ndarray, tile: np.ndarray, out: np.ndarray, rounds: int) -> None:
    for turn in range(rounds):
        products = dots(matrix, SUMS * (turn & 1), tile, len(tile))
        for k in range(SUMS):
            store(out, k, 0, products[k])


def peak() -> float:
    """Return the float32 multiply-adds a second of all cores, on data in the first-level cache."""
    matrix, rounds = np.ones((2 * SUMS, 128), np.float32), 200_000

    def work(start: int, stop: int) -> None:
        _multiply_adds(matrix, new_tile(128, np.float32), new_tile(SUMS, np.float32), rounds)

    return rate(lambda: spread(work, cores(), grain=1), cores() * rounds * SUMS * 128 * LANES)


def circuits(features: pl.DataFrame, labels: np.ndarray) -> Iterator[tuple]:
    """Score encoded rows through the same circuits; each peer at its best batch size."""
    detector = qaeguard.Detector().fit(features, labels)
    model = detector.model_
    x = np.asfortranarray(model.amplitudes(features), np.float32)
    expected, ours = model.decide(x), rate(partial(model.decide, x), len(x), 9)
    yield "qaeguard", f"{ours:,.0f}", "1"
    for merged, how in ((False, "gate by gate"), (True, "the encoder as one matrix")):
        name = f"PennyLane, broadcast `default.qubit`, {how}"
        decide = pennylane_scorer(model.circuits, merged=merged)
        batches = [model.amplitudes(features[:size]) for size in (256, 2048, 8192)]
        np.testing.assert_allclose(decide(batches[0]), expected[:256], atol=1e-2)
        best = max(rate(lambda b=b, f=decide: f(b), len(b), 2) for b in batches)
        yield name, f"{best:,.0f}", f"{ours / best:,.0f}"

    plan, program = classifier_arrays(model.circuits, len(model.lookup.columns))
    work = plan.projector.size + plan.coefficients.size + np.count_nonzero(plan.form)
    work += 4 * len(program.pairs)
    whole = work + model.novelty.habits.size
    limit, full = peak(), rate(partial(detector.decision_function, features), len(x), 9)
    print(f"\nPeak: {limit / 1e9:.0f} billion float32 multiply-adds a second.")
    print(f"Encoded rows: {work:,} a row, {work * ours / limit:.0%} of the peak.")
    print(f"From a frame, with novelty: {whole:,} a row, {whole * full / limit:.0%} of the peak.")


def fits(name: str, features: pl.DataFrame, labels: np.ndarray) -> Iterator[tuple]:
    """Fit in Python at several sizes."""
    for size in (1000, 100_000):
        X, y = features[:size], labels[:size]
        ours, theirs = (
            best_seconds(partial(f, X, y), 2) for f in (qaeguard.Detector().fit, Booster)
        )
        start = time.perf_counter()
        SVC(C=10).fit(dense(X[:20_000])[0], y[:20_000])
        svc = f"{time.perf_counter() - start:.2f}" + " (20,000 rows)" * (size > 20_000)
        yield name, f"{size:,}", f"{ours:.2f}", f"{theirs:.2f}", svc


def others() -> None:
    """Print the tables that follow `widths`."""
    kdd = qaeguard.read(*(DATA / name for name in SPLITS["KDD99 distinct"]))
    sets = {
        "KDD99, 41 columns": (kdd.features.rechunk(), kdd.labels),
        "Synthetic Zeek, 13": narrow(5_000_000),
        "Synthetic wide, 78": wide(1_000_000),
    }
    header = ["Table", "Rows", "qaeguard, rows/s", "LightGBM", "Ratio", "`SVC`"]
    table(
        header,
        (
            r
            for n, (X, y) in sets.items()
            for r in frames(n, X, y, sorted({1, 1000, 100_000, len(y)}))
        ),
    )
    table(["From encoded rows", "Rows/s", "qaeguard's ratio"], circuits(*sets["KDD99, 41 columns"]))
    header = ["Table", "Rows", "`Detector.fit`, s", "LightGBM", "`SVC`"]
    table(header, (row for name, pair in sets.items() for row in fits(name, *pair)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", action="store_true")
    parser.add_argument("--rows", type=int, default=494_021)
    parser.add_argument("--fitted", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fitted:
        one_width(arguments.fitted, arguments.rows)
    else:
        header = ["Vector bits", "KDD99 rows", "qaeguard, rows/s", "LightGBM", "Ratio"]
        table(header, widths(arguments.rows))
        if not arguments.widths:
            others()
