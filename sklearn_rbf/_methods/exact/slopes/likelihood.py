"""Choosing the kernel, map and noise by the restricted likelihood of values and slopes together.

Sites that have slopes are usually too few for leave-one-out to steer many parameters.
"""

from dataclasses import replace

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
# The spread of each group's normal prior. All but the mixing are logarithms; the ratio is of a
# slope's noise to a value's, for all features and for each.
_PRIOR = {"size": 4.0, "scales": 1.2, "mixing": 0.3, "alpha": 10.0, "ratio": 10.0, "ratios": 1.5}
# Equations in a block and in all blocks, for which a pass takes a few hundredths of a second.
_BLOCK, _ALL_BLOCKS, _LEAST_SITES = 500, 1500, 10
_MAX_PASSES, _FIRST_ALPHA = 60, 1e-3
# Just enough noise for Cholesky to pass, and the weights beyond which it shows in the fit.
_JITTER, _SAFE_WEIGHT = 1e-13, 2e5

Groups = dict[str, Array]


def tune_on_slopes(
    rows: SlopedRows, request: Request, job: Job, factors: Array | None
) -> tuple[Setting, Array]:
    """The setting, and the `factors` on the weight of each feature's slopes if those are open."""
    likelihood = SlopeLikelihood(rows, request, factors)
    kernels = list(map(Kernel, _KERNELS)) if request.chooses_kernel else [request.kernel]
    trials: list[tuple[float, Groups, Kernel]] = []
    free = likelihood.free
    for kernel in job.steps(kernels, "Tuning"):
        start = likelihood.start(kernel, trials[0][1] if trials else None)
        trials.append((*likelihood.descend(kernel, start, free), kernel))
    value, groups, kernel = min(trials, key=lambda trial: trial[0])
    freedom = groups["mixing"].size - groups["scales"].size
    is_asked_for = "scales" in free and request.metric == "full"
    if is_asked_for or (request.metric is None and 0 < 4 * freedom < likelihood.count):
        mixed_value, mixed = likelihood.descend(kernel, groups, [*free, "mixing"])
        groups = mixed if is_asked_for or mixed_value < value - freedom else groups
    return likelihood.setting(kernel, groups)


