"""Every estimator and kind of network as a step that skl2onnx can convert."""

from typing import Any

from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import Int64TensorType, StringTensorType, guess_proto_type
from sklearn.base import ClassifierMixin

from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._network import RBFNetwork
from sklearn_rbf.onnx._export import OPSETS, answers, labels_of, text_columns
from sklearn_rbf.onnx._graph import Graph, Tensor

# skl2onnx itself puts a classifier's outputs into these forms.
_CLASSIFIER_OPTIONS = {"zipmap": [True, False, "columns"]} | {
    name: [False, True] for name in ("nocl", "output_class_labels")
}


def _set_shapes(operator: Any) -> None:
    network, rows = operator.raw_operator.network_, operator.inputs[0].get_first_dimension()
    *labels, values = operator.outputs
    values.type.shape = [rows, len(network.classes) if labels else network.n_outputs]
    if labels:
        is_text = labels_of(network).dtype == object
        labels[0].type = (StringTensorType if is_text else Int64TensorType)([rows])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OPSETS[""]:
        raise ValueError(f"sklearn_rbf's models need a target_opset of at least {OPSETS['']}.")
    graph = Graph(scope.get_unique_variable_name("rbf"))
    network = operator.raw_operator.network_
    inputs = [Tensor(graph, given.full_name) for given in operator.inputs]
    if text_columns(network):
        widths = (range(given.type.shape[1]) for given in operator.inputs)
        inputs = [given.take([j]) for given, width in zip(inputs, widths) for j in width]
    for result, wanted in zip(answers(network, inputs), operator.outputs):
        result.op("Cast", to=guess_proto_type(wanted.type)).rename(wanted.full_name)
    container.initializers.extend(graph.constants.values())
    for node in graph.nodes:
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        names, version = (list(node.input), list(node.output)), OPSETS[node.domain]
        container.add_node(node.op_type, *names, node.domain, version, node.name, **attributes)


_kinds: list[Any] = [RBFEstimator, RBFNetwork]
for _kind in _kinds:
    _kinds += _kind.__subclasses__()
    _options = _CLASSIFIER_OPTIONS if issubclass(_kind, ClassifierMixin) else None
    update_registered_converter(
        _kind, f"SklearnRbf{_kind.__name__}", _set_shapes, _convert, options=_options
    )
