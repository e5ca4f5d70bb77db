"""Choosing the kernel, map and noise by the restricted likelihood of values and slopes together.

Sites that have slopes are usually too few for leave-one-out to steer many parameters.
"""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._methods.exact.slopes.observations import Observations, SlopedRows
from sklearn_rbf._network import InputMap, Tail
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.metric.fixed_maps import fixed_map
from sklearn_rbf._tuning.request import Request, Setting

_KERNELS = ("matern52", "gaussian", "inverse_multiquadric", "matern32")
# The parts of a point, and the spreads of their normal priors. All but the mixing are logarithms;
# the ratio is of a slope's noise to a value's, for all features and for each.
_PRIOR = {"size": 4.0, "alpha": 10.0, "ratio": 10.0, "ratios": 1.5, "scales": 1.2, "mixing": 0.3}
# Equations in a block and in all blocks, for which a pass takes a few hundredths of a second.
_BLOCK, _ALL_BLOCKS, _LEAST_SITES = 500, 1500, 10
_FIRST_ALPHA, _NATS = 1e-3, attrgetter("nats")
_DESCENT = {"maxfun": 60, "maxcor": 30, "ftol": 1e-4, "maxls": 6}
# Just enough noise for Cholesky to pass, and the weights beyond which it shows in the fit.
_JITTER, _SAFE_WEIGHT = 1e-13, 2e5


class Scored(NamedTuple):
    kernel: Kernel
    point: Array
    nats: float  # the negative log posterior; infinite if a block cannot be solved
    gradient: Array


def tune_on_slopes(
    rows: SlopedRows, request: Request, job: Job, factors: Array | None
) -> tuple[Setting, Array]:
    """The setting, and the `factors` on the weight of each feature's slopes if those are open."""
    likelihood, trials = SlopeLikelihood(rows, request, factors), list[Scored]()
    kernels = list(map(Kernel, _KERNELS)) if request.chooses_kernel else [request.kernel]
    for kernel in job.steps(kernels, "Tuning"):
        # The best of a few sizes leaves descent no room to take detail for noise.
        point, sizes = (trials[0].point, (0, 1)) if trials else (likelihood.first, range(-1, 6))
        trials.append(likelihood.tuned(kernel, point, sizes))
    best, freedom = min(trials, key=_NATS), len(rows.lengths) ** 2 - len(rows.lengths)
    is_asked_for = isinstance(request.metric, str) and request.metric == "full"
    if is_asked_for or (request.metric is None and 0 < 4 * freedom < likelihood.count):
        likelihood.free["mixing"] = True
        mixed = likelihood.tuned(best.kernel, best.point, [0])
        best = mixed if is_asked_for or mixed.nats < best.nats - freedom else best
    return likelihood.setting(best.kernel, best.point)