class SlopeLikelihood:
    """On blocks of nearby sites, with y, the weights and the points all of about unit size."""

    def __init__(self, rows: SlopedRows, request: Request, factors: Array | None) -> None:
        self._request, self._lengths, self._factors = request, rows.lengths, factors
        self._given_map = fixed_map(rows, request.metric)
        matters = (rows.x_moments[1] > 0) | rows.slope_weight.any(axis=(0, 1))
        self._frame = self._given_map or InputMap(rows.x_moments[0], matters / rows.lengths)
        self._unit = (self._given_map and request.length) or extent(self._frame(rows.X))
        self._mean_weight, (mean, scale) = rows.weight.mean(), rows.y_moments
        rows = replace(
            rows,
            Y=(rows.Y - mean * (request.degree != -1)) / scale,
            scatter=rows.scatter / scale**2 / self._mean_weight,
            slopes=rows.slopes / scale[:, None],
        )
        each = 1 + rows.slope_weight.any(axis=1).sum(axis=1).mean()
        size, in_all = (max(int(count / each), _LEAST_SITES) for count in (_BLOCK, _ALL_BLOCKS))
        blocks = local_blocks(Z := self._frame(rows.X), size, in_all)
        self._shrink = np.eye(Z.shape[1]) / self._unit
        self._blocks = [
            own for b in blocks for own in Observations.of(rows.take(b), self._frame, self._lengths)
        ]
        self.count = sum(len(own.site) for own in self._blocks)
        # Each further reading of a site is one more observation, of the noise alone.
        used = rows.take(np.concatenate(blocks))
        used = used.take((used.readings > 1) & used.scatter.any() & (request.alpha != 0))
        self._further, self._scatter = (used.readings - 1).sum() * len(scale), used.scatter.sum()

        self.free = [] if self._given_map else ["scales"]
        if not (self._given_map and (request.length or request.spans_data)):
            self.free.append("size")
        is_exact = (rows.readings > 1).any() and not rows.scatter.any()  # all readings agree
        self._first_alpha = np.log([_JITTER if is_exact else _FIRST_ALPHA])
        if request.alpha is None:
            self.free += ["alpha"] * (not is_exact) + ["ratio", "ratios"] * (factors is None)

    def start(self, kernel: Kernel, earlier: Groups | None) -> Groups:
        """The best of a few sizes, which leaves descent no room to take detail for noise."""
        k, d = len(self._shrink), len(self._lengths)
        shapes = {"size": 1, "scales": k, "mixing": (k, k), "alpha": 1, "ratio": 1, "ratios": d}
        first = {name: np.zeros(shapes[name]) for name in _PRIOR} | {"alpha": self._first_alpha}
        groups = earlier or first
        if "size" not in self.free:
            return groups
        steps = (0, 1) if earlier else range(-1, 6)
        starts = [groups | {"size": groups["size"] + step} for step in steps]
        return min(starts, key=lambda start: self.score(kernel, start, gradient=False)[0])

    def descend(self, kernel: Kernel, start: Groups, names: list[str]) -> tuple[float, Groups]:
        if not names:
            return 0.0, start
        ends = np.cumsum([start[name].size for name in names])
        best = (np.inf, start)

        def objective(point: Array) -> tuple[float, Array]:
            nonlocal best
            parts = zip(names, np.split(point, ends))
            groups = start | {name: own.reshape(start[name].shape) for name, own in parts}
            value, gradients = self.score(kernel, groups)
            if not gradients:  # a wall that the line search backs away from
                return min(best[0], 1e9) + self.count, 0 * point
            value += sum(((groups[name] / _PRIOR[name]) ** 2).sum() for name in names) / 2
            best = min(best, (value, groups), key=lambda pair: pair[0])
            slopes = [gradients[name] + groups[name] / _PRIOR[name] ** 2 for name in names]
            return value, np.concatenate(slopes, axis=None)

        first = np.concatenate([start[name] for name in names], axis=None)
        options = {"maxfun": _MAX_PASSES, "maxcor": 30, "ftol": 1e-4, "maxls": 6}
        minimize(objective, first, method="L-BFGS-B", jac=True, options=options)
        return best

    def setting(self, kernel: Kernel, groups: Groups) -> tuple[Setting, Array]:
        request, (alpha, factors) = self._request, self._noise(groups)
        input_map, spread = self._frame, self._unit / float(np.exp(groups["size"][0]))
        if not self._given_map:
            spread = request.length or (1.0 if request.spans_data else spread)
            linear = self._frame.linear[:, None] * self._linear(groups) * spread
            linear = linear if groups["mixing"].any() else linear.diagonal().copy()
            input_map = replace(input_map, linear=linear)
        alpha = alpha * self._mean_weight if request.alpha is None else request.alpha
        spread = 1.0 if request.spans_data and request.alpha else spread
        return Setting(input_map, kernel, spread, alpha, request.degree_for(kernel)), factors

    def _linear(self, groups: Groups) -> Array:
        multipliers = np.exp((groups["size"] + groups["scales"]).clip(-30, 30))
        return multipliers[:, None] * self._shrink @ (np.eye(len(multipliers)) + groups["mixing"])

    def _noise(self, groups: Groups) -> tuple[float, Array]:
        """The penalty against weights of about one, and each feature's `gradient_weight`."""
        request, factors = self._request, self._factors
        if factors is None:
            factors = self._lengths**2 * np.exp(-(groups["ratio"] + groups["ratios"]).clip(-40, 40))
        if request.alpha is None:
            return float(np.exp(groups["alpha"][0].clip(-40, 40))), factors
        return request.alpha / self._mean_weight, factors

    def score(self, kernel: Kernel, groups: Groups, gradient: bool = True) -> tuple[float, Groups]:
        """The negative log-likelihood and its gradients; infinite if a block cannot be solved."""
        linear, (alpha, factors) = self._linear(groups), self._noise(groups)
        degree = max(self._request.degree_for(kernel), kernel.formula.min_degree)
        freedom, volume, scatter = self._further, 0.0, 0.0
        if self._further:
            volume, scatter = self._further * np.log(alpha), self._scatter / alpha
        energy, solved = scatter + 1e-12, []
        for block in self._blocks:
            own = block.mapped(linear)
            terms = block.terms(Tail.spanning(block.reach, degree))
            noise = alpha * self._mean_weight / (own.weight * np.r_[factors, 1][own.feature])
            system = InterpolationSystem(own.matrix(kernel), terms, noise + _JITTER)
            if not system.ok:
                return np.inf, {}
            weights = system.solve(own.targets)[0]
            energy += abs(np.vdot(weights, own.targets))
            freedom += system.freedom * len(own.outputs)
            volume += system.log_determinant() * len(own.outputs)
            solved.append((own, noise, system, weights))
        # Outputs share one variance, or a noise-free one would decide for all.
        value = (freedom * np.log(energy / max(freedom, 1)) + volume) / 2
        excess = sum((weights**2).sum() for *_, weights in solved) / self.count / _SAFE_WEIGHT**2
        excess *= self._request.alpha == 0
        value += self.count * np.log1p(excess)
        if not gradient or not np.isfinite(value):
            return np.nan_to_num(value, nan=np.inf), {}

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
        mixing = np.eye(len(linear)) + groups["mixing"]
        to_mixing = np.linalg.solve(mixing.T, to_map)
        to_scales = np.vecdot(to_mixing, mixing)
        return value, {
            "size": to_scales.sum(),
            "scales": to_scales,
            "mixing": to_mixing,
            "alpha": to_noise.sum() + (self._further - freedom * scatter / energy) / 2,
            "ratio": to_noise[:-1].sum(),
            "ratios": to_noise[:-1],
        }
