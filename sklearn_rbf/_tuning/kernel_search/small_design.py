"""Kriging for a few exact rows a feature, tuned to convergence by the marginal likelihood.

So few rows make leave-one-out too noisy to tune by. On coordinates `t` from -1 to 1, feature f
becomes `z = scale[f] * (t + bend[f] * t**2 / 2)`, and the kernel is

    phi(||z - z'||) + sum_f height[f] * phi(|z[f] - z'[f]|)

where the sum, if wanted, lets each feature have an effect of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs
from scipy.spatial.distance import squareform

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.warp import Warp
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.learned_map import rounded
from sklearn_rbf._tuning.progress import show_loss
from sklearn_rbf._tuning.request import Request, Setting

# The least and most rows for each feature, and the most in all.
_ROWS_A_FEATURE, _MOST_ROWS = (4, 40), 400
# A column with a gap of this many deviations has a far value, and is no design's.
_WIDEST = 3.0
# The spreads of the normal priors. Of the rows of a point: log scales, bends and log heights.
_PRIOR = np.array([[2.0], [0.4], [1.5]])
# Of its last column: the log of all scales, of the noise, and of all heights.
_SHARED_PRIOR = np.array([[2.5], [18.0], [4.0]])
_LOG_NOISE, _FIRST_LOG_NOISE = -34.0, -9.0
# Shares of the leave-one-out errors' variance that are no noise, and too much for exact rows.
_NOISELESS, _MOSTLY_NOISE = 0.05, 0.5
# Against a plane's error, a model must have less than this share; below the other, it is exact.
_CLEARLY, _AFFINE = 0.9, 1e-5
# One smoother is trusted to these rows only if it misses by less than this share of y's deviation.
# An interpolant has no noise to mistake, and may miss by more.
_WELL, _FAIRLY = 0.2, 0.5
# With more rows a feature than the first, leave-one-out tunes better, unless rows are met to this.
_SPARSE, _VERY_WELL = 25, 0.01
# Normal errors have an RMS of one and a half medians; beyond this many, a few rows rule it.
_UNEVEN = 2.5
# Nats that a kernel must gain to replace the first.
_MARGIN = 1.0
# Numbers whose temporaries stay in cache.
_CACHED = 2**13
# Logs of the factors on all scales that descent may start from.
_NARROWINGS = 0.0, 0.6, 1.2, 1.8
_FIRST_KERNEL = Kernel("matern52")
# A curve's slope falls to zero no nearer than this to the middle, so beyond the data.
_FOLD = 1.2
# Rounding's own noise, and weights for unit y beyond which it would show at the data.
_JITTER, _SAFE_WEIGHT = 2e-14, 3e6
# Descent ends after this many steps, or once three gain fewer nats than this.
_MOST_STEPS, _CONVERGED = 60, 0.05
_TRIAL_STEPS = 9


def is_small_design(rows: Rows, job: Job) -> bool:
    """Whether there are a few single readings of one quantity, spread over a box."""
    deviation = rows.x_moments[1]
    least, most = np.multiply(_ROWS_A_FEATURE, np.count_nonzero(deviation))
    if not max(least, 6) <= len(rows) <= min(most, _MOST_ROWS) or rows.Y.shape[1] > 1:
        return False
    if rows.is_grouped or rows.scatter.any() or not isinstance(job.loss, SquaredLoss):
        return False
    varies = deviation > 0
    points = rows.X[:, varies] / deviation[varies]
    steps = np.diff(np.sort(points, axis=0), axis=0)
    is_spread = varies.any() and steps.max() < _WIDEST and rows.ties is None
    return bool(is_spread and not job.validation(rows).gaps(points, anywhere=False))


def design_setting(rows: Rows, request: Request, job: Job) -> Setting | None:
    """The most probable single network, if the rows are a design and everything is left open."""
    is_open = request.chooses_kernel and request.metric is None and request.degree is None
    if not (is_open and request.alpha in (0, None) and is_small_design(rows, job)):
        return None
    is_exact = request.alpha == 0
    design = SmallDesign(
        rows, _FAIRLY if is_exact else _WELL, is_additive=False, interpolates=is_exact
    )
    if not ((first := design.tuned()) and design.explains(first, job)):
        return None
    best = min(
        design.rivals(first, job),
        key=lambda own: own.nats + _MARGIN * (own is not first),
    )
    alpha = 0.0 if is_exact else float(best.noise @ rows.weight / len(rows))
    return Setting(design.terms(best)[0][0], best.kernel, 1.0, alpha, 0, np.array([best.misfit]))


@dataclass(frozen=True, eq=False)
class Kriged:
    """The model at one point, for standardised y."""

    kernel: Kernel
    point: Array  # (3, n_features + 1)
    nats: float  # the negative log posterior
    gradient: Array
    weights: Array
    level: float
    precisions: Array
    noise: Array

    @property
    def misfit(self) -> float:
        """The RMS leave-one-out error."""
        return float(np.sqrt(np.mean((self.weights / self.precisions) ** 2)))

    @property
    def usual_miss(self) -> float:
        """The misfit, unless a few lone rows make it, as the corners of a search do."""
        return min(self.misfit, _UNEVEN * float(np.median(np.abs(self.weights / self.precisions))))

    @property
    def noise_share(self) -> float:
        """Of the variance of those errors."""
        return float(np.median(self.noise * self.precisions))


class _Pairs(NamedTuple):
    """Each feature's differences between every two rows, and those rows' midpoints."""

    gaps: Array
    middles: Array
    y: Array

    @classmethod
    def of(cls, t: Array, y: Array) -> Self:
        first, second = (t.take(own, axis=1) for own in np.triu_indices(len(y), 1))
        return cls(first - second, (first + second) / 2, y)


class SmallDesign:
    """It is of use only if it misses left-out rows by less than `misfit` of y's deviation."""

    def __init__(
        self, rows: Rows, misfit: float, *, is_additive: bool, interpolates: bool = False
    ) -> None:
        self._rows, self._is_additive, self._interpolates = rows, is_additive, interpolates
        self._varies, low, high = rows.x_moments[1] > 0, rows.X.min(axis=0), rows.X.max(axis=0)
        self._middle, self._half = (low + high) / 2, np.where(self._varies, (high - low) / 2, 1.0)
        t = ((rows.X - self._middle) / self._half).T[self._varies]
        y, self._t = rows.standardized_outputs().Y[:, 0], rounded(t, 32)
        self._exact, self._rounded = _Pairs.of(t, y), _Pairs.of(self._t, rounded(y, 32))
        self._misfit = _VERY_WELL if len(rows) > _SPARSE * len(t) else misfit
        self._weight = (rows.weight / rows.weight.mean()).clip(1e-20).astype(np.float32)
        self._spreads = np.hstack([np.tile(_PRIOR, len(self._t)), _SHARED_PRIOR])
        self._mean = np.zeros(self._spreads.shape)
        self._mean[:2, -1] = -0.5 * np.log(len(self._t)), _LOG_NOISE

    def explains(self, model: Kriged, job: Job) -> bool:
        """Whether the rows look exact, and are predicted well enough and better than by a plane."""
        if model.noise_share > _MOSTLY_NOISE or model.usual_miss > self._misfit:
            return False
        plane = np.sqrt(LinearPart(job.validation(self._rows), self._t.T).loss)
        return bool(max(model.misfit, _AFFINE) < _CLEARLY * plane)

    def rivals(self, first: Kriged, job: Job) -> list[Kriged]:
        """The first model and a smoother one, then a rougher one unless that is out of reach."""
        models = [first]
        for name in job.steps(("gaussian", "matern32"), "Kernels"):
            if model := self.tuned(Kernel(name), first):
                models.append(model)
                show_loss(model.misfit**2)
                if model.nats < first.nats - budget.UNCLEAR:
                    break
        return models

    def tuned(self, kernel: Kernel = _FIRST_KERNEL, start: Kriged | None = None) -> Kriged | None:
        """The most probable model, or None if no system could be solved."""
        point = self._mean.copy() if start is None else start.point.copy()
        at = partial(self._at, kernel, self._rounded)
        if start is None:
            point[1, -1] = _FIRST_LOG_NOISE
        elif start.noise_share < _NOISELESS:  # descent would creep there
            point[1, -1] = _LOG_NOISE
        # The kernels' widths do not correspond, and the likelihood has several peaks.
        starts = np.array([point * [[1], [bend], [1]] for bend in (1, 0) for _ in _NARROWINGS])
        starts[:, 0, -1] += np.tile(_NARROWINGS, 2)
        starts[:, 1, -1] = point[1, -1]
        if not (found := [own for own in map(at, np.unique(starts, axis=0)) if own]):
            return None
        best = _descend(
            at, min(found, key=lambda own: own.nats), np.minimum(self._spreads / 3, 2), self._misfit
        )
        return self._at(kernel, self._exact, best.point)

    def terms(self, model: Kriged) -> list[tuple[InputMap, float]]:
        """Each term's map, for units of spread one, and its height. The joint term is first."""
        scales, bends, heights = np.zeros((3, len(self._varies)))
        scales[self._varies], bends[self._varies], heights[self._varies] = _unpacked(model.point)
        ends = np.array([-1, 1]) * (1 + _FOLD) / 2
        warp = Warp(np.outer(self._half, ends), 1 + np.outer(bends, ends))
        linear = scales / self._half
        alone = zip(np.diag(linear)[self._varies], heights[self._varies])
        pairs = [(linear, 1.0), *(alone if self._is_additive else ())]
        return [(InputMap(self._middle, own, warp), height) for own, height in pairs]

    def _at(self, kernel: Kernel, pairs: _Pairs, point: Array) -> Kriged | None:
        """The level and the variance are integrated out (restricted likelihood)."""
        scales, bends, heights = _unpacked(point)
        formula, y, n, heights = kernel.formula, pairs.y, len(pairs.y), heights * self._is_additive
        blocks, peak = row_blocks(pairs.gaps.shape[1], _CACHED // len(scales)), 1 + heights.sum()

        def mapped(b: slice) -> tuple[Array, Array]:
            """The pairs' differences in z, and what they are without a bend."""
            straight = scales[:, None] * pairs.gaps[:, b]
            return straight * (1 + bends[:, None] * pairs.middles[:, b]), straight

        def values(b: slice) -> Array:
            squares = mapped(b)[0] ** 2
            joint = formula.value(squares.sum(axis=0), 0)
            return joint + heights @ formula.value(squares, 0) if self._is_additive else joint

        K = squareform(np.concatenate([values(b) for b in blocks]), checks=False)
        free_noise = peak * np.exp(point[1, -1]) / self._weight * (not self._interpolates)
        noise = free_noise + peak * _JITTER
        K.flat[:: n + 1] = peak + noise
        factor, failed = dpotrf(K, lower=True)
        if failed:
            return None
        of_y, of_ones = dpotrs(factor, np.column_stack([y, np.ones(n)]), lower=True)[0].T
        total, B = of_ones.sum(), dpotri(factor, lower=True)[0]
        B += np.tril(B, -1).T - np.outer(of_ones, of_ones / total)
        level = of_y.sum() / total
        weights = of_y - level * of_ones
        energy, excess = weights @ y + 1e-300, np.mean((weights * peak / _SAFE_WEIGHT) ** 2)
        if not min(energy, total, B.diagonal().min()) > 0:
            return None
        pull = (point - self._mean) / self._spreads**2
        nats = ((n - 1) * np.log(energy) + np.log(total) + np.vdot(pull, point - self._mean)) / 2
        nats += np.log(factor.diagonal()).sum() + n * np.log1p(excess)

        # G is the derivative with respect to the system's matrix.
        to_excess = 2 * n * excess / (1 + excess)
        pulled = (n - 1) / energy / 2 * weights
        pulled += to_excess * (B @ weights) / (weights @ weights + 1e-300)
        G = (B - np.outer(pulled, weights) - np.outer(weights, pulled)) / 2
        to_pairs, gradient = 2 * squareform(G, checks=False), np.zeros(point.shape)
        for b in blocks:
            gaps, straight = mapped(b)
            squares = gaps * gaps
            slopes = formula.slope(squares.sum(axis=0), 0)
            if self._is_additive:
                slopes = slopes + heights[:, None] * formula.slope(squares, 0)
                gradient[2, :-1] += formula.value(squares, 0) @ to_pairs[b]
            to_gaps = 2 * to_pairs[b] * slopes * gaps
            gradient[0, :-1] += np.vecdot(to_gaps, gaps)
            gradient[1, :-1] += np.vecdot(to_gaps, straight * pairs.middles[:, b])
        gradient[1, :-1] *= 1 / _FOLD - _FOLD * bends**2
        gradient[2, :-1] += (G.diagonal() @ (peak + noise) + to_excess) / peak
        gradient[2, :-1] *= heights
        gradient[:, -1] = gradient[0].sum(), G.diagonal() @ free_noise, gradient[2].sum()
        return Kriged(kernel, point, nats, gradient + pull, weights, level, B.diagonal(), noise)


def _unpacked(point: Array) -> tuple[Array, Array, Array]:
    scales, heights = np.exp(point[::2, :-1] + point[::2, -1:])
    return scales, np.tanh(point[1, :-1]) / _FOLD, heights


def _descend(
    at: Callable[[Array], Kriged | None], best: Kriged, reach: Array, misfit: float
) -> Kriged:
    """BFGS, with no step beyond `reach`. It gives up on rows that look noisy or far from `misfit`.

    SciPy's line searches leap onto the plateau where units are too narrow to meet, and stay there.
    """
    reach, history = reach.ravel(), [best.nats]
    inverse, is_fresh = np.diag(reach**2), True
    for count in range(_MOST_STEPS):
        # Small errors pass for noise until the scales are found.
        is_noisy = best.noise_share > _MOSTLY_NOISE and best.usual_miss > _WELL / 2
        if count >= _TRIAL_STEPS and (is_noisy or best.usual_miss > 3 * misfit):
            break
        step = -inverse @ best.gradient.ravel()
        step /= max(np.abs(step / reach).max() / 2, 1)
        for _ in range(5):
            trial = at(best.point + step.reshape(3, -1))
            if trial and trial.nats < best.nats:
                break
            step /= 4
        else:
            if is_fresh:
                break
            inverse, is_fresh = np.diag(reach**2), True
            continue
        is_fresh = False
        change = (trial.gradient - best.gradient).ravel()
        if (curvature := step @ change) > 0:
            turn = np.eye(len(step)) - np.outer(step, change / curvature)
            inverse = turn @ inverse @ turn.T + np.outer(step, step / curvature)
        best, history = trial, [*history[-3:], trial.nats]
        if len(history) > 3 and history[0] - best.nats < _CONVERGED:
            break
    return best
