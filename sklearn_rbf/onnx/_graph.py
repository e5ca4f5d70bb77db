"""Tensors that record what NumPy does to them, so that our own formulas write their graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, helper, numpy_helper

_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "divide": "Div",
    "exp": "Exp",
    "isnan": "IsNaN",
    "less": "Less",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
_SIGNS = {"Add": 1, "Sub": -1}


class Graph:
    """Nodes and constants, whose names all begin with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[NodeProto] = []
        self.constants: dict[bytes, TensorProto] = {}

    def fresh_name(self) -> str:
        return f"{self.prefix}_{len(self.nodes) + len(self.constants)}"

    def name_of(self, value: Any) -> str:
        """Equal constants share a name, which lets the runtime merge repeated steps."""
        if isinstance(value, Tensor):
            return value.name
        constant = numpy_helper.from_array(np.asarray(value))
        content, constant.name = constant.SerializeToString(), self.fresh_name()
        return self.constants.setdefault(content, constant).name


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    graph: Graph
    name: str

    def op(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        """The ONNX operator, applied to this tensor and then the others."""
        return self._node(operator, [self, *others], **attributes)

    def _node(self, operator: str, inputs: list[Any], **attributes: Any) -> Tensor:
        names = [self.graph.name_of(value) for value in inputs]
        result = self.graph.fresh_name()
        self.graph.nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return Tensor(self.graph, result)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Tensor:
        if ufunc is np.log1p:
            return np.log(1 + self)
        operator, operands = _OPERATORS[ufunc.__name__], list(inputs)
        for place, value in enumerate(inputs):
            if not isinstance(value, Tensor):
                # ONNX Runtime's optimiser reads a lone number in single precision. It folds one
                # into a product unless it has two axes, and drops a tiny one that is added.
                value = operands[place] = np.atleast_2d(np.asarray(value, dtype=float))
                if place and operator in _SIGNS and value.size == 1 and 0 < abs(value) < 1e-30:
                    operator, operands[place] = "Sum", _SIGNS[operator] * value
        return self._node(operator, operands)

    def rename(self, name: str) -> None:
        """For a result, which no node reads."""
        next(node for node in self.graph.nodes if node.name == self.name).output[0] = name

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)  # type: ignore[call-overload]

    def any(self) -> bool:
        """The values are unknown, so no shortcut may count on their being zero."""
        return True

    def as_float(self) -> Tensor:
        return self.op("Cast", to=TensorProto.DOUBLE)

    def take(self, indices: Any, axis: int = 1) -> Tensor:
        return self.op("Gather", indices, axis=axis)

    def look_up(self, table: Any) -> Tensor:
        """`table[self]`."""
        return self._node("Gather", [table, self])

    def reshape(self, *shape: int) -> Tensor:
        """A length of 0 stays as it is."""
        return self.op("Reshape", np.array(shape, np.int64))

    def row_by_row(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """The function of one row at a time, which bounds the memory that a batch takes."""
        body = Graph(f"{self.graph.fresh_name()}_row")
        result = function(Tensor(body, body.prefix))
        row, answer = (
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [1, None])]
            for name in (body.prefix, result.name)
        )
        graph = helper.make_graph(body.nodes, body.prefix, row, answer, [*body.constants.values()])
        return self.reshape(0, 1, -1).op("Scan", body=graph, num_scan_inputs=1).op("Flatten")
