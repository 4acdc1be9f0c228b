"""Samplers on Aer. Every run draws new shot noise, and one seed fixes the whole sequence."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import rustworkx
from qiskit.circuit import ClassicalRegister, QuantumCircuit
from qiskit.primitives import BitArray, DataBin, SamplerPubResult
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2

from qaeguard.devices.fitting import Pub, check_fits, steps
from qaeguard.devices.noise import DeviceNoise


class FinishedJob(NamedTuple):
    """A job that ran before it was returned."""

    results: list[SamplerPubResult]

    def job_id(self) -> str:
        return "local"

    def result(self) -> list[SamplerPubResult]:
        return self.results


class SimulatorSampler:
    """Samples on a user's `AerSimulator`, with its own method and noise model."""

    def __init__(self, backend: AerSimulator, seed: int = 0) -> None:
        self.backend, self._random = backend, np.random.default_rng(seed)

    def run(self, pubs: Iterable[Pub], *, shots: int) -> Any:
        seed = int(self._random.integers(2**31))
        return SamplerV2.from_backend(self.backend, seed=seed).run(pubs, shots=shots)


class LocalSampler:
    """Samples without noise, or under the noise that Aer derives from `backend`'s calibration.

    Groups of qubits that no gate joins are simulated apart, each under its own qubits' noise.
    That is exact, because Aer's device noise has no crosstalk.
    """

    def __init__(self, backend: Any = None, seed: int = 0) -> None:
        self.backend, self._random = backend, np.random.default_rng(seed)
        self._noise = None if backend is None else DeviceNoise(backend.target)

    def run(self, pubs: Iterable[Pub], *, shots: int) -> FinishedJob:
        return FinishedJob([self._sample(circuit, values, shots) for circuit, values in pubs])

    def _sample(self, circuit: QuantumCircuit, values: np.ndarray, shots: int) -> SamplerPubResult:
        if self.backend is not None:
            check_fits(circuit, self.backend.target)
        columns = {parameter: column for column, parameter in enumerate(circuit.parameters)}
        bits = np.zeros((len(values), shots, circuit.num_clbits), bool)
        for part in _independent_parts(circuit):
            sampler = SamplerV2(
                seed=int(self._random.integers(2**31)),
                options={"backend_options": self._options(part, shots)},
            )
            own = values[:, [columns[parameter] for parameter in part.circuit.parameters]]
            # Without parameters Aer would run one circuit, however many rows there are.
            pubs = [(part.circuit, own)] if own.size else [part.circuit] * len(values)
            results = sampler.run(pubs, shots=shots).result()
            read = np.array([result.data.c.to_bool_array("little") for result in results])
            bits[..., part.clbits] = read.reshape(len(values), shots, -1)
        packed = BitArray.from_bool_array(bits, "little")
        return SamplerPubResult(DataBin(c=packed, shape=packed.shape))

    def _options(self, part: _Part, shots: int) -> dict[str, Any]:
        options: dict[str, Any] = {"method": "statevector", "max_parallel_experiments": 0}
        if self._noise:
            options["noise_model"] = self._noise.model(part.steps, part.wires)
            # One density matrix serves all shots, at the price of 2ⁿ statevectors.
            if 2 ** len(part.wires) <= min(4 * shots, 4096):
                options |= {"method": "density_matrix", "fusion_enable": False}
        return options


class _Part(NamedTuple):
    """A circuit on renumbered qubits and bits; the other fields use the whole's numbers."""

    circuit: QuantumCircuit
    wires: dict[int, int]
    steps: list[tuple[str, tuple[int, ...]]]
    clbits: list[int]


def _independent_parts(circuit: QuantumCircuit) -> list[_Part]:
    """Split a circuit into the groups of qubits that gates join; drop those that are not read."""
    instructions = [step for step in circuit.data if step.name != "barrier"]
    places = [qubits for _, qubits in steps(circuit)]
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(circuit.num_qubits))
    graph.add_edges_from_no_data([(qubits[0], other) for qubits in places for other in qubits[1:]])
    parts = []
    for group in sorted(map(sorted, rustworkx.connected_components(graph))):
        wires = {qubit: wire for wire, qubit in enumerate(group)}
        own = [(step, at) for step, at in zip(instructions, places, strict=True) if at[0] in wires]
        clbits = [clbit for step, _ in own for clbit in step.clbits]
        if not clbits:
            continue
        part = QuantumCircuit(len(group))
        part.add_register(ClassicalRegister(len(clbits), "c"))
        for step, qubits in own:
            written = [clbits.index(clbit) for clbit in step.clbits]
            part.append(step.operation, [wires[qubit] for qubit in qubits], written, copy=False)
        named = [(step.name, qubits) for step, qubits in own]
        parts.append(_Part(part, wires, named, [circuit.find_bit(bit).index for bit in clbits]))
    return parts
