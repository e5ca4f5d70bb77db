"""A network's inputs and answers, as a whole ONNX model."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import ClassifierNetwork, PipelineNetwork, RBFNetwork
from sklearn_rbf.onnx._formulas import outputs
from sklearn_rbf.onnx._frames import encoded, joined, text_columns
from sklearn_rbf.onnx._graph import Graph, Tensor

# Old ones, so that old runtimes read the model.
OPSETS = {"": 13, "ai.onnx.ml": 2}
_IR_VERSION = 7
DOUBLE, STRING = TensorProto.DOUBLE, TensorProto.STRING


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
    X = joined(inputs, text_columns(network))
    values = outputs(network, encoded(network.encoding, X) if network.encoding else X)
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
