"""What keeps a self-tuned network sensible: a linear part to fall back on, and limits off the data.

Validation sees only the data's own range, where flat units under little penalty can win by a hair
and then run away just outside it.
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Limits, RBFNetwork, SumNetwork
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.caution import cautious_when_far, plain_share
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.request import Request, Safeguard
from sklearn_rbf._tuning.search import gains_beyond_chance, luck_on

# An output that misses by half its deviation may go a tenth beyond its range; a better one, more.
_OUTPUT_LEEWAY = 0.05
# A column may go this share beyond its range, and this much more for each time that its effect
# exceeds the misfit, so that one which barely varied is not trusted far.
_LEAST_LEEWAY, _EFFECT_LEEWAY = 0.02, 0.1
# Of the length in which slopes change, times the signal's squared logarithm: a fifth of that length
# under a few percent of noise, and several of them for exact data.
_BEND_LEEWAY = 0.02
_LEAST_MISFIT = 1e-9
# In deviations of y for one of the column.
_LITTLE_EFFECT = 0.3
# Rows whose slopes are measured, and the step in deviations over which those are seen to change.
_PROBED, _STEP = 64, 0.05


class _TunedNumber(float):
    """A number that can carry a safeguard."""


class _TunedName(str):
    """A name that can carry a safeguard."""


def safeguarded(fit: Fit, rows: Rows, request: Request, job: Job) -> Fit:
    """The fit with the safeguard that its choices call for, or that came with them."""
    safeguard = None if request.is_self_tuned else request.safeguard
    if safeguard is None and not request.is_self_tuned:
        return fit
    may_mix = request.may_mix and fit.misfit is None and fit.head is None
    if safeguard.linear_share if safeguard else may_mix:
        fit = _with_linear_part(fit, rows, job, safeguard.linear_share if safeguard else None)
    is_regression = isinstance(job.loss, SquaredLoss)
    if safeguard is None:
        misfit = fit.misfit if is_regression else np.ones(1)
        misfit = fit.held_out().misfit() if misfit is None else misfit
        safeguard = Safeguard(misfit, fit.chosen.get("linear_share", 0.0))
    if is_regression and request.alpha != 0:
        fit = cautious_when_far(fit, rows, job, safeguard.misfit.clip(_LEAST_MISFIT))
    network = within_limits(fit.network, rows, safeguard.misfit, is_regression, request.alpha == 0)
    if "members" in fit.chosen and isinstance(fit.network, SumNetwork):  # a blend stays a plain sum
        limits = {name: getattr(network, name) for name in ("input_limits", "output_limits")}
        members = tuple(replace(member, **limits) for member in fit.network.members)
        network = replace(fit.network, members=members)
    return replace(fit, network=network, chosen=fit.chosen | {"safeguard": safeguard})


def within_limits[Network: RBFNetwork](
    network: Network, rows: Rows, misfit: Array, has_range: bool, is_exact: bool
) -> Network:
    """The same network on the data and near them; further off, it levels off."""
    misfit = np.resize(misfit, rows.Y.shape[1]).clip(_LEAST_MISFIT, 1)
    network = replace(network, input_limits=_input_limits(network, rows, misfit))
    # A wild value that the other rows do not predict is no reason to go that far.
    Y, is_missed = rows.Y, (misfit > 0.5) & (not is_exact)
    if is_missed.any():
        middle = np.median(Y, axis=0)
        Y = np.where((rows.temper < 1) & is_missed, middle + rows.temper * (Y - middle), Y)
    low, high = Y.min(axis=0), Y.max(axis=0)
    margin = _OUTPUT_LEEWAY * np.where(high > low, high - low, 1.0) / misfit
    return replace(network, output_limits=Limits(low, high, margin)) if has_range else network


def _with_linear_part(fit: Fit, rows: Rows, job: Job, share: float | None) -> Fit:
    """Tuning flatters a network's held-out outputs, so it must earn its share."""
    frame, sample, held = standardized_map(rows), rows.head(budget.SCORED_ROWS), fit.held_out()
    linear = LinearPart(job.validation(sample), frame(sample.X))
    both = held.within(linear.held_out.index), linear.held_out.within(held.index)
    scales = np.array([job.loss.output_scale(own.rows, own.outputs) for own in both])
    own, plain = (scale * own.filled() for scale, own in zip(scales, both))
    judged, seen = both[0].rows, len(both[0]) / len(linear.held_out)
    if not isinstance(job.loss, SquaredLoss):  # no held-out output can know a class of one row
        is_lone = judged.Y[:, np.count_nonzero(judged.Y, axis=0) == 1].any(axis=1)
        own[is_lone] = plain[is_lone]
    if share is None:
        handicap = luck_on(both[0], len(sample)) / judged.effective_count
        share = plain_share(job.loss, judged, own, plain, handicap)
        losses = [job.loss.by_row(judged, x)[0] for x in (plain, own + share * (plain - own))]
        gains = judged.weight / judged.weight.max() * (losses[0] - losses[1])
        share = share if seen < 0.5 or gains_beyond_chance(gains) else 1.0
    if not share:
        return fit
    factors = np.outer(scales * [1 - share, share], np.ones(rows.Y.shape[1]))
    if share < 1:
        mixed = replace(both[0], outputs=own + share * (plain - own))
    else:  # the network may have been judged on few rows, and the linear part on all
        mixed = replace(linear.held_out, outputs=scales[1] * linear.held_out.filled())
    network = SumNetwork((fit.network, linear.network(frame)), factors)
    chosen, ridge = fit.chosen | {"linear_share": share}, (len(sample), linear.alpha)
    return replace(fit, network=network, chosen=chosen, held_out=lambda: mixed, ridge=ridge)


