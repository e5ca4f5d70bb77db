"""Networks behind the earlier steps of a pipeline."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.warp import Warp


@dataclass(frozen=True, eq=False, repr=False)
class ScaledNetwork(RBFNetwork):
    """`inner((x - offset) * factor)`, as behind a linear scaler."""

    offset: Array
    factor: Array
    inner: RBFNetwork

    @property
    def n_features(self) -> int:
        return len(self.offset)

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs

    @property
    def _row_width(self) -> int:
        return self.inner._row_width

    def outputs(self, X: Array) -> Array:
        return self.inner.outputs((X - self.offset) * self.factor)

    def jacobians(self, X: Array) -> Array:
        return self.inner.jacobians((X - self.offset) * self.factor) * self.factor

    def folded(self, layer: HiddenLayer) -> HiddenLayer:
        """One of the inner layers, with the scaling folded into its input map."""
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

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs

    @property
    def _row_width(self) -> int:
        return self.inner._row_width

    def check_rows(self, X: Any) -> Array:
        for step in self.steps:
            X = step.transform(X)
        # The steps have checked the user's columns, and hand on their own in a fixed order.
        X = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        return replace(self.inner, feature_names=None).check_rows(X)

    def outputs(self, X: Array) -> Array:
        return self.inner.outputs(X)

    def jacobians(self, X: Array) -> Array:
        raise self.refusal("has no gradient")

    def refusal(self, what: str) -> ValueError:
        names = ", ".join(type(step).__name__ for step in self.steps)
        return ValueError(
            f"This network {what}, because it stands behind a pipeline with {names}, and only "
            "linear scalers fold into a network. Transform X yourself, and use the pipeline's "
            "last step alone."
        )
