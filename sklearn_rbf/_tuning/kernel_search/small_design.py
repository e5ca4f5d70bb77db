"""Kriging for a few exact rows a feature, tuned to convergence by the marginal likelihood.

So few rows make leave-one-out too noisy to tune by. On coordinates `t` from -1 to 1, feature f
becomes `z = scale[f] * (t + bend[f] * t**2 / 2)`, and the kernel is

    phi(||z - z'||) + sum_f height[f] * phi(|z[f] - z'[f]|)

where the sum, if wanted, lets each feature have an effect of its own.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs
from scipy.spatial.distance import pdist, squareform

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import InputMap, Warp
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
# Logs of the factors on all scales that descent may start from.
_NARROWINGS = 0.0, 0.6, 1.2, 1.8
# The log of the heights from which it finds a plain sum of the features' own terms.
_SUMMED = 8.0
# Numbers whose temporaries stay in cache.
_CACHED = 2**13
_FIRST_KERNEL = Kernel("matern52")
# A curve's slope falls to zero no nearer than this to the middle, so beyond the data.
_FOLD = 1.2
# Rounding's own noise, and weights for unit y beyond which it would show at the data.
_JITTER, _SAFE_WEIGHT = 2e-14, 3e6
# Descent ends after this many steps, or once three gain fewer nats than this.
_MOST_STEPS, _CONVERGED = 60, 0.3
# After this many steps, descent gives up on rows that look noisy or are missed by far.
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


def unrivalled_misfit(rows: Rows) -> float:
    """If kriging misses by less than this, tuning by leave-one-out will do no better."""
    return np.inf if len(rows) <= _SPARSE * np.count_nonzero(rows.x_moments[1]) else _VERY_WELL


def design_setting(rows: Rows, request: Request, job: Job) -> Setting | None:
    """The most probable single network, if the rows are a design and everything is left open."""
    is_open = request.chooses_kernel and request.metric is None and request.degree is None
    if not (is_open and request.alpha in (0, None) and is_small_design(rows, job)):
        return None
    is_exact = request.alpha == 0
    misfit = min(_FAIRLY if is_exact else _WELL, unrivalled_misfit(rows))
    design = SmallDesign(rows, misfit, is_additive=False, interpolates=is_exact)
    if not ((first := design.tuned()) and design.explains(first, job)):
        return None
    best = min(design.kernels(first, job), key=lambda own: own.nats + _MARGIN * (own is not first))
    alpha = 0.0 if is_exact else float(best.noise @ rows.weight / len(rows))
    return Setting(design.maps(best)[0], best.kernel, 1.0, alpha, 0, np.array([best.misfit]))


class SmallDesign:
    """It is of use only if it misses left-out rows by less than `misfit` of y's deviation."""

    def __init__(
        self, rows: Rows, misfit: float, *, is_additive: bool, interpolates: bool = False
    ) -> None:
        self.rows, self._misfit, self.is_additive = rows, misfit, is_additive
        self._varies, low, high = rows.x_moments[1] > 0, rows.X.min(axis=0), rows.X.max(axis=0)
        self._middle, self._half = (low + high) / 2, np.where(self._varies, (high - low) / 2, 1.0)
        t = ((rows.X - self._middle) / self._half)[:, self._varies]
        self.exact, d = np.column_stack([t, rows.standardized_outputs().Y]), t.shape[1]
        self._rounded, self.pairs = rounded(self.exact, 32), np.triu_indices(len(t), 1)
        weight = (rows.weight / rows.weight.mean()).clip(1e-20).astype(np.float32)
        self.relative_noise = (not interpolates) / weight
        self.spreads = np.hstack([np.tile(_PRIOR, d), _SHARED_PRIOR])
        self.mean = np.zeros(self.spreads.shape)
        self.mean[:2, -1] = -0.5 * np.log(d), _LOG_NOISE

    def explains(self, model: Kriged, job: Job) -> bool:
        """Whether the rows look exact, and are predicted well enough and better than by a plane."""
        if model.noise_share > _MOSTLY_NOISE or model.usual_miss > self._misfit:
            return False
        plane = np.sqrt(LinearPart(job.validation(self.rows), self._rounded[:, :-1]).loss)
        return bool(max(model.misfit, _AFFINE) < _CLEARLY * plane)

    def kernels(self, first: Kriged, job: Job) -> list[Kriged]:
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
        point = (start.point if start else self.mean).copy()
        if start is None:
            point[1, -1] = _FIRST_LOG_NOISE
        elif start.noise_share < _NOISELESS:  # descent would creep there
            point[1, -1] = _LOG_NOISE
        # The kernels' widths do not correspond, and the likelihood has several peaks.
        starts = np.repeat([point], len(_NARROWINGS), axis=0)
        starts[:, 0, -1] += _NARROWINGS
        if self.is_additive and start is None:
            starts = np.vstack([starts, starts])
            starts[len(_NARROWINGS) :, 2, -1] += _SUMMED
        at = partial(Kriged, self, kernel, self._rounded)
        best = min(map(at, starts), key=lambda own: own.nats)
        if best.nats == np.inf:
            return None
        best = _descend(at, best, np.minimum(self.spreads / 3, 2), self._misfit)
        best = Kriged(self, kernel, self.exact, best.point)
        return best if best.nats < np.inf else None

    def maps(self, model: Kriged) -> list[InputMap]:
        """Each term's, for units of spread one."""
        scales, bends = np.zeros((2, len(self._varies)))
        scales[self._varies], bends[self._varies] = model.scales, model.bends
        ends = np.array([-1, 1]) * (1 + _FOLD) / 2
        warp = Warp(np.outer(self._half, ends), 1 + np.outer(bends, ends))
        linear = scales / self._half
        maps = [linear, *np.diag(linear)[self._varies]]
        return [InputMap(self._middle, own, warp) for own in maps[: len(model.heights)]]


