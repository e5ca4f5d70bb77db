"""A regressor's uncertainty, calibrated on its held-out residuals."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows, merge_rows
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._hidden.nearest import distances_between
from sklearn_rbf._network.gated import GatedNetwork
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.outskirts import Outskirts, soft_distances
from sklearn_rbf._network.posterior import Posterior
from sklearn_rbf._network.uncertainty import SCORES, DeferredUncertainty, NoisePattern, Uncertainty
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Kriging
from sklearn_rbf._tuning.noise_pattern import fit_noise_pattern, unit_allowance
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.validation import HeldOut

# Real residuals have heavy tails, so a deviation is matched where bands are usually drawn.
_BAND = 0.95
# Residuals show their own shape from about this many; fewer lean on Student's t.
_SHAPED_ROWS = 40
# Beyond the residuals that were seen, tails are as heavy as those of t with this freedom.
_TAIL_FREEDOM = 4
# The readings of a site that are imagined from their scatter.
_MOST_READINGS = 64
# Of y's deviation: no fit is surer than rounding.
_LEAST_ERROR = 1e-14
# The share of rows that count as being within the data.
_WITHIN = 0.98
# The most of a row's freedom that tuning is taken to have used.
_MOST_SPENT = 0.6
# How many others an interpolant's held-out error is shared with.
_SHARED_ERRORS = 2.5
# Up to this many, such errors may be too few to show their own size. Below the second number,
# Student's t would have no variance.
_FEW_ROWS, _LEAST_INDEPENDENT = 400, 4.0


class _Errors(NamedTuple):
    """One for each reading that was held out."""

    site: Array
    residuals: Array  # (n, n_outputs), as is the next
    values: Array
    weight: Array


def with_uncertainty(fit: Fit, rows: Rows, request: Request) -> Fit:
    """The fit, whose network calibrates itself when it is first asked for an interval."""
    network, is_tuned = fit.network, "safeguard" in fit.chosen
    if hasattr(fit.state, "kriging"):
        calibrate = partial(_kriged, network, rows, fit.state, is_tuned, request.alpha is None)
        uncertainty = DeferredUncertainty(calibrate, portable=fit.state.solver.keeps_rows)
    else:
        # Tuning has mostly worked these out already, and must not be kept alive for them.
        is_at_hand = fit.held_out.cache_info().currsize  # type: ignore[attr-defined]
        held_out = partial(copy, fit.held_out()) if is_at_hand else fit.held_out
        is_tuned, optimism = is_tuned and not fit.is_fair, fit.optimism
        uncertainty = DeferredUncertainty(
            lambda: calibrated(network, rows, held_out(), is_tuned, optimism=optimism)
        )
    return replace(fit, network=replace(network, uncertainty=uncertainty))


def _kriged(
    network: RBFNetwork, rows: Rows, state: Any, is_tuned: bool, learns_noise: bool
) -> Uncertainty:
    """With every number given, the deviations are those of the textbook's Gaussian process."""
    held, kriging = state.kriging()
    is_even = not (is_tuned or learns_noise)
    return calibrated(network, rows, held, is_tuned, kriging, is_even=is_even)


