"""From a `metric` parameter to input maps."""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap

LEARNED_METRICS = ("diagonal", "full", "warped")
METRICS = ("auto", "euclidean", "standardized", *LEARNED_METRICS)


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
    mean, deviation = rows.x_moments
    return InputMap(mean, np.divide(1, deviation, out=np.zeros(len(mean)), where=deviation > 0))


def _check_length(length: int, n_features: int) -> None:
    if length != n_features:
        raise ValueError(
            f"metric is for {length} features, but X has {n_features}. Give one multiplier, or one "
            "row of the matrix, for each feature."
        )