class Kriged:
    """The model at one point of shape (3, n_features + 1), for a `table` of t and standardised y.

    `nats` is the negative log posterior, with the level and the variance integrated out
    (restricted likelihood). It is infinite if rounding defeats the system.
    """

    def __init__(self, design: SmallDesign, kernel: Kernel, table: Array, point: Array) -> None:
        self.design, self.kernel, self.point, self.nats = design, kernel, point, np.inf
        self._t, y, n = table[:, :-1], table[:, -1], len(table)
        self.scales, heights = np.exp(point[::2, :-1] + point[::2, -1:])
        self.bends = np.tanh(point[1, :-1]) / _FOLD
        self._z = self.scales * (self._t + self.bends * self._t**2 / 2)
        # The joint term is first, and `_gaps` are those of the others between every two rows.
        self.heights = np.append(1.0, heights if design.is_additive else [])
        self._gaps = self._differences(self._z)
        self._squares = np.vstack([pdist(self._z, "sqeuclidean"), self._gaps**2])
        self._values = self._at_squares(kernel.formula.value)
        K, self._peak = squareform(self.heights @ self._values, checks=False), self.heights.sum()
        self.noise = self._peak * (np.exp(point[1, -1]) * design.relative_noise + _JITTER)
        K.flat[:: n + 1] = self._peak + self.noise
        self._factor, failed = dpotrf(K, lower=True)
        if failed:
            return
        of_y, self._of_ones = dpotrs(self._factor, np.transpose([y, np.ones(n)]), lower=True)[0].T
        self.level = of_y.sum() / (total := self._of_ones.sum())
        self.weights = of_y - self.level * self._of_ones
        self._energy = self.weights @ y + 1e-300
        self._excess = np.mean((self.weights * self._peak / _SAFE_WEIGHT) ** 2)
        if min(self._energy, total) > 0:
            prior = (((point - design.mean) / design.spreads) ** 2).sum()
            self.nats = ((n - 1) * np.log(self._energy) + np.log(total) + prior) / 2
            self.nats += np.log(self._factor.diagonal()).sum() + n * np.log1p(self._excess)

    @cached_property
    def inverse(self) -> Array:
        """The map from y to the weights."""
        B = dpotri(self._factor, lower=True)[0]
        return B + np.tril(B, -1).T - np.outer(self._of_ones, self._of_ones / self._of_ones.sum())

    @cached_property
    def misses(self) -> Array:
        """The leave-one-out errors."""
        return self.weights / self.inverse.diagonal()

    @property
    def misfit(self) -> float:
        return float(np.sqrt(np.mean(self.misses**2)))

    @property
    def usual_miss(self) -> float:
        """The misfit, unless a few lone rows make it, as the corners of a search do."""
        return min(self.misfit, _UNEVEN * float(np.median(np.abs(self.misses))))

    @property
    def noise_share(self) -> float:
        """Of the variance of those errors."""
        return float(np.median(self.noise * self.inverse.diagonal()))

    @cached_property
    def gradient(self) -> Array:
        weights, B, n, design = self.weights, self.inverse, len(self.weights), self.design
        to_excess = 2 * n * self._excess / (1 + self._excess)
        pulled = (n - 1) / self._energy / 2 * weights
        pulled += to_excess * (B @ weights) / (weights @ weights + 1e-300)
        # G is the derivative with respect to the system's matrix.
        G = (B - np.outer(pulled, weights) - np.outer(weights, pulled)) / 2
        to_pairs, gradient = 2 * squareform(G, checks=False), np.zeros(self.point.shape)
        slopes, alone = self._at_squares(self.kernel.formula.slope), slice(len(self._gaps))
        to_joint = squareform(to_pairs * slopes[0], checks=False)
        to_z = 2 * (to_joint.sum(axis=1)[:, None] * self._z - to_joint @ self._z)
        to_gaps = slopes[1:] * self._gaps * (2 * to_pairs)
        curves = self.scales * self._t**2 / 2
        gradient[:2, :-1] = (to_z * [self._z, curves]).sum(axis=1)
        gradient[0, alone] += self.heights[1:] * np.vecdot(to_gaps, self._gaps)
        gradient[1, alone] += self.heights[1:] * np.vecdot(to_gaps, self._differences(curves))
        gradient[1, :-1] *= 1 / _FOLD - _FOLD * self.bends**2
        to_peak = (G.diagonal() @ (self._peak + self.noise) + to_excess) / self._peak
        gradient[2, alone] = self.heights[1:] * (self._values[1:] @ to_pairs + to_peak)
        to_noise = G.diagonal() @ (self.noise - self._peak * _JITTER)
        gradient[:, -1] = gradient[0].sum(), to_noise, gradient[2].sum()
        return gradient + (self.point - design.mean) / design.spreads**2

    def _differences(self, values: Array) -> Array:
        columns, (first, second) = values.T[: len(self.heights) - 1], self.design.pairs
        return columns.take(first, axis=1) - columns.take(second, axis=1)

    def _at_squares(self, function: Callable[[Array, float], Array]) -> Array:
        blocks = row_blocks(len(self._squares), _CACHED // self._squares.shape[1])
        return np.concatenate([function(self._squares[b], 0) for b in blocks])


def _descend(at: Callable[[Array], Kriged], best: Kriged, reach: Array, misfit: float) -> Kriged:
    """BFGS, with no step far beyond `reach`.

    SciPy's line searches leap onto the plateau where units are too narrow to meet, and stay there.
    """
    inverse, history = np.diag(reach.ravel() ** 2), [best.nats]
    for count in range(_MOST_STEPS):
        if count >= _TRIAL_STEPS:  # small errors pass for noise until the scales are found
            is_noisy = best.noise_share > _MOSTLY_NOISE and best.usual_miss > _WELL / 2
            if is_noisy or best.usual_miss > 3 * misfit:
                break
        way = -(inverse @ best.gradient.ravel()).reshape(reach.shape)
        way /= max(np.abs(way / reach).max() / 2, 1)
        trials = (at(best.point + way / 4**k) for k in range(5))
        if not (trial := next((own for own in trials if own.nats < best.nats), None)):
            break
        step, change = np.ravel(trial.point - best.point), np.ravel(trial.gradient - best.gradient)
        if (curvature := step @ change) > 0:
            turn = np.eye(len(step)) - np.outer(step, change / curvature)
            inverse = turn @ inverse @ turn.T + np.outer(step, step / curvature)
        best, history = trial, [*history[-3:], trial.nats]
        if len(history) > 3 and history[0] - best.nats < _CONVERGED:
            break
    return best