def calibrated(
    network: RBFNetwork,
    rows: Rows,
    held: HeldOut,
    is_tuned: bool,
    kriging: Kriging | None = None,
    *,
    is_even: bool = False,
    optimism: float = 0.0,
) -> Uncertainty:
    """From held-out outputs. Unless the noise `is_even`, its pattern is looked for."""
    errors, sites = _errors_of(held, rows), rows.take(np.unique(held.index))
    (level, deviation), count = rows.y_moments, sites.effective_count
    if count < 2:  # nothing shows an error's size, so it may be that of y itself
        errors = errors._replace(residuals=errors.residuals + np.hypot(level, deviation))
    scale, noise, expected = 0 * deviation, deviation, deviation
    if kriging:  # which has allowed for the weights, so that each site counts alike
        scale, noise, expected = _kriging_scales(kriging, rows, errors.site)
        errors = errors._replace(weight=errors.weight / rows.weight[errors.site])
        if not kriging.noise:  # a row that comes again is still missed by the solve's rounding
            noise = np.hypot(noise, 2 * np.abs(_met(network, rows).errors).max(axis=0))
    ratios, share = errors.residuals / expected, errors.weight / errors.weight.sum()
    # Groups have an allowance of their own, and count as so few rows that priors decide the map.
    freedom = 0.0
    if not rows.is_grouped:
        freedom = max(_freedom_spent(network, rows, held) if is_tuned else 0.0, optimism)

    def pattern_of(ratios: Array) -> tuple[NoisePattern | None, Array]:
        if is_even:
            return None, np.ones(ratios.shape)
        sizes = np.abs(ratios)
        return fit_noise_pattern(network, rows, errors.site, sizes, errors.values, share, count)

    with serial_blas():
        pattern, factors = pattern_of(ratios)
        # Tuning fits the rows with the largest errors most, so it flatters those most.
        spent = freedom / rows.effective_count * factors**2 / (share @ factors**2)
        spent = np.minimum(spent, _MOST_SPENT)
        ratios = ratios * np.sqrt((1 + spent) / (1 - spent))
        if pattern and freedom:
            pattern, factors = pattern_of(ratios)
        n_landmarks = len(rows) if kriging else unit_allowance(network)
        outskirts = _outskirts(network, rows, n_landmarks) if is_tuned or not kriging else None
        if kriging and freedom and len(rows) <= _FEW_ROWS:
            count = min(count, _independent_errors(kriging.posterior) * count / len(sites))
    quantiles, size = _quantiles(ratios / factors, share, count)
    size = np.maximum(size, _LEAST_ERROR) * rows.group_allowance
    signed_rows = np.where(rows.Y.min(axis=0) >= 0, float(rows.effective_count), 0.0)
    parts = kriging.posterior if kriging else None, pattern, outskirts
    return Uncertainty(noise * size, quantiles, level, deviation, signed_rows, scale * size, *parts)


def _errors_of(held: HeldOut, rows: Rows) -> _Errors:
    """Only the scatter of a site's readings is known, so they are taken to be normal."""
    sites, first, place = np.unique(held.index, return_index=True, return_inverse=True)
    # Copies that a fit counted as readings show no error.
    is_whole = np.arange(len(place)) == first[place]
    place = np.where(is_whole | (rows.readings[held.index] > 1), place, -1)
    missed = Rows.of(held.rows.X, held.errors, held.rows.weight)
    own = merge_rows(replace(missed, scatter=held.rows.scatter), place)
    counts = rows.readings[sites].round().clip(2, _MOST_READINGS).astype(int)
    counts[~own.scatter.any(axis=1)] = 1
    place = np.repeat(np.arange(len(sites)), counts)
    rank = np.arange(len(place)) - (counts.cumsum() - counts)[place]
    scores = ndtri((rank + 0.5) / counts[place])
    scores /= np.sqrt(np.bincount(place, scores**2) / counts + 1e-300)[place]
    deviations = np.sqrt(own.scatter / own.weight[:, None])
    residuals = own.Y[place] + scores[:, None] * deviations[place]
    values, weight = rows.Y[sites] - own.Y, rows.weight[sites] / counts
    return _Errors(sites[place], residuals, values[place], weight[place])


def _kriging_scales(kriging: Kriging, rows: Rows, site: Array) -> tuple[Array, Array, Array]:
    """The posterior's factor, the noise, and the deviation that they give each held-out reading."""
    deviation = rows.y_moments[1]
    hidden = np.sqrt(rows.scatter.sum(axis=0) / rows.weight.sum())  # by merging repeated rows
    known = (kriging.variances > 0) & np.isfinite(kriging.residuals).all(axis=1)
    if not known.any():  # the tail uses up the rows, so y's own is all that is known
        return deviation, np.hypot(deviation * np.sqrt(kriging.noise), hidden), deviation
    deviations = np.sqrt(np.where(known, kriging.variances, np.inf))[:, None]
    scale = np.abs(kriging.residuals[known] / deviations[known] / deviation).mean(axis=0)
    scale = deviation * (scale * np.sqrt(np.pi / 2) + _LEAST_ERROR)
    # A reading is mostly held out alone, and then the others at its site predict it.
    noise = kriging.posterior.noise.mean() if kriging.noise else 0.0
    is_alone = rows.readings[site, None] > 1
    deviations = np.where(is_alone, np.sqrt(2 * min(noise, kriging.noise)), deviations[site])
    expected = np.hypot(scale * deviations, hidden) + _LEAST_ERROR * deviation
    return scale, np.hypot(scale * np.sqrt(kriging.noise), hidden), expected


