"""A circuit whose angles are polynomials in a sample's inputs and in trainable weights."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit, Gate
from qaeguard.quantum.jit import kernel


class Term(NamedTuple):
    """Adds coefficient × Π weights × Π inputs to the angle in column `angle`."""

    angle: int
    coefficient: float = 1.0
    weights: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()


def _with_one(values: np.ndarray) -> np.ndarray:
    variables = np.empty((len(values) + 1, *values.shape[1:]), values.dtype)
    variables[:-1], variables[-1] = values, 1
    return variables


@kernel
def _product_rule(
    factors: np.ndarray, values: np.ndarray, slopes: np.ndarray, out: np.ndarray, term: np.ndarray
) -> None:
    for monomial in range(len(factors)):
        for position in range(factors.shape[1]):
            for row in range(len(term)):
                term[row] = slopes[monomial, row]
            for other in range(factors.shape[1]):
                factor = factors[monomial, other]
                for row in range(len(term) if other != position else 0):
                    term[row] *= values[factor, row]
            factor = factors[monomial, position]
            for row in range(len(term)):
                out[factor, row] += term[row]


class Products:
    """Monomials of `size` variables: row i of `factors` lists the variables of monomial i.

    Short rows are filled with `size`, which stands for the number one.
    """

    def __init__(self, monomials: Sequence[tuple[int, ...]], size: int) -> None:
        degree = max([1, *map(len, monomials)])
        filled = [(*factors, *[size] * (degree - len(factors))) for factors in monomials]
        self.factors = np.array(filled, dtype=np.int32).reshape(-1, degree)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map values (size, ...) to monomials (len(factors), ...)."""
        gathered = _with_one(values).take(self.factors, axis=0)
        return gathered[:, 0] if gathered.shape[1] == 1 else gathered.prod(axis=1)

    def gradient(self, values: np.ndarray, d_monomials: np.ndarray) -> np.ndarray:
        """Carry a gradient by the monomials on to the values (size, rows)."""
        variables = _with_one(values)
        d_variables = np.zeros(variables.shape, variables.dtype)
        slopes = np.ascontiguousarray(d_monomials, variables.dtype)
        _product_rule(self.factors, variables, slopes, d_variables, np.empty_like(variables[0]))
        return d_variables[:-1]


@dataclass(frozen=True)
class Ansatz:
    """A parameterised circuit: angles = monomials(inputs) · coefficients(weights)ᵀ."""

    circuit: Circuit
    terms: tuple[Term, ...]
    n_inputs: int
    n_weights: int

    def __post_init__(self) -> None:
        for term in self.terms:
            if not (
                0 <= term.angle < self.circuit.n_angles
                and all(0 <= index < self.n_weights for index in term.weights)
                and all(0 <= index < self.n_inputs for index in term.inputs)
            ):
                raise InputError(f"{term} names an angle, weight or input that the circuit lacks")

    def __repr__(self) -> str:
        return (
            f"<Ansatz: {self.circuit.n_qubits} qubits, {len(self.circuit.gates)} gates, "
            f"{self.n_inputs} inputs, {self.n_weights} weights>"
        )

    @cached_property
    def _monomial_list(self) -> list[tuple[int, ...]]:
        return sorted({(), *(term.inputs for term in self.terms)})

    @cached_property
    def monomials(self) -> Products:
        """The distinct products of inputs; the first is the constant."""
        return Products(self._monomial_list, self.n_inputs)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, Products]:
        column = {monomial: index for index, monomial in enumerate(self._monomial_list)}
        cells = [term.angle * len(column) + column[term.inputs] for term in self.terms]
        return (
            np.array(cells, dtype=np.intp),
            np.array([term.coefficient for term in self.terms]),
            Products([term.weights for term in self.terms], self.n_weights),
        )

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """Return the matrix (n_angles, monomials) that the weights (n_weights,) give."""
        cells, scale, products = self._table
        shape = (self.circuit.n_angles, len(self._monomial_list))
        return np.bincount(cells, scale * products(weights), shape[0] * shape[1]).reshape(shape)

    def angles(self, weights: np.ndarray, inputs: np.ndarray | None = None) -> np.ndarray:
        """Return the angles (rows, n_angles) for inputs (rows, n_inputs), or one row for none."""
        return self.linearised(weights, inputs)[0]

    def linearised(
        self, weights: np.ndarray, inputs: np.ndarray | None = None
    ) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]:
        """Return the angles, and what carries a gradient by them on to the weights and inputs."""
        columns = np.empty((0, 1)) if inputs is None else inputs.T
        coefficients = self.coefficients(weights).astype(columns.dtype)
        monomials, (cells, scale, products) = self.monomials(columns), self._table

        def pullback(d_angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            d_terms = scale * (d_angles.T @ monomials.T).ravel()[cells]
            d_weights = products.gradient(weights[:, None], d_terms[:, None])[:, 0]
            return d_weights, self.monomials.gradient(columns, coefficients.T @ d_angles.T).T

        return (coefficients @ monomials).T, pullback

    @classmethod
    def from_lists(
        cls, n_qubits: int, gates: Iterable[Any], terms: Iterable[Any], *sizes: int
    ) -> Ansatz:
        """Rebuild an ansatz from what `to_lists` gave, after a trip through JSON."""
        circuit = Circuit(n_qubits, tuple(Gate(n, tuple(q), a, i) for n, q, a, i in gates))
        return cls(circuit, tuple(Term(a, c, tuple(w), tuple(i)) for a, c, w, i in terms), *sizes)

    def to_lists(self) -> list[Any]:
        """Return the arguments of `from_lists`."""
        circuit = self.circuit
        return [circuit.n_qubits, circuit.gates, self.terms, self.n_inputs, self.n_weights]
