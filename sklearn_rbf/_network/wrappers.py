"""Networks that wrap another: behind the earlier steps of a pipeline, or beside a function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import check_values
from sklearn_rbf._network.input_map import InputMap, Warp
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.uncertainty import Forecast


def radial_part(network: RBFNetwork) -> RBFNetwork:
    """The network without any linear part beside it."""
    if isinstance(network, SumNetwork) and len(network.members) == 2:
        radial, other = network.members
        if isinstance(radial, SingleNetwork) and not len(other.main_layer):
            share, weights = network.shares[0], radial.weights
            return replace(
                radial, weights=weights * share, tail_weights=radial.tail_weights * share
            )
    return network


@dataclass(frozen=True, eq=False, repr=False)
class ScaledNetwork(RBFNetwork):
    """`inner((x - offset) * factor)`, as behind a linear scaler."""

    offset: Annotated[Array, "finite features"]
    factor: Annotated[Array, "positive features"]
    inner: Annotated[RBFNetwork, "network features outputs"]

    _has_scaler = True

    def _outputs(self, X: Array) -> Array:
        return self.inner.outputs((X - self.offset) * self.factor)

    def _jacobians(self, X: Array) -> Array:
        return self.inner.jacobians((X - self.offset) * self.factor) * self.factor

    def forecast(self, X: Array, include_noise: bool = True) -> Forecast:
        return self.inner.forecast((X - self.offset) * self.factor, include_noise)

    @cached_property
    def main_layer(self) -> HiddenLayer:
        """With the scaling folded into its input map."""
        layer = self.inner.main_layer
        old, factor = layer.input_map, self.factor
        offset = self.offset + old.offset / factor
        if old.warp is None:
            input_map = InputMap(offset, (old.linear.T * factor).T)
        else:
            warp = Warp(old.warp.nodes / factor[:, None], old.warp.slopes * factor[:, None])
            input_map = InputMap(offset, old.linear, warp)
        return replace(layer, input_map=input_map, centers=self.offset + layer.centers / factor)


@dataclass(frozen=True, eq=False, repr=False)
class PipelineNetwork(RBFNetwork):
    """A network behind fitted transformers of any kind, so its input need not even be numbers.

    Its checked rows are the transformed ones.
    """

    steps: tuple[Any, ...]
    n_columns: int
    inner: RBFNetwork

    @property
    def n_features(self) -> int:
        return self.n_columns

    def check_rows(self, X: Any) -> Array:
        for step in self.steps:
            X = step.transform(X)
        # The steps have checked the user's columns, and hand on their own in a fixed order.
        names = tuple(name for name in getattr(X, "columns", ()) if isinstance(name, str))
        X = X.toarray() if hasattr(X, "toarray") else X
        return replace(self.inner, feature_names=names or None).check_rows(X)

    def _outputs(self, X: Array) -> Array:
        return self.inner.outputs(X)

    def _jacobians(self, X: Array) -> Array:
        raise self.refusal("has no gradient")

    def forecast(self, X: Array, include_noise: bool = True) -> Forecast:
        return self.inner.forecast(X, include_noise)

    def refusal(self, what: str) -> ValueError:
        names = ", ".join(type(step).__name__ for step in self.steps)
        return ValueError(
            f"This network {what}, because it stands behind a pipeline with {names}, and only "
            "linear scalers fold into a network. Transform X yourself, and use the pipeline's "
            "last step alone."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ForeignNetwork(PipelineNetwork):
    """`inner` plus `gain` times any function of the user's own X.

    Its checked rows are those of `inner`, and then the function's outputs.
    """

    source: Callable[[Any], Any]
    gain: Array  # (n_outputs,)

    def check_rows(self, X: Any) -> Array:
        rows = RBFNetwork.check_rows(self, X)
        return np.hstack([rows, foreign_outputs(self.source, X, (len(rows), self.n_outputs))])

    def _outputs(self, X: Array) -> Array:
        rows, outputs = np.hsplit(X, [-self.n_outputs])
        return self.inner.outputs(np.ascontiguousarray(rows)) + self.gain * outputs

    def forecast(self, X: Array, include_noise: bool = True) -> Forecast:
        assert self.inner.uncertainty is not None
        rows, values = X[:, : -self.n_outputs], self.evaluate(X)
        return self.inner.uncertainty.resolved().forecast(rows, values, include_noise)

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"This network {what}, because its source is a function or a model of another library. "
            "Pickle it and take finite differences, or fit an estimator of sklearn_rbf to the "
            "source's outputs and transfer from that."
        )


def foreign_outputs(source: Callable[[Any], Any], X: Any, shape: tuple[int, int]) -> Array:
    """The source at the user's own X, as finite numbers of this shape."""
    values = source(X if hasattr(X, "shape") else np.asarray(X))
    if np.shape(values) not in (shape, shape[: 2 if shape[1] > 1 else 1]):
        raise ValueError(
            f"The source returned shape {np.shape(values)} for {shape[0]} row(s), and y has "
            f"{shape[1]} output(s). It must return one value for each row and output."
        )
    return check_values(values, "from the source").reshape(shape)
