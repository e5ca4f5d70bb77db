"""How wrong a network's predictions may be.

An error is a fixed distribution, the `quantiles`, times a deviation. The deviation follows the
kriging variance where there is one, then the local noise, and far from the data nears that of y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy.special import ndtri

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.outskirts import Outskirts
from sklearn_rbf._network.posterior import Posterior

# The normal scores at which quantiles are kept, out to where a float tells no coverage from one.
SCORES = np.sinh(np.linspace(-2.82, 2.82, 65))
# Standardised columns count up to here.
_WIDEST = 3.0
# The weight of the usual error in a local mean, in rows.
_USUAL_ROWS = 1.0
_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class NoisePattern:
    """The log of the noise's relative size, as a sum of simple terms for each output."""

    knots: Annotated[Array, "sorted knots outputs"]  # predicted values, and
    curve: Annotated[Array, "finite knots outputs"]  # the term at each
    # Standardises the columns.
    frame: Annotated[InputMap, "input_map features features"]
    # Of each column's straight and squared term.
    slopes: Annotated[Array, "finite features+features outputs"]
    # Units that gather nearby rows.
    probes: Annotated[HiddenLayer, "layer probes features mapped"]
    sums: Annotated[Array, "finite probes 1+outputs"]  # their count and their relative errors
    gains: Annotated[Array, "finite 2 outputs"]  # of the log of that count, and of the errors' mean
    limits: Annotated[Array, "sorted 2 outputs"]  # the least and greatest sum

    def __call__(self, X: Array, values: Array) -> Array:
        crowd, errors = local_terms(self.probes.weighted_sum(self.probes.input_map(X), self.sums))
        logs = column_terms(self.frame(X)) @ self.slopes
        logs += crowd * self.gains[0] + errors * self.gains[1]
        for output, own in enumerate(values.T):
            logs[:, output] += np.interp(own, self.knots[:, output], self.curve[:, output])
        return np.exp(logs.clip(*self.limits))


def column_terms(Z: Array) -> Array:
    Z = Z.clip(-_WIDEST, _WIDEST)
    return np.hstack([Z, Z * Z / 2])


def local_terms(sums: Array) -> tuple[Array, Array]:
    logs = np.log(np.maximum(sums, 0) + _USUAL_ROWS)
    return logs[:, :1], logs[:, 1:] - logs[:, :1]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Calibrated on held-out residuals. Arrays have one entry, or column, for each output."""

    # The deviation of a typical new observation about the surface.
    noise: Annotated[Array, "nonnegative outputs"]
    quantiles: Annotated[Array, "sorted 65 outputs"]  # of an error over its deviation
    y_mean: Annotated[Array, "finite outputs"]
    y_deviation: Annotated[Array, "positive outputs"]
    # How many rows were seen if none was negative, and otherwise 0.
    signed_rows: Annotated[Array, "nonnegative outputs"]
    # What brings the posterior's deviations to y's units.
    scale: Annotated[Array, "nonnegative outputs"]
    posterior: Annotated[Posterior | None, "none | posterior features"] = None
    pattern: Annotated[NoisePattern | None, "none | noise_pattern features outputs"] = None
    outskirts: Annotated[Outskirts | None, "none | outskirts features"] = None

    def resolved(self) -> Uncertainty:
        return self

    def forecast(self, X: Array, values: Array, include_noise: bool) -> Forecast:
        """For checked rows and the network's values there."""
        surface, factor, lost = np.zeros(values.shape), np.ones(values.shape), np.zeros((len(X), 1))
        for block in row_blocks(len(X), _BLOCK // X.shape[1]):
            rows = np.asarray(X[block], dtype=float)
            if self.posterior:
                surface[block] = np.sqrt(self.posterior.variances(rows))[:, None] * self.scale
            if self.pattern:
                factor[block] = self.pattern(rows, values[block])
            if self.outskirts:
                lost[block] = self.outskirts(rows)
        surface, noise = surface * factor, self.noise * factor
        if (far := np.flatnonzero(lost)).size:
            usual = np.hypot(surface[far], noise[far])
            blind = np.maximum(np.hypot(self.y_deviation, values[far] - self.y_mean), usual)
            wider = usual ** (1 - lost[far]) * blind ** lost[far]
            surface[far] = wider * np.sqrt(np.maximum(1 - (noise[far] / (wider + 1e-300)) ** 2, 0))
        return Forecast(self, X, values, surface, noise * include_noise, lost)


class DeferredUncertainty:
    """Calibrates on first use, so that a fit does not pay for intervals that nobody wants.

    A pickle or copy holds the result, or else the means to it if those are `portable`.
    """

    def __init__(self, calibrate: Callable[[], Uncertainty], *, portable: bool = False) -> None:
        self._calibrate: Any = calibrate
        self._portable = portable
        self._result: Uncertainty | None = None

    def resolved(self) -> Uncertainty:
        calibrate = self._calibrate  # read first, since another thread may be about to drop it
        if self._result is None:
            self._result = calibrate()
            self._calibrate = calibrate if self._portable else None
        return self._result

    def __getstate__(self) -> dict[str, Any]:
        result = None if self._portable else self.resolved()
        return vars(self) | {"_result": result}


@dataclass(frozen=True, eq=False)
class Forecast:
    """The distribution at some rows. Arrays are (n_rows, n_outputs)."""

    uncertainty: Uncertainty
    X: Array
    values: Array
    surface: Array  # the deviation that neighbouring rows share, and
    noise: Array  # that which is each row's own
    lost: Array

    def deviations(self) -> Array:
        return np.hypot(self.surface, self.noise)

    def bounds(self, coverage: float) -> Array:
        """The central interval, along a last axis."""
        tail, table = (1 - coverage) / 2, self.uncertainty.quantiles
        place = np.interp(np.array([1, -1]) * ndtri(tail), SCORES, np.arange(len(SCORES)))
        below = np.minimum(place.astype(int), len(SCORES) - 2)
        steps = table[below] + (place - below)[:, None] * (table[below + 1] - table[below])
        low, high = self.values + steps[:, None] * self.deviations()
        # A sign that enough rows kept is kept too, except well beyond them.
        is_signed = (self.uncertainty.signed_rows * tail > 1) & (high > 0)
        low -= is_signed * (2 - 2.5 * self.lost).clip(0, 1) * np.minimum(low, 0)
        return np.stack([low, high], axis=2)

    def covariances(self) -> Array:
        """As (n_rows, n_rows, n_outputs)."""
        covariances = self._correlations()[:, :, None] * self.surface * self.surface[:, None]
        np.einsum("iik->ik", covariances)[:] = self.deviations() ** 2
        return covariances

    def draws(self, count: int, rng: np.random.RandomState) -> Array:
        """Normal samples, along a last axis."""
        strengths, vectors = np.linalg.eigh(self._correlations())
        shared, own = rng.standard_normal((2, *self.values.shape, count))
        shared = np.tensordot(vectors * np.sqrt(strengths.clip(0)), shared, 1)
        surfaces = self.values[..., None] + self.surface[..., None] * shared
        return surfaces + self.noise[..., None] * own

    def _correlations(self) -> Array:
        assert self.uncertainty.posterior is not None
        return self.uncertainty.posterior.correlations(np.asarray(self.X, dtype=float))
