"""Several circuits as one OpenQASM 3 program with named inputs."""

from collections.abc import Mapping
from functools import cache
from math import prod

from qaeguard.devices.translate import with_angles
from qaeguard.quantum.circuit import Circuit

# Maps each product of inputs, by their names, to its coefficient.
Polynomial = dict[tuple[str, ...], float]


def side_by_side(parts: Mapping[str, tuple[Circuit, list[Polynomial], range]]) -> str:
    """Return a program of circuits, each given with its angles and the qubits that it reads.

    A circuit acts on the register `q_NAME`, and reads into the register `NAME`.
    """
    from qiskit import qasm3
    from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit, QuantumRegister

    program, parameter = QuantumCircuit(), cache(Parameter)
    for name, (circuit, angles, measured) in parts.items():
        values = [
            sum(prod(map(parameter, names), start=value) for names, value in angle.items())
            for angle in angles
        ]
        program.add_register(qubits := QuantumRegister(circuit.n_qubits, f"q_{name}"))
        program.compose(with_angles(circuit, values), qubits, inplace=True)
        if measured:
            program.add_register(bits := ClassicalRegister(len(measured), name))
            program.measure([qubits[qubit] for qubit in measured], bits)
    return qasm3.dumps(program, disable_constants=True)