def carry_safeguard(chosen: dict[str, Any], safeguard: Safeguard) -> None:
    """Passing back a tuned width brings the safeguard along, or the kernel if it has no width."""
    widths = (name for name in ("overlap", "spread") if isinstance(chosen.get(name), float))
    name = next(widths, "kernel")
    if (value := chosen.get(name)) is not None and chosen.keys() & {"overlap", "spread"}:
        kinds = {float: _TunedNumber, str: _TunedName}
        chosen[name] = next((kinds[kind] for kind in kinds if isinstance(value, kind)), copy)(value)
        vars(chosen[name])["safeguard"] = safeguard


def _input_limits(network: RBFNetwork, rows: Rows, misfit: Array) -> Limits:
    low, high, deviation = rows.X.min(axis=0), rows.X.max(axis=0), rows.x_moments[1]
    X = rows.X[: min(_PROBED, 2**19 // (len(low) * len(misfit)) + 4)]
    step = _STEP * deviation * np.random.default_rng(0).choice([-1, 1], X.shape)
    units = deviation / rows.y_moments[1][:, None]
    here, there = network.jacobians(X + step) * units, network.jacobians(X - step) * units
    effect, bend = (np.sqrt(np.mean(slopes**2, axis=0)) for slopes in (here + there, here - there))
    signal = effect / 2 / misfit[:, None]
    bend_length = deviation * _STEP * effect / (bend + 1e-12 * effect + 1e-100)
    by_bend = _BEND_LEEWAY * np.log1p(signal) ** 2 * bend_length
    leeway = np.minimum(_EFFECT_LEEWAY * signal * (high - low), by_bend).max(axis=0)
    leeway += _LEAST_LEEWAY * (high - low)
    # Where nothing varied, nothing was learned that could run away.
    leeway[deviation == 0] = 1e300
    # Far along a column of little effect, its middle is a safer guess than its thinly sampled edge.
    retreat = 1 / (1 + np.minimum(effect.max(axis=0) / 2 / _LITTLE_EFFECT, 1e9) ** 4)
    return Limits(low - leeway, high + leeway, leeway, retreat)
