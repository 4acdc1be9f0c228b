"""Circuits to Qiskit and back; drawings and sizes. Qiskit is imported on first use."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isfinite, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qaeguard.errors import InputError, require
from qaeguard.quantum.ansatz import Ansatz, Term
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.gates import GATES

if TYPE_CHECKING:
    from qiskit.circuit import Parameter, QuantumCircuit

MAX_DEGREE = 12
MAX_BASIS_QUBITS = 7  # A general basis takes about 4ⁿ / 2 two-qubit gates.
_WITHOUT_EFFECT = {"barrier", "delay", "id", "global_phase"}


class Size(NamedTuple):
    """What a circuit costs. Measurements and barriers are not counted."""

    qubits: int
    depth: int
    two_qubit_gates: int


def to_qiskit(circuit: Circuit | Ansatz, angles: np.ndarray | None = None) -> QuantumCircuit:
    """Return a parameterised Qiskit circuit.

    A `Circuit` has one parameter `a[i]` for each column of angles; an `Ansatz` has its inputs
    `x[i]` and its weights `θ[i]`. One row of `angles` takes the place of all parameters.
    """
    require("qiskit", extra="ibm", purpose="A Qiskit circuit")
    from qiskit.circuit import ParameterVector

    plain = circuit.circuit if isinstance(circuit, Ansatz) else circuit
    values: list[Any]
    if angles is not None:
        values = np.reshape(angles, plain.n_angles).tolist()
    elif isinstance(circuit, Ansatz):
        x, theta = ParameterVector("x", circuit.n_inputs), ParameterVector("θ", circuit.n_weights)
        values = [0.0] * plain.n_angles
        for term in circuit.terms:
            factors = [*(theta[i] for i in term.weights), *(x[i] for i in term.inputs)]
            values[term.angle] += prod(factors, start=float(term.coefficient))
    else:
        values = list(ParameterVector("a", plain.n_angles))
    return with_angles(plain, values)


def with_angles(plain: Circuit, values: Sequence[Any]) -> QuantumCircuit:
    """Return a Qiskit circuit whose angles are these numbers or expressions of parameters."""
    from qiskit.circuit import QuantumCircuit
    from qiskit.circuit.library import get_standard_gate_name_mapping

    standard, built = get_standard_gate_name_mapping(), QuantumCircuit(plain.n_qubits)
    for gate in plain.gates:
        kind = standard[gate.name].base_class
        operation = kind() if gate.angle is None else kind(values[gate.angle])
        built.append(operation.inverse() if gate.inverted else operation, gate.qubits, copy=False)
    return built


def from_qiskit(
    circuit: QuantumCircuit,
    *,
    inputs: Sequence[Parameter] | None = None,
    weights: Sequence[Parameter] | None = None,
) -> Ansatz:
    """Return a Qiskit circuit as an ansatz with the same states, up to a global phase.

    Args:
        circuit: unitary gates whose angles are polynomials in the parameters.
        inputs: the parameters that take a sample's values, in the order of its columns.
        weights: the trainable parameters. Given one of the two, the other parameters make the
            other, in Qiskit's order; given neither, all are inputs.
    """
    require("qiskit", extra="ibm", purpose="A Qiskit circuit")
    from qiskit.circuit import QuantumCircuit

    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"expected a Qiskit QuantumCircuit, got {type(circuit).__name__}")
    order, n_inputs = _roles(list(circuit.parameters), inputs, weights)
    place = {parameter: index for index, parameter in enumerate(order)}
    gates: list[Gate] = []
    columns: dict[tuple, int] = {}  # Gates with equal angles share a column.
    for name, qubits, angle in _flatten(circuit, range(circuit.num_qubits)):
        if angle is None:
            gates.append(Gate(name, qubits))
            continue
        try:
            _check_polynomial(angle)
            polynomial = tuple(_taylor(angle, place))
        except ArithmeticError, RuntimeError, SyntaxError, TypeError:
            raise InputError(
                f"gate {name!r} has the angle {angle}; an angle must be a real polynomial in the "
                f"parameters, of degree {MAX_DEGREE} at most"
            ) from None
        gates.append(Gate(name, qubits, columns.setdefault(polynomial, len(columns))))
    terms = tuple(
        Term(
            column,
            coefficient,
            tuple(i - n_inputs for i in factors if i >= n_inputs),
            tuple(i for i in factors if i < n_inputs),
        )
        for polynomial, column in columns.items()
        for factors, coefficient in polynomial or [((), 0.0)]
    )
    return Ansatz(Circuit(circuit.num_qubits, tuple(gates)), terms, n_inputs, len(order) - n_inputs)


def _roles(
    present: list[Parameter], inputs: Iterable[Any] | None, weights: Iterable[Any] | None
) -> tuple[list[Parameter], int]:
    """Return the inputs followed by the weights, and the number of inputs."""
    first, last = (None if given is None else list(given) for given in (inputs, weights))
    named = [*(first or ()), *(last or ())]
    if foreign := set(named) - set(present):
        raise InputError(f"the circuit has no parameter {', '.join(sorted(map(str, foreign)))}")
    if len(known := set(named)) < len(named):
        raise InputError("a parameter is named twice among the inputs and weights")
    rest = [parameter for parameter in present if parameter not in known]
    if first is None:
        return [*rest, *named], len(rest)
    if last is not None and rest:
        raise InputError(f"{', '.join(map(str, rest))} must be among the inputs or the weights")
    return [*named, *rest], len(first)


def _flatten(
    circuit: QuantumCircuit, wires: Sequence[int], within: str = ""
) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    """Yield the name, qubits and angle of each gate, with composite gates opened."""
    wire = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        name, qubits = instruction.name, tuple(wire[qubit] for qubit in instruction.qubits)
        standard = instruction.is_standard_gate()  # A user's own gate may bear a standard name.
        if standard and name in GATES:
            yield name, qubits, next(iter(instruction.params), None)
        elif standard and name == "u":
            theta, phi, lam = instruction.params
            yield from [("rz", qubits, lam), ("ry", qubits, theta), ("rz", qubits, phi)]
        elif (definition := getattr(instruction.operation, "definition", None)) is not None:
            yield from _flatten(definition, qubits, within or f" in {name!r}")
        elif name not in _WITHOUT_EFFECT:
            raise InputError(
                f"gate {name!r}{within} is not supported: "
                "a circuit may hold only unitary gates that have a definition"
            )


def _check_polynomial(angle: Any) -> None:
    """Raise for a function, root or quotient of parameters, whose derivatives never end."""
    from qiskit.circuit import Parameter

    if not (free := getattr(angle, "parameters", ())):
        return
    plain = angle.subs({parameter: Parameter(f"_{parameter.uuid.hex}") for parameter in free})
    for node in ast.walk(ast.parse(str(plain))):
        match node:
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(int(n) | float(n))) if n % 1 == 0:
                pass
            case ast.BinOp(
                op=ast.Div(), right=ast.Constant() | ast.UnaryOp(operand=ast.Constant())
            ):
                pass
            case ast.Call() | ast.BinOp(op=ast.Pow() | ast.Div()):
                raise ArithmeticError


def _taylor(
    angle: Any, place: Mapping[Parameter, int], factors: tuple[int, ...] = (), scale: float = 1.0
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Yield the monomials of an angle with their coefficients, from its derivatives at zero."""
    free = sorted(getattr(angle, "parameters", ()), key=place.__getitem__)
    value = float(angle.bind_all(dict.fromkeys(free, 0.0)) if free else angle)
    if len(factors) > MAX_DEGREE or not isfinite(value):
        raise ArithmeticError
    if value:
        yield factors, value * scale
    for parameter in free:
        if not factors or place[parameter] >= factors[-1]:
            longer = (*factors, place[parameter])
            slope = angle.gradient(parameter)
            yield from _taylor(slope, place, longer, scale / longer.count(longer[-1]))


