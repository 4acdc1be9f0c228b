"""A sampler on Aer that simulates a device's noise on just the qubits in use."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2, PrimitiveJob, PrimitiveResult
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.primitives import SamplerV2

from qaeguard.devices.fitting import check_fits, steps


class LocalSampler(BaseSamplerV2):
    """Samples without noise, or under the noise that Aer derives from `backend`'s calibration.

    Every run draws new shot noise; the seed fixes the whole sequence.
    """

    def __init__(self, backend: Any = None, seed: int = 0) -> None:
        self.backend, self._random = backend, np.random.default_rng(seed)
        self._models: dict[frozenset, NoiseModel] = {}

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> PrimitiveJob:
        job = PrimitiveJob(self._sample, [SamplerPub.coerce(pub, shots or 1024) for pub in pubs])
        job._submit()
        return job

    def _sample(self, pubs: list[SamplerPub]) -> PrimitiveResult:
        return PrimitiveResult([self._sample_one(pub) for pub in pubs])

    def _sample_one(self, pub: SamplerPub) -> Any:
        circuit, options = pub.circuit, {"method": "statevector"}
        if self.backend is not None:
            check_fits(circuit, self.backend.target)
            used = frozenset(steps(circuit))
            wire = {q: i for i, q in enumerate(sorted({q for _, qs in used for q in qs}))}
            if used not in self._models:
                self._models[used] = _noise(self.backend.target, used, wire)
            circuit = _narrow(circuit, wire)
            # One density matrix serves all shots, at the price of 2ⁿ statevectors.
            dense = 2 ** len(wire) <= min(4 * pub.shots, 4096)
            method = "density_matrix" if dense else "statevector"
            options = {"method": method, "noise_model": self._models[used]}
        sampler = SamplerV2(
            seed=int(self._random.integers(2**31)),
            options={"backend_options": {**options, "max_parallel_experiments": 0}},
        )
        return sampler.run([(circuit, pub.parameter_values)], shots=pub.shots).result()[0]


def _narrow(circuit: QuantumCircuit, wire: dict[int, int]) -> QuantumCircuit:
    narrow = QuantumCircuit(len(wire))
    narrow.add_register(*circuit.cregs)
    gates = [step for step in circuit.data if step.name != "barrier"]
    for step, (_, qubits) in zip(gates, steps(circuit), strict=True):
        narrow.append(step.operation, [wire[qubit] for qubit in qubits], step.clbits)
    return narrow


def _noise(target: Target, used: frozenset, wire: dict[int, int]) -> NoiseModel:
    """Return what `NoiseModel.from_backend` gives for the gates in use, on renumbered qubits."""
    listed = target.qubit_properties
    part = Target(num_qubits=len(wire), qubit_properties=listed and [listed[q] for q in wire])
    for name in sorted({name for name, _ in used}):
        entries = {
            tuple(wire[qubit] for qubit in qubits): target[name].get(qubits)
            for other, qubits in sorted(used)
            if other == name
        }
        part.add_instruction(target.operation_from_name(name), entries, name=name)
    model = NoiseModel(basis_gates=["id", *part.operation_names])
    for qubits, error in basic_device_readout_errors(target=part):
        model.add_readout_error(error, qubits)
    for name, qubits, error in basic_device_gate_errors(target=part):
        model.add_quantum_error(error, name, qubits)
    return model
