"""From whatever a user gives as `source` to a network of our own."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._network import ClassifierNetwork, RBFNetwork
from sklearn_rbf._network.wrappers import ForeignNetwork, PipelineNetwork, ScaledNetwork


def private_source(source: Any) -> RBFNetwork | Callable[[Any], Any] | None:
    """A copy of the network that `source` stands for, or else the function for its outputs."""
    *_, last = flattened(source)
    if hasattr(last, "classes_"):
        raise ValueError("source is a classifier. Give a fitted regressor, or a function of X.")
    network = getattr(last, "network_", None)
    if isinstance(last, RBFEstimator | RBFNetwork) and not isinstance(network, ForeignNetwork):
        return deepcopy(_without_intervals(network_of(source, "source")))
    if hasattr(source, "predict"):
        return deepcopy(source).predict
    if source is None or callable(source):
        return source
    raise ValueError(
        "source must be a fitted regressor, a fitted Pipeline or a function of X; got "
        f"{type(source).__name__}."
    )


def _without_intervals(network: Any) -> RBFNetwork:
    """They hold some of the source's rows, and say nothing of the target."""
    if hasattr(network, "inner"):
        network = replace(network, inner=_without_intervals(network.inner))
    return replace(network, uncertainty=None)


def network_of(model: Any, name: str) -> RBFNetwork:
    """The network of an estimator or a pipeline, frozen or not. Messages call it `name`."""
    *steps, last = flattened(model)
    network = _fitted_network(last, name)
    if not steps:
        return network
    names = getattr(steps[0], "feature_names_in_", None)
    labels: dict[str, Any] = {
        "feature_names": None if names is None else tuple(names),
        "flat_output": network.flat_output,
        "owner": network.owner,
    }
    if type(network) is PipelineNetwork:
        steps, network = [*steps, *network.steps], network.inner
    scalings, encoding = [_scaling(step) for step in steps], network.encoding
    is_numeric = encoding is None or not (encoding.categories or len(encoding.dated))
    if not (all(scalings) and is_numeric) or isinstance(network, ForeignNetwork):
        n_columns = getattr(steps[0], "n_features_in_", network.n_features)
        return PipelineNetwork(tuple(steps), n_columns, network, **labels)
    for offset, factor in filter(None, reversed(scalings)):
        encoding = encoding and replace(encoding, fills=offset + encoding.fills / factor)
        flags = np.zeros(network.n_features - len(offset))  # of gaps, which no scaler touches
        network = _behind_scaler(network, np.r_[offset, flags], np.r_[factor, flags + 1])
    return replace(network, encoding=encoding, **labels)


def flattened(model: Any) -> Iterator[Any]:
    """The steps that do something, without their wrappers."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    if isinstance(model, FrozenEstimator):
        yield from flattened(model.estimator)
    elif isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if step not in (None, "passthrough"):
                yield from flattened(step)
        yield from flattened(model.steps[-1][1])
    else:
        yield model


def _fitted_network(model: Any, name: str) -> RBFNetwork:
    if isinstance(getattr(model, "network_", None), RBFNetwork):
        return model.network_
    if isinstance(model, RBFEstimator):
        raise NotFittedError(
            f"{name} is not fitted. Fit the {type(model).__name__} first. A search unfits the "
            "estimators listed in its parameter grid, so wrap those in FrozenEstimator."
        )
    raise ValueError(
        f"{name} must be a fitted estimator of sklearn_rbf, its network_, or a fitted Pipeline "
        f"that ends in one; got {type(model).__name__}. Of a search, give best_estimator_."
    )


def _scaling(step: Any) -> tuple[Array, Array] | None:
    """The offset and factor of a linear scaler; None for any other step, subclasses included."""
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
    from sklearn.utils.validation import check_is_fitted

    kind = type(step)
    is_linear = kind in (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler)
    if not is_linear or getattr(step, "clip", False):
        return None
    check_is_fitted(step)
    zeros = np.zeros(step.n_features_in_)
    scale = zeros + (1.0 if step.scale_ is None else step.scale_)
    return step.inverse_transform(zeros[None])[0], scale if kind is MinMaxScaler else 1 / scale


def _behind_scaler(network: RBFNetwork, offset: Array, factor: Array) -> RBFNetwork:
    if isinstance(network, ClassifierNetwork):  # the head stays outermost, to give labels
        return replace(network, inner=ScaledNetwork(offset, factor, network.inner))
    return ScaledNetwork(offset, factor, network)
