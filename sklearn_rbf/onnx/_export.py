"""A whole ONNX model: the user's columns, encoded as in `Encoding`, and a network's answers."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import (
    GAP,
    UNSEEN,
    Category,
    ClassifierNetwork,
    Encoding,
    PipelineNetwork,
    RBFNetwork,
)
from sklearn_rbf.onnx._formulas import outputs
from sklearn_rbf.onnx._graph import Graph, Tensor

# Old ones, so that old runtimes read the model.
OPSETS = {"": 13, "ai.onnx.ml": 2}
_IR_VERSION = 7
DOUBLE, STRING = TensorProto.DOUBLE, TensorProto.STRING
# How a gap among strings reaches ONNX Runtime, unless a level has that name.
_GAPS = dict.fromkeys(["", "nan", "None", "<NA>"], GAP)


def to_onnx(model: BaseEstimator | RBFNetwork) -> ModelProto:
    """A fitted model as an ONNX graph of standard operators, in float64.

    Parameters
    ----------
    model : estimator, Pipeline or RBFNetwork
        A fitted estimator of this library, a loaded network, or a pipeline of linear scalers that
        ends in one. skl2onnx converts other pipelines, once this module is imported.

    Returns
    -------
    onnx.ModelProto
        Its input is ``X``, of shape (n_samples, n_features); a model with text has one for each
        column instead. A regressor's output is ``prediction``, and a classifier's are ``label``
        and ``probabilities``.

    Raises
    ------
    ValueError
        For patches, a kernel of your own, or a transfer source from outside this library.

    Examples
    --------
    >>> from sklearn_rbf import RBFInterpolator
    >>> from sklearn_rbf.onnx import to_onnx
    >>> model = RBFInterpolator().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 2.0])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['prediction']
    """
    network, graph = network_of(model, "The model"), Graph("sklearn_rbf")
    if isinstance(network, PipelineNetwork) and isinstance(model, Pipeline):
        steps = ", ".join(type(step).__name__ for _, step in model.steps)
        raise ValueError(
            f"A pipeline of {steps} is more than a network and linear scalers. Give it to "
            "skl2onnx.to_onnx, which knows this library's models once sklearn_rbf.onnx is imported."
        )
    if texts := text_columns(network):
        names = network.feature_names or [f"x{j}" for j in range(network.n_features_in)]
        inputs = [_value(name, STRING if j in texts else DOUBLE, 1) for j, name in enumerate(names)]
    else:
        inputs = [_value("X", DOUBLE, network.n_features_in)]
    tensors = answers(network, [Tensor(graph, given.name) for given in inputs])
    if isinstance(network, ClassifierNetwork):
        kind = helper.np_dtype_to_tensor_dtype(labels_of(network).dtype)
        results = [_value("label", kind), _value("probabilities", DOUBLE, len(network.classes))]
    elif network.flat_output:
        results, tensors = [_value("prediction", DOUBLE)], [tensors[0].reshape(-1)]
    else:
        results = [_value("prediction", DOUBLE, network.n_outputs)]
    for tensor, result in zip(tensors, results):
        while result.name in (given.name for given in inputs):  # a column may have that name
            result.name += "_"
        tensor.rename(result.name)
    return helper.make_model(
        helper.make_graph(graph.nodes, network.owner, inputs, results, [*graph.constants.values()]),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="sklearn_rbf",
    )


def answers(network: RBFNetwork, inputs: list[Tensor]) -> list[Any]:
    """The predictions, or a classifier's labels and probabilities."""
    X = _joined(inputs, text_columns(network))
    values = outputs(network, _encoded(network.encoding, X) if network.encoding else X)
    if not isinstance(network, ClassifierNetwork):
        return [values]
    best = values.op("ArgMax", axis=1, keepdims=0)
    return [best.look_up(labels_of(network)), values.op("Softmax", axis=1)]


def labels_of(network: ClassifierNetwork) -> Array:
    """Numbers and flags as they are, and anything else as text."""
    classes = network.classes
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)


def _value(name: str, kind: int, *width: int) -> Any:
    return helper.make_tensor_value_info(name, kind, ["rows", *width])


def text_columns(network: RBFNetwork) -> dict[int, Category]:
    categories = network.encoding.categories if network.encoding else ()
    return {category.column: category for category in categories if category.is_text}


def _joined(columns: list[Tensor], texts: dict[int, Category]) -> Tensor:
    """One float matrix, in which text has become its row in the category's table."""
    for j, category in texts.items():
        rows = _GAPS | {name: row for row, name in enumerate(category.levels)}
        table = {"keys_strings": list(rows), "values_int64s": list(rows.values())}
        columns[j] = columns[j].op(
            "LabelEncoder", domain="ai.onnx.ml", default_int64=UNSEEN, **table
        )
    first, *others = (column.as_float() for column in columns)
    return first.op("Concat", *others, axis=1) if others else first


def _encoded(encoding: Encoding, X: Any) -> Any:
    is_gap = np.isnan(X)
    filled = is_gap.op("Where", encoding.fills, X) if encoding.takes_gaps else X
    if encoding.is_plain:
        return filled
    turns = filled.take(encoding.dated).op("Mod", encoding.periods, fmod=1) / encoding.periods
    # Older runtimes have no cosine in float64.
    waves = [np.sin(2 * np.pi * (turns + shift)) for shift in (0.25, 0)]
    parts = [is_gap.take(encoding.flagged).as_float(), *waves]
    order = list(range(len(encoding.fills) + len(encoding.flagged) + 2 * len(encoding.dated)))
    width = len(order)
    for category in encoding.categories:
        rows = _table_rows(category, X.take([category.column]))
        parts.append(rows.op("Cast", to=TensorProto.INT64).reshape(-1).look_up(category.table))
        order[category.column], *rest = range(width, width := width + category.table.shape[1])
        order += rest
    return filled.op("Concat", *parts, axis=1).take(order)


def _table_rows(category: Category, values: Tensor) -> Tensor:
    if category.is_text:
        return values
    levels = np.array(category.levels, float)
    steps = np.arange(len(levels))[:, None] - UNSEEN
    found = values.row_by_row(lambda value: value.op("Equal", levels).as_float() @ steps)
    return np.isnan(values).op("Where", float(GAP), found + UNSEEN)
