"""Fitting a circuit to a device: transpiling, checking, and what its errors leave of the signal."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import rustworkx
from qiskit.circuit import Gate, QuantumCircuit, QuantumRegister
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager

from qaeguard.devices.translate import Size, size, to_qiskit, with_measurements
from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit

# A sampler's input: a circuit, and one row of values for each time that it is to run.
type Pub = tuple[QuantumCircuit, np.ndarray]


class Transpiled(NamedTuple):
    """A parameterised circuit as the device runs it.

    Attributes:
        qubits: the physical qubits in use.
        readout: the physical qubit that each bit of an outcome is read from, lowest bit first.
        signal: the estimated share of shots that no error touches.
    """

    circuit: QuantumCircuit
    size: Size
    qubits: tuple[int, ...]
    readout: tuple[int, ...]
    signal: float


class CouplingMap(NamedTuple):
    """A device's couplers, each once, and the places (qubits, 2) at which to draw its qubits."""

    edges: list[tuple[int, int]]
    coordinates: np.ndarray


def steps(circuit: QuantumCircuit) -> list[tuple[str, tuple[int, ...]]]:
    """Return the name and the qubits of everything in the circuit but its barriers."""
    index = {qubit: place for place, qubit in enumerate(circuit.qubits)}
    named = [(step.name, tuple(index[qubit] for qubit in step.qubits)) for step in circuit.data]
    return [step for step in named if step[0] != "barrier"]


def check_fits(circuit: QuantumCircuit, target: Target) -> None:
    """Refuse a gate that the device lacks on those qubits, which local samplers would accept."""
    for name, qubits in dict.fromkeys(steps(circuit)):
        if not target.instruction_supported(name, qubits):
            raise InputError(f"the circuit does not fit the device: no {name!r} on qubits {qubits}")


def restricted(target: Target, qubits: Sequence[int]) -> Target:
    """Return the device that these qubits alone would make, with them renumbered from 0."""
    wires = {qubit: wire for wire, qubit in enumerate(qubits)}
    listed = target.qubit_properties
    part = Target(num_qubits=len(wires), qubit_properties=listed and [listed[q] for q in wires])
    for name in sorted(target.operation_names):
        operation = target.operation_from_name(name)
        if not (isinstance(operation, Gate) or name == "measure"):
            continue
        entries = {
            tuple(wires[qubit] for qubit in at): properties
            for at, properties in target[name].items()
            if wires.keys() >= set(at)
        }
        if entries:
            part.add_instruction(operation, entries, name=name)
    return part


def surviving_signal(circuit: QuantumCircuit, target: Target) -> float:
    """Return Π (1 − error) over a transpiled circuit's gates and measurements.

    Idle decay and crosstalk are left out, so a real device keeps less.
    """
    listed = (target[name].get(qubits) for name, qubits in steps(circuit))
    return prod(1 - (entry.error or 0.0) for entry in listed if entry is not None)


def transpile(
    circuit: Circuit,
    measured: Sequence[int],
    target: Target | None,
    *,
    seed: int = 0,
    layout: Sequence[int] | None = None,
) -> Transpiled:
    """Transpile for `target`, on its best qubits or on the first of `layout`.

    The measurements are added first, so that bit i is `measured[i]` wherever routing moves it.
    """
    if target is None:
        passes = generate_preset_pass_manager(1, basis_gates=["rx", "ry", "rz", "cx", "cz"])
    else:
        room = min(target.num_qubits or circuit.n_qubits, len(layout or range(circuit.n_qubits)))
        if circuit.n_qubits > room:
            raise InputError(
                f"the circuit needs {circuit.n_qubits} qubits; the device or its layout has {room}"
            )
        if layout and len(set(layout) & set(range(target.num_qubits or 0))) < len(layout):
            raise InputError(f"the layout {layout} must name distinct qubits of the device")
        start = None if layout is None else list(layout[: circuit.n_qubits])
        passes = generate_preset_pass_manager(
            3, target=target, seed_transpiler=seed, initial_layout=start
        )
    try:
        built = passes.run(with_measurements(to_qiskit(circuit), measured))
    except TranspilerError as error:
        raise InputError(f"the circuit does not fit the device: {error.message}") from None
    if target is not None:
        check_fits(built, target)
    reads = {
        built.find_bit(step.clbits[0]).index: built.find_bit(step.qubits[0]).index
        for step in built.data
        if step.name == "measure"
    }
    return Transpiled(
        built,
        size(built),
        tuple(sorted({qubit for _, qubits in steps(built) for qubit in qubits})),
        tuple(reads[bit] for bit in range(len(reads))),
        1.0 if target is None else surviving_signal(built, target),
    )


def transpile_on_line(
    circuit: Circuit, measured: Sequence[int], target: Target, line: Sequence[int], *, seed: int
) -> Transpiled:
    """Transpile so that the circuit, with any routing that it needs, stays on these qubits."""
    narrow = transpile(circuit, measured, restricted(target, line), seed=seed)
    wide = QuantumCircuit(QuantumRegister(target.num_qubits, "q"), *narrow.circuit.cregs)
    wide.compose(narrow.circuit, qubits=line, inplace=True)
    readout = tuple(line[wire] for wire in narrow.readout)
    return narrow._replace(circuit=wide, qubits=tuple(line), readout=readout)


def coupling_map(backend: Any) -> CouplingMap:
    """Return the couplers, with the maker's coordinates or else those of a spring layout."""
    coupling = getattr(backend, "coupling_map", None)
    if coupling is None:
        raise InputError("this backend has no coupling map; name a device, such as fake_fez")
    places = hasattr(backend, "configuration") and getattr(backend.configuration(), "coords", None)
    if not places:
        spring = rustworkx.spring_layout(coupling.graph.to_undirected(), seed=0, num_iter=500)
        places = [spring[qubit] for qubit in range(coupling.size())]
    edges = sorted({(min(edge), max(edge)) for edge in coupling.get_edges()})
    return CouplingMap(edges, np.array(places, float))