def measurement_circuit(
    feature_map: Circuit | Ansatz | QuantumCircuit, basis: np.ndarray
) -> QuantumCircuit:
    """Return the feature map, then the rotation after which outcome k means column k of `basis`.

    The circuit holds one- and two-qubit gates, and no measurement.
    """
    circuit = _as_qiskit(feature_map)
    return circuit.compose(to_qiskit(*basis_rotation(basis, circuit.num_qubits)))


def basis_rotation(basis: np.ndarray, n_qubits: int) -> tuple[Circuit, np.ndarray]:
    """Return a circuit and one row of angles that take column k of `basis` to |k⟩, up to phases."""
    from qiskit.synthesis import qs_decomposition

    from qaeguard.devices.synthesis import rotate_real_basis

    if np.array_equal(basis, np.eye(2**n_qubits)):
        return Circuit(n_qubits, ()), np.empty((1, 0))
    if n_qubits > MAX_BASIS_QUBITS:
        raise InputError(
            f"a change of basis takes {MAX_BASIS_QUBITS} qubits at most, got {n_qubits}; "
            "train a small model with --preset hardware"
        )
    n, basis = 2**n_qubits, np.asarray(basis)
    if basis.shape != (n, n) or not np.allclose(basis.conj().T @ basis, np.eye(n), atol=1e-4):
        raise InputError(f"the basis must be {n} × {n}, with orthonormal columns")
    real = not basis.imag.any()
    left, _, right = np.linalg.svd(basis.real.astype(float) if real else basis.astype(complex))
    exact = left @ right  # A basis in single precision is not orthonormal enough to decompose.
    if real and (found := rotate_real_basis(exact)):
        return found
    general = from_qiskit(qs_decomposition(exact.conj().T.astype(complex)))
    return general.circuit, general.angles(np.empty(0))


def _as_qiskit(circuit: Circuit | Ansatz | QuantumCircuit) -> QuantumCircuit:
    return to_qiskit(circuit) if isinstance(circuit, Circuit | Ansatz) else circuit


def draw(circuit: Circuit | Ansatz | QuantumCircuit, *, width: int = 100) -> str:
    """Return the circuit as text, folded at `width` characters."""
    drawing = _as_qiskit(circuit).draw("text", fold=width, idle_wires=False)
    drawing.encoding = "utf-8"
    return drawing.single_string()


def size(circuit: Circuit | Ansatz | QuantumCircuit) -> Size:
    """Count the qubits that gates act on, the depth and the two-qubit gates."""
    built = _as_qiskit(circuit)
    uncounted = ("measure", "barrier")
    gates = [step for step in built.data if step.name not in uncounted]
    return Size(
        len({qubit for step in gates for qubit in step.qubits}),
        built.depth(lambda step: step.name not in uncounted),
        sum(len(step.qubits) == 2 for step in gates),
    )


def with_measurements(circuit: QuantumCircuit, measured: Iterable[int]) -> QuantumCircuit:
    """Return a copy that ends by reading `measured[i]` into bit i of a register `c`."""
    from qiskit.circuit import ClassicalRegister

    built = circuit.copy()
    if qubits := list(measured):
        built.add_register(register := ClassicalRegister(len(qubits), "c"))
        built.measure(qubits, register)
    return built