class SlopeLikelihood:
    """On blocks of nearby sites, with y, the weights and the points all of about unit size."""

    def __init__(self, rows: SlopedRows, request: Request, factors: Array | None) -> None:
        self._request, self._lengths, self._factors = request, rows.lengths, factors
        given = fixed_map(rows, request.metric)
        matters = (rows.x_moments[1] > 0) | rows.slope_weight.any(axis=(0, 1))
        self._frame = given or InputMap(rows.x_moments[0], matters / rows.lengths)
        Z = self._frame(rows.X)
        self._unit = (given and request.length) or extent(Z)
        self._mean_weight, (mean, scale) = rows.weight.mean(), rows.y_moments
        Y, scatter = (rows.Y - mean * (request.degree != -1)) / scale, rows.scatter / scale**2
        rows = replace(rows, Y=Y, scatter=scatter, slopes=rows.slopes / scale[:, None])
        each = 1 + rows.slope_weight.any(axis=1).sum(axis=1).mean()
        size, in_all = (max(int(count / each), _LEAST_SITES) for count in (_BLOCK, _ALL_BLOCKS))
        blocks = local_blocks(Z, size, in_all)
        self._blocks = [
            own for b in blocks for own in Observations.of(rows.take(b), self._frame, self._lengths)
        ]
        self.count = sum(len(own.site) for own in self._blocks)
        # Each further reading of a site is one more observation, of the noise alone.
        used = rows.take(np.concatenate(blocks))
        used = used.take((used.readings > 1) & used.scatter.any() & (request.alpha != 0))
        self._further = (used.readings - 1).sum() * len(scale)
        self._scatter = used.scatter.sum() / self._mean_weight

        is_exact = (rows.readings > 1).any() and not rows.scatter.any()  # all readings agree
        self.free = dict.fromkeys(_PRIOR, request.alpha is None and factors is None) | {
            "size": not (given and (request.length or request.spans_data)),
            "alpha": request.alpha is None and not is_exact,
            "scales": not given,
            "mixing": False,
        }
        self._sizes = [1, 1, 1, len(rows.lengths), Z.shape[1], Z.shape[1] ** 2]
        self._spreads = np.repeat(list(_PRIOR.values()), self._sizes)
        self.first = np.zeros(len(self._spreads))
        self.first[1] = np.log(_JITTER if is_exact else _FIRST_ALPHA)

    def tuned(self, kernel: Kernel, point: Array, sizes: Iterable[int]) -> Scored:
        """Descent in what is free, from the best of these changes of size."""
        free = np.repeat(list(self.free.values()), self._sizes)
        starts = [np.r_[point[0] + size * free[0], point[1:]] for size in sizes]
        best = min((self.score(kernel, own, gradient=False) for own in starts), key=_NATS)

        def objective(values: Array) -> tuple[float, Array]:
            nonlocal best
            np.place(point := best.point.copy(), free, values)
            best = min(best, trial := self.score(kernel, point), key=_NATS)
            if trial.nats == np.inf:  # a wall that the line search backs away from
                return min(best.nats, 1e9) + self.count, 0 * values
            return trial.nats, trial.gradient[free]

        if free.any():
            minimize(objective, best.point[free], method="L-BFGS-B", jac=True, options=_DESCENT)
        return best

    def setting(self, kernel: Kernel, point: Array) -> tuple[Setting, Array]:
        request, (linear, mixing, alpha, factors) = self._request, self._unpacked(point)
        input_map, spread = self._frame, self._unit / float(np.exp(point[0]))
        if self.free["scales"]:
            spread = request.length or (1.0 if request.spans_data else spread)
            linear = self._frame.linear[:, None] * linear * spread
            is_mixed = np.count_nonzero(mixing) > len(mixing)
            input_map = replace(input_map, linear=linear if is_mixed else linear.diagonal().copy())
        alpha = alpha * self._mean_weight if request.alpha is None else request.alpha
        spread = 1.0 if request.spans_data and request.alpha else spread
        return Setting(input_map, kernel, spread, alpha, request.degree_for(kernel)), factors

    def _unpacked(self, point: Array) -> tuple[Array, Array, float, Array]:
        """The map, its mixing, the penalty for weights of about one, and `gradient_weight`."""
        parts = np.split(np.clip(point, -40, 40), np.cumsum(self._sizes[:-1]))
        size, alpha, ratio, ratios, scales, mixing = parts
        mixing = np.eye(len(scales)) + mixing.reshape(len(scales), -1)
        given, learned = self._request.alpha, self._lengths**2 * np.exp(-ratio - ratios)
        return (
            np.exp(size + scales)[:, None] / self._unit * mixing,
            mixing,
            float(np.exp(alpha[0])) if given is None else given / self._mean_weight,
            learned if self._factors is None else self._factors,
        )

    def score(self, kernel: Kernel, point: Array, gradient: bool = True) -> Scored:
        linear, mixing, alpha, factors = self._unpacked(point)
        degree = max(self._request.degree_for(kernel), kernel.formula.min_degree)
        freedom, volume, scatter = self._further, 0.0, 0.0
        if self._further:
            volume, scatter = self._further * np.log(alpha), self._scatter / alpha
        energy, solved, pull = scatter + 1e-12, [], point / self._spreads**2
        for block in self._blocks:
            own = block.mapped(linear)
            terms = block.terms(Tail.spanning(block.reach, degree))
            noise = alpha * self._mean_weight / (own.weight * np.r_[factors, 1][own.feature])
            system = InterpolationSystem(own.matrix(kernel), terms, noise + _JITTER)
            if not system.ok:
                return Scored(kernel, point, np.inf, pull)
            weights = system.solve(own.targets)[0]
            energy += abs(np.vdot(weights, own.targets))
            freedom += system.freedom * len(own.outputs)
            volume += system.log_determinant() * len(own.outputs)
            solved.append((own, noise, system, weights))
        # Outputs share one variance, or a noise-free one would decide for all.
        nats = (freedom * np.log(energy / max(freedom, 1)) + volume + pull @ point) / 2
        excess = sum((weights**2).sum() for *_, weights in solved) / self.count / _SAFE_WEIGHT**2
        excess *= self._request.alpha == 0
        nats += self.count * np.log1p(excess)
        if not gradient or not np.isfinite(nats):
            return Scored(kernel, point, nats if np.isfinite(nats) else np.inf, pull)

        to_map, to_noise = np.zeros(linear.shape), np.zeros(len(factors) + 1)
        for own, noise, system, weights in solved:
            B = system.into_inverse()[0]
            pulled = freedom / energy * weights / 4
            if excess:
                pulled += B @ weights / (1 + excess) / _SAFE_WEIGHT**2
            G = B * (len(own.outputs) / 2)  # the derivative with respect to the system's matrix
            G -= np.hstack([pulled, weights]) @ np.hstack([weights, pulled]).T
            to_map += own.pull_back(kernel, G)
            np.add.at(to_noise, own.feature, G.diagonal() * noise)
        to_mixing = np.linalg.solve(mixing.T, to_map)
        to_scales, to_ratios = np.vecdot(to_mixing, mixing), to_noise[:-1]
        to_alpha = to_noise.sum() + (self._further - freedom * scatter / energy) / 2
        parts = to_scales.sum(), to_alpha, to_ratios.sum(), to_ratios, to_scales, to_mixing
        return Scored(kernel, point, nats, pull + np.concatenate(parts, axis=None))
