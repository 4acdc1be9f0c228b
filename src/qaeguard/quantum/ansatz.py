"""A circuit whose angles are polynomials in a sample's inputs and in trainable weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit, Gate


class Term(NamedTuple):
    """Adds coefficient × Π weights × Π inputs to the angle in column `angle`."""

    angle: int
    coefficient: float = 1.0
    weights: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()


class Products:
    """Monomials of `size` variables: row i of `factors` lists the variables of monomial i.

    Short rows are filled with `size`, which stands for the number one.
    """

    def __init__(self, monomials: Sequence[tuple[int, ...]], size: int) -> None:
        degree = max([1, *map(len, monomials)])
        filled = [(*factors, *[size] * (degree - len(factors))) for factors in monomials]
        self.factors = np.array(filled, dtype=np.int32).reshape(-1, degree)

    def _gather(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.ones((1, *values.shape[1:]), values.dtype)])[self.factors]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map values (size, ...) to monomials (len(factors), ...)."""
        gathered = self._gather(values)
        return gathered[:, 0] if gathered.shape[1] == 1 else gathered.prod(axis=1)

    def slopes(self, values: np.ndarray, position: int) -> np.ndarray | float:
        """Return each monomial's derivative by its factor at `position`."""
        if self.factors.shape[1] == 1:
            return 1.0
        return np.delete(self._gather(values), position, axis=1).prod(axis=1)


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
        columns = np.empty((0, 1)) if inputs is None else inputs.T
        return (self.coefficients(weights).astype(columns.dtype) @ self.monomials(columns)).T

    def gradients(
        self, weights: np.ndarray, inputs: np.ndarray | None, d_angles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry a gradient by the angles on to the weights and to the inputs."""
        columns = np.empty((0, 1)) if inputs is None else inputs.T
        cells, scale, products = self._table
        d_terms = scale * (self.monomials(columns) @ d_angles).T.ravel()[cells]
        d_weights = np.zeros(self.n_weights + 1)
        for position, factor in enumerate(products.factors.T):
            slope = d_terms * products.slopes(weights, position)
            d_weights += np.bincount(factor, slope, len(d_weights))
        d_monomials = self.coefficients(weights).astype(d_angles.dtype).T @ d_angles.T
        d_inputs = np.zeros(columns.shape, d_angles.dtype)
        for position, factor in enumerate(self.monomials.factors.T):
            owner = (np.arange(self.n_inputs)[:, None] == factor).astype(d_angles.dtype)
            d_inputs += owner @ (d_monomials * self.monomials.slopes(columns, position))
        return d_weights[:-1], d_inputs.T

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
