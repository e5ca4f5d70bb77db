"""Descent on a full network's spread, penalty and input map, scored on blocks of rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.kernel_search.block_score import BlockScorer, Score
from sklearn_rbf._tuning.linear_part import LinearPart, telling_columns
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.learned_map import LearnedMap, WarpBasis, flat, rounded
from sklearn_rbf._tuning.progress import show_loss
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.search import Trial, best_trial, gains_beyond_chance, luck, search_scale

# Each group's natural step, and the spread of the normal prior that pulls it towards zero.
_STEP = {"size": 1.0, "alpha": 2.0, "scales": 1.0, "ranking": 0.5, "slopes": 0.7, "mixing": 0.3}
_PRIOR = {"size": 4.0, "alpha": 10.0, "scales": 1.2, "ranking": 1.0, "slopes": 0.6, "mixing": 0.3}
# Logarithms stay where their exponentials, squared, are harmless.
_LIMIT = 30.0
# A wider kernel needs a smaller alpha, by about this power; following that valley saves steps.
_VALLEY = 1.5
# The least noise, against a kernel of size one, that keeps a smoother's Cholesky accurate.
_LEAST_ALPHA = 1e-11
# Just enough for Cholesky to pass on an interpolant's blocks.
_JITTER = 1e-13
_LIKELIHOOD_SHARE = 0.15
_TRIAL_STEPS = 4
# Where the data's extent is this share of the spread, a smooth kernel is all but linear.
_FLAT = 0.05
# In spreads: units are still near their peak at this distance.
_WIDEST_GAP = 0.5
# An output with this share of its variance unexplained has little to say about the kernel.
_HOPELESS = 0.6
_OPTIMISM = 1.5
# A step that gains fewer nats than this, or this share of a nat a row, ends a descent.
_CONVERGED, _CONVERGED_A_ROW = 0.2, 1e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    """A kernel of unit spread behind a map. `score` is None if it could not be solved."""

    kernel: Kernel
    map: LearnedMap
    score: Score | None = None
    degree: int = 0  # the least; the request or the kernel may call for more

    @property
    def value(self) -> float:
        return np.inf if self.score is None else self.score.value

    @property
    def optimism(self) -> float:
        """About how many nats of `value` come from being tuned on the rows that score it.

        Where the prior has the right width, its energy counts the well-determined parameters.
        """
        learned = self.map.groups.keys() - {"size", "alpha"}
        energies = (((self.map.groups[name] / _PRIOR[name]) ** 2).sum() for name in sorted(learned))
        return _OPTIMISM * float(sum(energies))

    def outdoes(self, flat: Candidate) -> bool:
        """Whether it is clearly better than a linear model, which was hardly tuned."""
        if flat.score is None or self.score is None:
            return flat.score is None
        lead = flat.value - self.value
        has_lead = lead > (self.optimism + budget.UNCLEAR) * luck(self.score.count)
        return has_lead and gains_beyond_chance(flat.score.losses - self.score.losses)


class _OutOfSteps(Exception):
    pass


class Tuner:
    """Improves candidates on rows whose X is in a frame of about unit size."""

    _scorer: BlockScorer
    _curves_by_basis: dict[WarpBasis | None, Array]

    def __init__(
        self, rows: Rows, request: Request, job: Job, blocks: tuple[int, int], fixed_size: bool
    ) -> None:
        """`blocks` is their size, and how many rows they may hold in all."""
        shift, scale = job.loss.output_units(rows)
        self._mean_weight = rows.weight.mean()
        Y = rounded((rows.Y - shift * (request.degree != -1)) / scale)
        weight = (rows.weight / self._mean_weight).clip(1e-20).astype(np.float32).astype(float)
        scatter = (rows.scatter / self._mean_weight / scale**2).astype(np.float32).astype(float)
        # An interpolant meets each site's mean, whatever is chosen.
        readings = rounded(rows.readings) if request.alpha != 0 else np.ones(len(rows))
        self._rows = Rows(rounded(rows.X), Y, weight, scatter, readings, rows.group)
        self._job, self._request, self._alpha = job, request, request.alpha
        self._blocks, self._fixed_size = blocks, fixed_size
        self.outputs = np.arange(Y.shape[1])
        self._gaps: tuple[Array, Array] | None = None
        self._arrange(self._rows.X)

    @property
    def n_rows(self) -> int:
        """How many independent observations the blocks hold."""
        rows = self._scorer.rows
        return round(rows.effective_count if rows.is_grouped else rows.readings.sum())

    def alpha(self, candidate: Candidate) -> float:
        """The candidate's penalty, against the caller's weights."""
        if self._alpha is None:
            return self._block_alpha(candidate) * self._mean_weight
        return self._alpha

    def degree(self, candidate: Candidate) -> int:
        degree = self._request.degree_for(candidate.kernel)
        return max(degree, candidate.degree) if self._request.degree is None else degree

    def find_gaps(self, base: Array) -> None:
        """Note where the rows crowd under these log multipliers, if none were found before."""
        validation, stretch = self._job.validation(self._rows), np.exp(base)
        # An interpolant is asked to fill whatever its points enclose.
        gaps = self._gaps is None and validation.gaps(
            self._rows.X * stretch, anywhere=self._alpha == 0
        )
        if gaps:
            self._gaps = gaps[0] / stretch, gaps[1] / stretch

    def focus(self) -> None:
        """Outputs that neither wide nor narrow units predict are to have no vote."""
        if self._rows.Y.shape[1] == 1 or not isinstance(self._job.loss, SquaredLoss):
            return
        Z, kernel = self._scorer.rows.X, Kernel("matern32")
        lengths = self._lengths(Z, 2)
        scores = (self._scorer(kernel, Z / own, 0.01, 0, gradient=False) for own in lengths)
        found = [score.unexplained for score in scores if score]
        unexplained = np.min(found or [np.ones(len(self.outputs))], axis=0)
        kept = (unexplained < _HOPELESS) | (unexplained < 2 * unexplained.min())
        self.outputs, rows = self.outputs[kept], self._rows
        self._rows = replace(rows, Y=rows.Y[:, kept], scatter=rows.scatter[:, kept])
        self._arrange(self._rows.X)

    def flat(self, kernel: Kernel, to_reach: float) -> Candidate:
        """Units so wide that together they are ridge regression."""
        rows, formula = self._rows.head(budget.TRIAL_ROWS), kernel.formula
        slope = -formula.slope(np.zeros(1), kernel.parameter(rows.X.shape[1]))[0]
        unscored = Candidate(kernel, LearnedMap(np.zeros(rows.X.shape[1])))
        is_free = self._alpha is None and not self._fixed_size
        if not (is_free and formula.decays and formula.norm == 2 and slope):
            return unscored
        linear = LinearPart(self._job.validation(rows), rows.X)
        if linear.loss > to_reach and (len(self._scorer.rows) > self._blocks[0] or not to_reach):
            return unscored
        size = np.log([_FLAT / extent(rows.X)])
        alpha = 2 * slope * linear.alpha * (len(self._rows) / len(rows)) ** rows.is_grouped
        groups = {"size": rounded(size), "alpha": rounded(np.log(alpha) + (2 - _VALLEY) * size)}
        return self.scored(Candidate(kernel, unscored.map.updated(**groups)), gradient=False)

    def telling_columns(self) -> Array:
        rows = self._rows.head(budget.TRIAL_ROWS)
        return telling_columns(rows, rows.X)

    def start(self, kernel: Kernel, shape: LearnedMap, noise: float | None = None) -> Candidate:
        """The kernel at a sensible size and penalty, given a guess of y's share of noise."""
        Z = shape.updated(size=np.zeros(1))(self._curves(shape))
        reach, gap = self._lengths(Z, kernel.formula.norm)
        log_alpha = np.log(max(0.3 * (0.1 if noise is None else noise), _LEAST_ALPHA))

        def attempt(size: float) -> Trial[Candidate]:
            log_size = np.log([size])
            groups = {"size": log_size, "alpha": log_alpha - _VALLEY * log_size}
            candidate = self.scored(Candidate(kernel, shape.updated(**groups)), gradient=False)
            return Trial(np.exp(candidate.value / self.n_rows), candidate)

        if self._fixed_size or not kernel.formula.has_width:
            return attempt(1.0 if self._fixed_size else 1 / reach).detail
        # Narrow is the safe side: there the system is always solvable.
        best = search_scale(attempt, 1 / reach, step=4.0, margin=0.02, refine=False)
        # From far too wide, fine detail looks like noise whichever way the walk goes.
        if noise is None and gap < reach / 8:
            log_alpha -= _VALLEY * np.log(gap)
            best = best_trial([best, attempt(1 / gap)])
        return best.detail

    def widen(self, candidate: Candidate, group: str) -> Candidate:
        """The same candidate with one more group of parameters to learn."""
        return replace(candidate, map=candidate.map.with_group(group, self._rows.X[:5000]))

    def rearrange(self, candidate: Candidate, blocks: tuple[int, int] | None = None) -> Candidate:
        """Make the blocks compact under the candidate's map. Earlier scores no longer compare."""
        self._blocks = blocks or self._blocks
        if len(self._scorer.rows) == len(self._rows) and len(self._scorer.blocks) == 1:
            return candidate
        self._arrange(candidate.map.as_input_map()(self._rows.X))
        return self.scored(candidate)

    def scored(self, candidate: Candidate, *, gradient: bool = True) -> Candidate:
        kernel = candidate.kernel
        degree = max(self.degree(candidate), kernel.formula.min_degree)
        with np.errstate(over="ignore", invalid="ignore"):
            Z, alpha = candidate.map(self._curves(candidate.map)), self._block_alpha(candidate)
        if not np.abs(Z).max() < 1e-3 * np.sqrt(np.finfo(Z.dtype).max):  # distances would overflow
            return replace(candidate, score=None)

        score = self._scorer(kernel, Z, alpha, degree, gradient=gradient)
        if score and (shortfall := self._shortfall(candidate)[0]):
            value, objective = score.value + shortfall, score.objective + shortfall
            score = replace(score, value=value, objective=objective)
        return replace(candidate, score=score)

    def _shortfall(self, candidate: Candidate) -> tuple[float, dict[str, Array]]:
        """The nats charged to units that do not reach across the gaps, and their gradients."""
        if self._gaps is None or self._fixed_size or not candidate.kernel.formula.has_width:
            return 0.0, {}
        curves = candidate.map.curves(self._gaps[0]) - candidate.map.curves(self._gaps[1])
        across = candidate.map(curves)
        squares = (across**2).sum() + 1e-300
        excess = max(np.log(squares / len(across) / _WIDEST_GAP**2) / 2, 0.0)
        to_across = 2 * self.n_rows * excess * across / squares
        return self.n_rows * excess**2, candidate.map.gradients(curves, to_across)

    def descend(self, start: Candidate, n_steps: int, to_reach: float = np.inf) -> Candidate:
        """The best candidate that L-BFGS finds in `n_steps` passes over the blocks.

        It gives up early if its value has not come down to `to_reach` after a few.
        """
        names = [name for name in start.map.groups if self._is_free(name, start.kernel)]
        if not names or start.score is None:
            return start
        sizes = [start.map.groups[name].size for name in names]
        step = np.repeat([_STEP[name] for name in names], sizes)
        precision = np.repeat([_PRIOR[name] ** -2 for name in names], sizes)
        best, tried = (np.inf, start), 0

        def objective(point: Array) -> tuple[float, Array]:
            nonlocal best, tried
            tried += 1
            if tried > n_steps or (tried > _TRIAL_STEPS and best[1].value > to_reach):
                raise _OutOfSteps
            values = np.clip(point * step, -_LIMIT, _LIMIT)
            moved = start.map.with_flat(names, values)
            is_known = tried == 1 and start.score and start.score.point_gradient.any()
            candidate = start if is_known else self.scored(replace(start, map=moved))
            if candidate.score is None:  # a wall that the line search backs away from
                return best[0] + 1, np.zeros(len(point))
            show_loss(candidate.score.mean_loss)
            gradients = moved.gradients(self._curves(moved), candidate.score.point_gradient)
            for name, own in self._shortfall(candidate)[1].items():
                gradients[name] = gradients[name] + own
            if self._alpha is None:
                above_floor = 1 - _LEAST_ALPHA / self._block_alpha(candidate)
                gradients["alpha"] = np.array([candidate.score.log_alpha_gradient * above_floor])
                gradients["size"] = gradients["size"] + _VALLEY * gradients["alpha"]
            gradient = flat(gradients, names) + precision * values
            value = (candidate.score.objective + precision @ values**2 / 2) / self.n_rows
            best = min(best, (value, candidate), key=lambda pair: pair[0])
            return value, gradient * step / self.n_rows

        previous = np.inf

        def stop_if_converged(_: Array) -> None:
            nonlocal previous
            if previous - best[0] < max(_CONVERGED / self.n_rows, _CONVERGED_A_ROW):
                raise _OutOfSteps
            previous = best[0]

        first = flat(start.map.groups, names) / step
        descend = partial(minimize, method="L-BFGS-B", jac=True, options={"maxcor": 30, "ftol": 0})
        with suppress(_OutOfSteps):
            descend(objective, first, callback=stop_if_converged)
        return best[1]

    def _is_free(self, group: str, kernel: Kernel) -> bool:
        if group == "size":  # without a width, the size only repeats alpha
            return not self._fixed_size and bool(kernel.formula.has_width or self._alpha)
        return group != "alpha" or self._alpha is None

    def _block_alpha(self, candidate: Candidate) -> float:
        if self._alpha is not None:
            return max(self._alpha / self._mean_weight, _JITTER)
        groups = candidate.map.groups
        return float(np.exp(groups["alpha"] + _VALLEY * groups["size"])[0]) + _LEAST_ALPHA

    def _lengths(self, Z: Array, norm: int) -> tuple[float, float]:
        """Half-way across a block, and to a row's next few neighbours."""
        blocks = [Z[block] for block in self._scorer.blocks[:8]]
        reach = float(np.median([spacing(own, norm, rank=len(own) // 2) for own in blocks])) or 1.0
        return reach, spacing(blocks[0], norm, rank=4) or reach

    def _curves(self, shape: LearnedMap) -> Array:
        if shape.basis not in self._curves_by_basis:
            self._curves_by_basis = {shape.basis: shape.curves(self._scorer.rows.X)}
        return self._curves_by_basis[shape.basis]

    def _arrange(self, Z: Array) -> None:
        self._curves_by_basis = {}
        blocks, thinning = self._job.validation(self._rows).blocks(Z, *self._blocks)
        blocks = sorted(blocks, key=len)  # so that they stack
        ends = np.cumsum([0, *map(len, blocks)])
        rows = self._rows.take(np.concatenate(blocks))
        rows = replace(rows, weight=rows.weight * thinning)
        slices = [slice(*pair) for pair in pairwise(ends)]
        share = _LIKELIHOOD_SHARE * (not rows.is_grouped)  # it sees only how a group fits itself
        self._scorer = BlockScorer(rows, slices, self._job, share, interpolates=self._alpha == 0)
