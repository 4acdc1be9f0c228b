"""A device's noise on a few of its qubits: the channels of Aer's `NoiseModel.from_backend`.

Aer builds each channel as a mixture of up to 144 circuits, which takes seconds for a chip's worth
of lines. Here each is one matrix.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from math import exp, inf

import numpy as np
from qiskit.providers import QubitProperties
from qiskit.quantum_info import SuperOp, average_gate_fidelity
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError


class _Channel(QuantumError):
    def ideal(self) -> bool:
        """Spare Aer its test for the identity, which takes longer than the simulation."""
        return False


class DeviceNoise:
    """Makes small noise models from a target's calibration."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._errors: dict[tuple[str, tuple[int, ...]], QuantumError] = {}

    def model(
        self, steps: Iterable[tuple[str, tuple[int, ...]]], wires: Mapping[int, int]
    ) -> NoiseModel:
        """Return the noise of these gates and measurements, with qubit q renumbered `wires[q]`."""
        model = NoiseModel(basis_gates=list(self._target.operation_names))
        for name, qubits in dict.fromkeys(steps):
            listed, renumbered = self._target[name].get(qubits), [wires[q] for q in qubits]
            if listed is None or not (listed.error or listed.duration):
                continue
            if name != "measure":
                if (name, qubits) not in self._errors:
                    self._errors[name, qubits] = self.gate_error(name, qubits)
                model.add_quantum_error(self._errors[name, qubits], name, renumbered)
            elif flip := listed.error:
                flips = ReadoutError([[1 - flip, flip], [flip, 1 - flip]])
                model.add_readout_error(flips, renumbered)
        return model

    def gate_error(self, name: str, qubits: tuple[int, ...]) -> QuantumError:
        """Return relaxation for the gate's duration, after depolarising for its other error."""
        listed, properties = self._target[name][qubits], self._target.qubit_properties
        relaxation = reduce(
            SuperOp.expand,
            (_relaxation(properties and properties[q], listed.duration or 0.0) for q in qubits),
        )
        size, fidelity = 2 ** len(qubits), average_gate_fidelity(relaxation)
        unexplained = max(0.0, (listed.error or 0.0) - (1 - fidelity))
        rate = min(size * unexplained / (size * fidelity - 1), size**2 / (size**2 - 1))
        identity = np.eye(size).ravel()
        depolarising = (1 - rate) * np.eye(size**2) + rate * np.outer(identity, identity) / size
        return _Channel(SuperOp(depolarising).compose(relaxation))


def _relaxation(qubit: QubitProperties | None, seconds: float) -> SuperOp:
    t1, t2 = (getattr(qubit, name, None) or inf for name in ("t1", "t2"))
    excited, coherent = exp(-seconds / t1), exp(-seconds / min(t2, 2 * t1))
    matrix = np.diag([1, coherent, coherent, excited])
    matrix[0, 3] = 1 - excited
    return SuperOp(matrix)