def _independent_errors(posterior: Posterior) -> float:
    """What the sites' held-out errors are worth. Under a flat kernel they are nearly all one."""
    inverse = posterior.factored(slice(None))[0].into_inverse()[0]
    roots = np.sqrt(np.abs(inverse.diagonal())) + 1e-150
    squares = ((inverse / roots / roots[:, None]).clip(-1, 1) ** 2).sum()
    return max(len(inverse) ** 2 / max(squares, len(inverse)), _LEAST_INDEPENDENT)


def _quantiles(errors: Array, share: Array, count: float) -> tuple[Array, Array]:
    """The table of a new error's quantiles in deviations, and each output's deviation."""
    tails = ndtr(-np.abs(SCORES))
    freedom = max(count - 1, 1)
    student = -np.sign(SCORES) * stdtrit(freedom, tails)
    # A new error is one more draw, so the largest of these is exceeded once in `count + 1`.
    least = 1 / (count + 1)
    heavy = min(freedom, _TAIL_FREEDOM)
    beyond = stdtrit(heavy, np.minimum(tails, least)) / min(stdtrit(heavy, least), -0.5)
    own = count**2 / (count**2 + _SHAPED_ROWS**2)

    def quantile(values: Array, levels: Array) -> Array:
        order = values.argsort()
        places = (share[order].cumsum() - share[order] / 2) * count + 0.5
        return np.interp(levels, places * least, values[order])

    table, sizes = np.empty((len(SCORES), errors.shape[1])), np.empty(errors.shape[1])
    for output, column in enumerate(errors.T):
        rms = np.sqrt(share @ column**2) or 1e-100
        seen = quantile(column, ndtr(SCORES))
        seen += np.sign(SCORES) * np.maximum(beyond - 1, 0) * np.maximum(np.abs(seen), rms)
        table[:, output] = own * seen + (1 - own) * rms * student
        band = own * quantile(np.abs(column), np.array(_BAND))
        band += (1 - own) * rms * stdtrit(freedom, (1 + _BAND) / 2)
        sizes[output] = band / ndtri((1 + _BAND) / 2)
    return table / sizes, sizes


def _freedom_spent(network: RBFNetwork, rows: Rows, held: HeldOut) -> float:
    """About how many rows' worth tuning took: one for the penalty and for each number of the map.

    Where the network all but meets its rows, their held-out errors are made of each other's, and
    a choice that mends one mends several.
    """
    input_map = network.main_layer.input_map
    n_numbers = len(np.unique(input_map.linear)) / input_map.linear.ndim
    n_numbers += len(input_map.linear) if input_map.warp else 0
    seen, unseen = _met(network, rows).misfit().mean(), held.misfit().mean()
    leverage = max(1 - seen / (unseen + _LEAST_ERROR), 0)
    return (1 + n_numbers) * (1 + _SHARED_ERRORS * leverage**2)


def _met(network: RBFNetwork, rows: Rows) -> HeldOut:
    """The outputs at some of the rows that were trained on."""
    return HeldOut.seen(rows.head(budget.TRIAL_ROWS // 4), network)


def _outskirts(network: RBFNetwork, rows: Rows, size: int) -> Outskirts | None:
    """The edge is as far from some of the rows as the others lie, whole groups kept together."""
    if isinstance(network, GatedNetwork) and not rows.is_grouped:
        return network.outskirts
    number = rows.group if rows.is_grouped else np.arange(len(rows))
    rows = rows.head(budget.SCORED_ROWS)
    is_odd = np.unique(number[: len(rows)], return_inverse=True)[1] % 2 == 1
    if not is_odd.any():
        return None
    input_map, halves = network.main_layer.input_map, (rows.X[is_odd], rows.X[~is_odd])
    Z, others = input_map(halves[0][:size]), input_map(halves[1][: budget.TRIAL_ROWS // 4])
    gaps = distances_between(others, Z, 2).min(axis=1)
    width = float(np.quantile(gaps, _WITHIN)) or extent(Z)
    landmarks = HiddenLayer(input_map, Kernel("gaussian"), halves[0][:size], width)
    totals = Outskirts(landmarks, 0).totals(halves[1][: budget.TRIAL_ROWS])
    edge = np.quantile(soft_distances(totals), _WITHIN)
    return Outskirts(replace(landmarks, centers=rows.X[:size].copy()), float(edge))
