"""Many rows in one circuit: copies of a circuit side by side, each on a line of its own."""

from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit
from qiskit.transpiler import Target

from qaeguard.devices import fitting
from qaeguard.devices.fitting import Pub, Transpiled
from qaeguard.devices.lines import choose_lines
from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit


class Packed(NamedTuple):
    """Transpiled copies of one circuit on disjoint qubits, the best first."""

    copies: list[Transpiled]

    def circuits_for(self, rows: int) -> int:
        """Return how many circuits hold so many rows."""
        return ceil(rows / len(self.copies))

    def trimmed(self, rows: int) -> Packed:
        """Return as few of the best copies as hold the rows in no more circuits."""
        return Packed(self.copies[: ceil(rows / self.circuits_for(rows))])

    @property
    def lines(self) -> list[tuple[int, ...]]:
        """The physical qubits of each copy."""
        return [copy.qubits for copy in self.copies]

    @property
    def readout(self) -> list[int]:
        """The physical qubit behind each bit of the packed circuit, lowest bit first."""
        return [qubit for copy in self.copies for qubit in copy.readout]

    def pub(self, angles: np.ndarray) -> Pub:
        """Return a sampler's input in which row r is copy r % copies of circuit r // copies.

        Spare places in the last circuit repeat the first rows.
        """
        rows, width = angles.shape
        parameters = ParameterVector("packed", len(self.copies) * width)
        register = ClassicalRegister(len(self.readout), "c")
        circuit = QuantumCircuit(*self.copies[0].circuit.qregs, register)
        for place, copy in enumerate(self.copies):
            renamed = {
                old: parameters[place * width + old.index] for old in copy.circuit.parameters
            }
            bits = register[place * len(copy.readout) : (place + 1) * len(copy.readout)]
            circuit.compose(copy.circuit.assign_parameters(renamed), clbits=bits, inplace=True)
        values = np.resize(angles, (self.circuits_for(rows), len(parameters)))
        # Transpiling may have dropped some angles, such as an RZ just before a measurement.
        return circuit, values[:, [parameter.index for parameter in circuit.parameters]]


@dataclass
class Packer:
    """Transpiles each circuit once for a device, in as many copies as fit, up to `copies`."""

    target: Target | None
    copies: int | None
    min_signal: float
    seed: int
    layout: list[int] | None
    _packed: dict[tuple[Circuit, range], Packed] = field(default_factory=dict)

    def pack(self, circuit: Circuit, measured: range) -> Packed:
        """Return the copies that keep enough signal, or else one, on the chip's best qubits."""
        if (circuit, measured) not in self._packed:
            self._packed[circuit, measured] = Packed(self._transpile(circuit, measured))
        return self._packed[circuit, measured]

    def _transpile(self, circuit: Circuit, measured: range) -> list[Transpiled]:
        target, seed = self.target, self.seed
        alone = fitting.transpile(circuit, measured, target, seed=seed, layout=self.layout)
        if target is None or self.copies == 1 or alone.signal < self.min_signal:
            return [alone]
        copies = []
        for line in choose_lines(target, circuit.n_qubits)[: self.copies]:
            with suppress(InputError):  # A line that mixes kinds of coupler may not transpile.
                copies.append(fitting.transpile_on_line(circuit, measured, target, line, seed=seed))
        copies = [copy for copy in copies if copy.signal >= self.min_signal]
        return copies if len(copies) > 1 else [alone]
