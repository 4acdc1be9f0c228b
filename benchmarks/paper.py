"""Training the `paper` preset, beside Qiskit ML on Aer with the same circuits, rows and shots.

Run: python benchmarks/paper.py [DATA SET...]. The peer would take many hours for each row of the
table, so it is timed on a few circuits of each kind, after a warm-up, and that time is multiplied
by the circuits that our run measured. Its optimisers, its SVM and the kernel's diagonal are free.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from common import DATA, SPLITS, best_seconds, table
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

import qaeguard
from qaeguard.devices.translate import to_qiskit
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit, Noise
from qaeguard.quantum.executor import Simulator
from qaeguard.training.pipeline import train

KERNEL_ROWS = 24  # 276 entries.


class Counting(Simulator):
    """Counts the circuits that a sampler would have run."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.gate_noise, settings.shots)
        self.circuits: Counter[str] = Counter()

    def swap_test(self, *arguments: object) -> np.ndarray:
        self.circuits["swap"] += len(outcomes := super().swap_test(*arguments))
        return outcomes

    def latent(self, *arguments: object) -> np.ndarray:
        self.circuits["latent"] += len(outcomes := super().latent(*arguments))
        return outcomes

    def fidelity(self, feature_map: Circuit, a: np.ndarray, b: None = None) -> np.ndarray:
        self.circuits["kernel"] += len(a) * (len(a) - 1) // 2
        return super().fidelity(feature_map, a)


def aer(noise: Noise, shots: int) -> SamplerV2:
    """Return Aer's sampler, with depolarizing noise after every gate of our circuits."""
    errors = NoiseModel()
    if noise:
        one_qubit = ["ry", "h", "p", "t", "tdg"]
        errors.add_all_qubit_quantum_error(depolarizing_error(noise.one_qubit, 1), one_qubit)
        errors.add_all_qubit_quantum_error(depolarizing_error(noise.two_qubit, 2), ["cx"])
    return SamplerV2(default_shots=shots, options={"backend_options": {"noise_model": errors}})


def timed(work: Callable[[int], np.ndarray], size: int, exact: np.ndarray) -> float:
    """Return the seconds of work(size), whose result must be ours within shot error."""
    start = time.perf_counter()
    result = work(size)
    seconds = time.perf_counter() - start
    np.testing.assert_allclose(result, exact, atol=0.08)  # Five standard errors at 1,024 shots.
    return seconds


def peer_seconds(model: Model, amplitudes: np.ndarray) -> dict[str, float]:
    """Return the peer's seconds for one circuit of each kind."""
    encoder, feature_map = model.circuits.autoencoder, model.circuits.feature_map
    noise, shots = model.circuits.noise, model.settings.shots
    sampler, exact, plain = aer(noise, shots), Simulator(noise), encoder.ansatz.circuit

    def sampled(circuit: Circuit, read: range) -> Callable[[int], np.ndarray]:
        body = to_qiskit(circuit, encoder.angles)

        def zeros(size: int) -> np.ndarray:
            # Qiskit ML's raw_feature_vector does not run on Aer; it stands for this `initialize`.
            circuits = []
            for row in amplitudes[:size]:
                loaded = QuantumCircuit(circuit.n_qubits)
                loaded.add_register(ClassicalRegister(len(read), "meas"))
                loaded.initialize(row, range(plain.n_qubits))
                loaded.compose(body, inplace=True)
                loaded.measure(read, range(len(read)))
                circuits.append(loaded)
            counts = [pub.data.meas.get_int_counts() for pub in sampler.run(circuits).result()]
            return np.array([count.get(0, 0) / shots for count in counts])

        return zeros

    z = encoder.latent(amplitudes, exact)
    circuit = to_qiskit(feature_map.ansatz)
    weights = {p: feature_map.weights[p.index] for p in circuit.parameters if p.name[0] == "θ"}
    kernel = FidelityQuantumKernel(
        feature_map=circuit.assign_parameters(weights),
        fidelity=ComputeUncompute(sampler),
        enforce_psd=False,
    )
    gram = exact.fidelity(feature_map.ansatz.circuit, feature_map.angles(z))
    pairs = np.triu_indices(KERNEL_ROWS, 1)
    kernel.evaluate(z[:2])

    swap, rows = library.swap_test(plain, encoder.n_latent), 2 if noise else KERNEL_ROWS
    test = sampled(swap, range(swap.n_qubits - 1, swap.n_qubits))
    latent = sampled(plain, range(encoder.n_latent))
    latent(1)
    entries = timed(lambda n: kernel.evaluate(z[:n])[pairs], KERNEL_ROWS, gram[pairs])
    return {
        "swap": timed(test, rows, 1 - encoder.swap_test(amplitudes[:rows], exact)) / rows,
        "latent": timed(latent, rows, z[:rows, 0]) / rows,
        "kernel": entries / len(pairs[0]),
    }


def compare(name: str) -> Iterator[tuple]:
    """Yield the ideal and the noisy row of a data set."""
    flows = qaeguard.read(DATA / SPLITS[name][0])
    flows = flows.take(np.random.default_rng(0).choice(len(flows), 320, replace=False))
    for noise in (0.0, 0.001):
        settings = Settings.of("paper", noise=noise)
        counting = Counting(settings)
        model = train(flows.features, flows.labels, settings, executor=counting)
        ours = best_seconds(lambda s=settings: train(flows.features, flows.labels, s), 2)
        each = peer_seconds(model, model.amplitudes(flows.features[:KERNEL_ROWS]))
        counts = counting.circuits
        peer = sum(counts[kind] * seconds for kind, seconds in each.items())
        costs = [f"{counts[kind]:,} × {1000 * each[kind]:,.1f} ms" for kind in each]
        yield name, noise, *costs, f"{peer / 3600:.1f} h", f"{ours:.2f} s", f"{peer / ours:,.0f}×"


if __name__ == "__main__":
    names = sys.argv[1:] or ["KDD99 distinct", "IoT-23", "Bot-IoT"]
    header = ["Data", "Noise", "SWAP tests", "Latent circuits", "Kernel entries"]
    header += ["Qiskit ML on Aer, extrapolated", "qaeguard", "Ratio"]
    table(header, (row for name in names for row in compare(name)))
    print("\nThe peer's time is the sum of the three products: our run's circuits × its time each.")
