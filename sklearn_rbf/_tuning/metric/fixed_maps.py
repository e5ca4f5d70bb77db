"""From a `metric` parameter to input maps."""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.input_map import InputMap

LEARNED_METRICS = ("diagonal", "full", "warped")
METRICS = ("auto", "euclidean", "standardized", *LEARNED_METRICS)
# A deviation of this many interquartile ranges comes from outliers.
_WILD = 3.0
_QUARTILE_SAMPLE = 2000


def fixed_map(rows: Rows, metric: Any) -> InputMap | None:
    """The map that `metric` names, or None if it has to be learned or chosen."""
    mean = rows.x_moments[0]
    if isinstance(metric, InputMap):
        _check_length(len(metric.offset), len(mean))
        return metric
    if not isinstance(metric, str):
        linear = np.array(metric, dtype=float, order="C")
        if linear.ndim not in (1, 2) or not linear.size or not np.isfinite(linear).all():
            raise ValueError("An array metric must be a finite vector or matrix.")
        _check_length(len(linear), len(mean))
        return InputMap(mean, linear)
    if metric == "euclidean":
        return InputMap(mean, np.ones(len(mean)))
    return standardized_map(rows) if metric == "standardized" else None


def standardized_map(rows: Rows) -> InputMap:
    """Unit variance for each feature; constant features are ignored."""
    return _dividing_by(*rows.x_moments)


def robust_map(rows: Rows) -> InputMap:
    """Like `standardized_map`, but a few wild values do not squash the rest of their feature."""
    mean, deviation = rows.x_moments
    ordered = np.sort(rows.X[:_QUARTILE_SAMPLE], axis=0)
    rank = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
    low, high = (np.argmax(rank >= k * (rank[-1] + 1) // 4, axis=0) for k in (1, 3))
    features = np.arange(len(mean))
    bulk = _WILD * (ordered[high, features] - ordered[low, features])
    return _dividing_by(mean, np.where(bulk > 0, np.minimum(bulk, deviation), deviation))


def _dividing_by(mean: Array, size: Array) -> InputMap:
    return InputMap(mean, np.divide(1, size, out=np.zeros(len(mean)), where=size > 0))


def _check_length(length: int, n_features: int) -> None:
    if length != n_features:
        raise ValueError(
            f"metric is for {length} features, but X has {n_features}. Give one multiplier, or one "
            "row of the matrix, for each feature."
        )
