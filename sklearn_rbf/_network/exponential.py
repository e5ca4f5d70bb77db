"""A network that was fitted to the logarithm of y."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.uncertainty import Forecast


@dataclass(frozen=True, eq=False, repr=False)
class ExpNetwork(RBFNetwork):
    """`gain * exp(inner(x)) - shift`."""

    inner: Annotated[RBFNetwork, "network features outputs"]
    gain: Annotated[Array, "positive outputs"]  # from the geometric mean of y to its plain mean
    shift: Annotated[float, "finite"] = 0.0  # makes the link milder, in a member of a blend

    def _outputs(self, X: Array) -> Array:
        return self.gain * np.exp(self.inner.outputs(X)) - self.shift

    def _jacobians(self, X: Array) -> Array:
        return self.inner.jacobians(X) * (self.gain * np.exp(self.inner.outputs(X)))[:, :, None]

    def forecast(self, X: Array, include_noise: bool = True) -> Forecast:
        logs = self.inner.forecast(X, include_noise)
        # The gain is the mean of the noise, so it belongs only where that is left out.
        factor = np.ones_like(self.gain) if include_noise else self.gain
        fields = vars(replace(logs, values=self.gain * np.exp(logs.values)))
        return _LogNormal(**fields, logs=logs, factor=factor[:, None])


@dataclass(frozen=True, eq=False)
class _LogNormal(Forecast):
    logs: Forecast
    factor: Array

    def deviations(self) -> Array:
        return self.values * np.sqrt(np.expm1(self.logs.deviations() ** 2))

    def bounds(self, coverage: float) -> Array:
        return self.factor * np.exp(self.logs.bounds(coverage))

    def covariances(self) -> Array:
        return self.values * self.values[:, None] * np.expm1(self.logs.covariances())

    def draws(self, count: int, rng: np.random.RandomState) -> Array:
        return self.factor * np.exp(self.logs.draws(count, rng))
