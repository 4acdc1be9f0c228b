"""An ONNX graph that records NumPy expressions, so that a formula is written once for both."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

# Old enough for the ONNX Runtime that a gateway's distribution ships.
_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 2}, 8
_ARITHMETIC: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.absolute: "Abs",
    np.negative: "Neg",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.cos: "Cos",
}
_COMPARISONS: dict[Any, str] = {
    np.greater: "Greater",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
}


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Arrays and numbers that meet it become constants of its type."""

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Tensor:
        operands = [value for value in inputs if isinstance(value, Tensor)]
        if ufunc is np.bitwise_or:
            return self.graph.node("Or", operands, bool)
        if any(value.dtype == bool for value in operands):  # ONNX counts with numbers only.
            return ufunc(*(v.astype(float) if isinstance(v, Tensor) else v for v in inputs))
        operands = [self.graph.tensor(value, self.dtype) for value in inputs]
        if ufunc in _COMPARISONS:
            return self.graph.node(_COMPARISONS[ufunc], operands, bool)
        return self.graph.node(_ARITHMETIC[ufunc], operands, self.dtype)

    def __array_function__(self, function: Callable, types: Any, args: Any, _: Any) -> Tensor:
        if function is np.concatenate:
            return self.graph.node("Concat", args[0], self.dtype, axis=0)
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is not np.where:
            return NotImplemented
        condition, *sides = args
        dtype = next(side.dtype for side in sides if hasattr(side, "dtype"))
        sides = [self.graph.tensor(side, dtype) for side in sides]
        return self.graph.node("Where", [condition, *sides], dtype)

    def __getitem__(self, rows: Any) -> Tensor:
        return self.then("Gather", self.graph.tensor(rows, np.int64))

    def then(self, operator: str, *others: Tensor, dtype: Any = None, **details: Any) -> Tensor:
        """Apply an operator whose first input is this tensor."""
        return self.graph.node(operator, [self, *others], dtype or self.dtype, **details)

    def astype(self, dtype: Any) -> Tensor:
        """Convert to another type."""
        return self.then("Cast", dtype=dtype, to=_element(dtype))

    def sum(self, axis: int) -> Tensor:
        """Sum an axis away."""
        return self.then("ReduceSum", self.graph.tensor([axis], np.int64), keepdims=0)

    def as_row(self) -> Tensor:
        """Turn (rows,) into (1, rows)."""
        return self.then("Unsqueeze", self.graph.tensor([0], np.int64))


class Graph:
    """Collects nodes. Its own names avoid the `reserved` ones."""

    def __init__(self, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        self._names = (name for index in count() if (name := f"t{index}") not in taken)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[Tensor] = []

    def input(self, name: str, dtype: Any) -> Tensor:
        """Add an input with one value a row."""
        self._inputs.append(Tensor(self, name, dtype))
        return self._inputs[-1]

    def tensor(self, value: Any, dtype: Any) -> Tensor:
        """Return a tensor as it is, and anything else as a constant of `dtype`."""
        if isinstance(value, Tensor):
            return value
        self._constants.append(numpy_helper.from_array(np.array(value, dtype), next(self._names)))
        return Tensor(self, self._constants[-1].name, dtype)

    def node(self, operator: str, inputs: Iterable[Tensor], dtype: Any, **details: Any) -> Tensor:
        """Add an operator, and return its output."""
        result, names = Tensor(self, next(self._names), dtype), [value.name for value in inputs]
        self._nodes.append(
            helper.make_node(operator, names, [result.name], f"{operator}_{result.name}", **details)
        )
        return result

    def model(self, outputs: Mapping[str, Tensor], metadata: dict[str, str]) -> onnx.ModelProto:
        """Return the checked model, whose outputs have one value a row."""

        def declare(name: str, value: Tensor) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, _element(value.dtype), ["rows"])

        named = [
            helper.make_node("Identity", [value.name], [name], f"Identity_{name}")
            for name, value in outputs.items()
        ]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "qaeguard",
            [declare(value.name, value) for value in self._inputs],
            [declare(*output) for output in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="qaeguard"
        )
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model, full_check=True)
        return model
