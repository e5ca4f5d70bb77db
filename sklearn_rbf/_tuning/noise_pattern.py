"""Where a network's errors are large: a regression of their sizes, with a log link."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._network import HiddenLayer, NoisePattern, RBFNetwork, column_terms, local_terms
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.metric.fixed_maps import robust_map
from sklearn_rbf._tuning.search import Trial, best_trial

# The quantiles of the predictions at which the curve may bend.
_KNOTS = (0, 0.02, 0.15, 0.4, 0.6, 0.85, 0.98, 1)
# In mean errors. Held-out values of a level model mirror their own rows, which must not be learned.
_KNOT_GAP = 0.2
# The prior's deviation for a step of the curve, the crowd, the local error, and any one column.
_PRIORS = 0.5, 0.2, 0.5, 0.1
_PENALTIES = (0.1, 1.0, 10.0)
# In mean errors: smaller ones count as this, and larger ones as no more than the second.
_SMALLEST, _LARGEST = 1e-3, 10.0
_STEPS = 12
# Beyond these, a pattern is not worth its time.
_MOST_OUTPUTS, _MOST_COLUMNS = 16, 200
_LEAST_UNITS, _MOST_UNITS = 12, 3000
# Close neighbours share their held-out errors, so a mean of few would seem to know its own row.
_ROWS_A_PROBE = 8


def unit_allowance(network: RBFNetwork) -> int:
    """The units of a layer that costs about a third as much as a prediction."""
    return int(np.clip(len(network.main_layer) // 3, _LEAST_UNITS, _MOST_UNITS))


def fit_noise_pattern(
    network: RBFNetwork,
    rows: Rows,
    site: Array,
    sizes: Array,
    values: Array,
    share: Array,
    count: float,
) -> tuple[NoisePattern | None, Array]:
    """The pattern if one is clear, and its factor for each error as if that were left out.

    The errors' `sizes` are at these sites, with these predictions, and worth `count` rows.
    """
    n_outputs, X = sizes.shape[1], rows.X[site]
    if n_outputs > _MOST_OUTPUTS or count < 4 * len(_KNOTS):
        return None, np.ones(sizes.shape)
    sizes = (sizes / (share @ sizes + 1e-300)).clip(_SMALLEST)
    weight, frame = share * count, robust_map(rows)
    probes, sums, crowd, local = _local_errors(network, X, site, sizes.clip(0, _LARGEST), weight)
    # A group errs as one, so only the predictions, which all groups share, may explain its errors.
    is_free = not rows.is_grouped
    columns = column_terms(frame(X)) if is_free and X.shape[1] <= _MOST_COLUMNS else X[:, :0]
    misses = share @ np.abs(rows.Y[site] - values)
    gaps = np.maximum(np.diff(np.quantile(values, _KNOTS, axis=0), axis=0), _KNOT_GAP * misses)
    knots = np.vstack([np.zeros(n_outputs), gaps.cumsum(axis=0)]) + values.min(axis=0)
    priors = np.repeat(_PRIORS, [len(gaps), 1, 1, columns.shape[1]])
    priors[len(gaps) :] *= is_free
    found = []
    for output in range(n_outputs):
        ramps = (values[:, [output]] - knots[:-1, output]) / (gaps[:, output] + 1e-300)
        terms = np.hstack([ramps.clip(0, 1), crowd, local[:, [output]], columns])
        regress = partial(_log_linear, terms, sizes[:, output], weight, site)
        weights, logs = regress(priors)
        # A mean that leaves a row out is lower for it, and a negative weight has learned only that.
        if weights[1 + (place := len(gaps) + 1)] < 0:
            weights, logs = regress(priors * (np.arange(len(priors)) != place))
        found.append((weights, logs))
    weights, logs = (np.column_stack(part) for part in zip(*found))
    if not weights.any():
        return None, np.ones(sizes.shape)
    curve, gains, slopes = np.split(weights, [len(knots), len(knots) + 2])
    slopes = slopes if len(slopes) else np.zeros((2 * X.shape[1], n_outputs))
    limits = np.quantile(logs, [0.01, 1], axis=0)
    pattern = NoisePattern(knots, curve.cumsum(axis=0), frame, slopes, probes, sums, gains, limits)
    return pattern, np.exp(logs.clip(*limits))


def _local_errors(
    network: RBFNetwork, X: Array, site: Array, sizes: Array, weight: Array
) -> tuple[HiddenLayer, Array, Array, Array]:
    """The probes whose means best predict each site's errors, their sums, and `local_terms`."""
    input_map, kernel = network.main_layer.input_map, Kernel("gaussian")
    _, first, place = np.unique(site, return_index=True, return_inverse=True)
    Z = input_map(X[first])
    own = np.add.reduceat(np.column_stack([weight, weight[:, None] * sizes]), first)

    def attempt(n_probes: int) -> Trial[tuple[HiddenLayer, Array, Array, Array]]:
        width = spacing(Z[:n_probes]) or extent(Z)
        probes = HiddenLayer(input_map, kernel, X[first[:n_probes]], width)
        sums = Units(kernel, Z, width).weighted_sum(Z[:n_probes], own)
        echo = replace(probes, spreads=width / np.sqrt(2)).weighted_sum(Z, np.ones((n_probes, 1)))
        crowd, local = local_terms((probes.weighted_sum(Z, sums) - echo * own)[place])
        loss = weight @ (local + sizes * np.exp(-local)).mean(axis=1) / weight.sum()
        return Trial(np.exp(loss), (probes, sums, crowd, local))

    most = min(unit_allowance(network), len(Z) // _ROWS_A_PROBE + 1)
    counts = [most // step for step in (64, 16, 4) if most >= 4 * step]
    return best_trial(map(attempt, [*counts, most])).detail


def _log_linear(
    terms: Array, sizes: Array, weight: Array, site: Array, priors: Array
) -> tuple[Array, Array]:
    """The bias and weights of the log of the mean size, and its held-out values; zeros if unclear.

    The sizes count as exponential, whose expected curvature is constant, so one matrix serves.
    """
    middle = weight @ terms / weight.sum()
    F = np.column_stack([np.ones(len(terms)), (terms - middle) * priors])
    products = (F.T * weight) @ F

    def attempt(penalty: float) -> Trial[tuple[Array, Array]]:
        damping = np.r_[0, np.full(len(priors), penalty)]
        inverse, weights = np.linalg.inv(products + np.diag(damping)), np.zeros(F.shape[1])
        for _ in range(_STEPS):
            pull = weight * (np.minimum(sizes * np.exp(-F @ weights), _LARGEST) - 1)
            step = inverse @ (F.T @ pull - damping * weights)
            weights += step / max(np.abs(F @ step).max(), 1)
        reach, own_pull = np.vecdot(F @ inverse, F), np.bincount(site, pull)[site]
        rest = np.maximum(1 - reach * np.bincount(site, weight)[site], 0.1)
        logs, slopes = F @ weights - reach * own_pull / rest, weights[1:] * priors
        return Trial(loss(logs), (np.r_[weights[0] - middle @ slopes, slopes], logs))

    def loss(logs: Array) -> float:
        return float(np.exp(weight @ (logs + sizes * np.exp(-logs.clip(-30))) / weight.sum()))

    level = Trial(loss(0 * sizes), (np.zeros(F.shape[1]), 0 * sizes))
    best = best_trial(map(attempt, _PENALTIES[::-1]))
    return (best if best.beats(level, budget.UNCLEAR / weight.sum()) else level).detail
