"""From a `metric` parameter to input maps."""

from dataclasses import replace

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import InputMap, Warp
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.request import Metric

LEARNED_METRICS = ("diagonal", "full", "warped")
METRICS = ("auto", "euclidean", "standardized", *LEARNED_METRICS)
# A deviation of this many interquartile ranges comes from outliers.
_WILD = 3.0


def fixed_map(rows: Rows, metric: Metric) -> InputMap | None:
    """The map that `metric` names, or None if it has to be learned or chosen."""
    mean = rows.x_moments[0]
    if isinstance(metric, str | None):
        if metric == "euclidean":
            return InputMap(mean, np.ones(len(mean)))
        return standardized_map(rows) if metric == "standardized" else None
    given = metric if isinstance(metric, InputMap) else InputMap(mean, metric)
    if given.linear.ndim > 2:
        raise ValueError("An array metric must be a finite vector or matrix.")
    if len(given.linear) != len(mean):
        raise ValueError(
            f"metric is for {len(given.linear)} features, but X has {len(mean)}. Give one "
            "multiplier, or one row of the matrix, for each feature; a category counts as the "
            "numbers that it is encoded as."
        )
    return given


def centred(input_map: InputMap, rows: Rows) -> InputMap:
    """A map that was learned on a sample, as it would be if passed back through `metric`."""
    return replace(input_map, offset=rows.x_moments[0]) if input_map.warp is None else input_map


def among_others(input_map: InputMap, columns: Array, middle: Array) -> InputMap:
    """The map of these columns, for rows that have others beside them, which it ignores."""

    def placed(own: Array, others: Array) -> Array:
        whole = np.broadcast_to(others, (len(middle), *own.shape[1:])).astype(float)
        whole[columns] = own
        return whole

    if warp := input_map.warp:
        warp = Warp(placed(warp.nodes, warp.nodes[0]), placed(warp.slopes, np.ones(1)))
    return InputMap(placed(input_map.offset, middle), placed(input_map.linear, np.zeros(1)), warp)


def standardized_map(rows: Rows) -> InputMap:
    """Unit variance for each feature; constant features are ignored."""
    return _dividing_by(rows, rows.x_moments[1])


def robust_map(rows: Rows) -> InputMap:
    """Like `standardized_map`, but a few wild values do not squash the rest of their feature."""
    mean, deviation = rows.x_moments
    ordered = np.sort(rows.X[: budget.TRIAL_ROWS], axis=0)
    rank = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
    low, high = (np.argmax(rank >= k * (rank[-1] + 1) // 4, axis=0) for k in (1, 3))
    features = np.arange(len(mean))
    bulk = _WILD * (ordered[high, features] - ordered[low, features])
    size = np.where(bulk > 0, np.minimum(bulk, deviation), deviation)
    # A rare flag's small deviation would put its rows out of reach of all others.
    is_flag = (rank[-1] <= 1) & (deviation > 0)
    return _dividing_by(rows, size, np.where(is_flag, np.ptp(rows.X, axis=0) / 2, 0))


def _dividing_by(rows: Rows, size: Array, least: Array | float = 0.0) -> InputMap:
    """Tied features are one feature together, so that all levels stay equally far apart."""
    mean, deviation = rows.x_moments
    if rows.ties is not None:
        together = np.sqrt(np.bincount(rows.ties, deviation**2))[rows.ties]
        size = np.where(np.bincount(rows.ties)[rows.ties] > 1, together * (deviation > 0), size)
    size = np.maximum(size, least)
    return InputMap(mean, np.divide(1, size, out=np.zeros(len(mean)), where=size > 0))
