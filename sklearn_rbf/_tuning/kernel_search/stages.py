"""Choosing a full network's kernel, input map, spread and penalty.

The search goes from simple to rich: one spread, a scale per feature, other kernels, then a full
matrix or warps. A richer map is kept only if it gains more than its extra freedom would by chance.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import on_axes, principal_axes
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.kernel_search.small_design import design_setting
from sklearn_rbf._tuning.kernel_search.tuner import Candidate, Tuner
from sklearn_rbf._tuning.metric.fixed_maps import among_others, fixed_map, robust_map
from sklearn_rbf._tuning.metric.learned_map import N_PIECES, LearnedMap, rounded
from sklearn_rbf._tuning.request import Request, Setting

# Until the kernel is chosen, blocks are halved, down to this, which makes a pass much cheaper.
_LEAST_BLOCK = 120
# So many rows are enough for that choice.
_FIRST_ROWS = 3000
# Passes over the blocks for a spread and a penalty, and for a whole map.
_FEW_STEPS, _MANY_STEPS = 8, 16
# Further steps on a rich map mostly learn noise, as does a matrix with fewer rows for each entry.
_HURRIED_STEPS, _ROWS_AN_ENTRY = 20, 7
# Coordinates in space are isotropic until the evidence is this many times the usual.
_MAP_CAUTION = 2
# Nats that a kernel must gain to replace the one before it.
_KERNEL_MARGIN = 1.0
# A kernel that trails by more nats a row than this rules out its neighbours in smoothness.
_CLOSE = 0.15
# A linear model with more than this many times the loss cannot catch up on the blocks.
_NEAR = 3.0
# With more rows than this for each column, learned scales find the useful ones.
_ROWS_A_COLUMN = 20
# A second search is worth its time on less than this share of the columns.
_FEW_COLUMNS = 0.2


def tune(rows: Rows, request: Request, job: Job) -> Setting:
    """Choose whatever the request leaves open."""
    kernel, given_map = request.kernel, fixed_map(rows, request.metric)
    if given_map and request.spread is not None and request.alpha is not None:
        spread = request.length or 1.0
        return Setting(given_map, kernel, spread, request.alpha, request.degree_for(kernel))
    with serial_blas():
        if setting := design_setting(rows, request, job):
            return setting
        search, best = search_kernel(rows, request, job)
        return search.setting(best)


def search_kernel(
    rows: Rows, request: Request, job: Job, is_hurried: bool = False
) -> tuple[KernelSearch, Candidate]:
    """The best candidate, unless it is not clearly better than a linear model.

    Among very many columns no search finds its way to a few, so it starts again on those that
    stand out, and keeps the result if that is worth the luck in picking them.
    """
    search = KernelSearch(rows, request, job, is_hurried, True)
    best = search.run()
    plainest = search.or_flat(best)
    if (columns := search.few_columns(best)) is None:
        return search, plainest
    narrow = KernelSearch(rows, request, job, is_hurried, columns)
    rival, luck = narrow.or_flat(narrow.run()), columns.sum() * np.log(len(columns))
    mine = (rival.value + rival.optimism + luck + budget.UNCLEAR) / narrow.tuner.n_rows
    is_better = mine < (plainest.value + plainest.optimism) / search.tuner.n_rows
    return (narrow, rival) if is_better else (search, plainest)


class KernelSearch:
    """The stages of the search, each from a candidate to a better one.

    One that `is_hurried` stays on small blocks, and leaves the last steps to its caller.
    """

    def __init__(
        self, rows: Rows, request: Request, job: Job, is_hurried: bool, columns: Array | bool
    ) -> None:
        self.columns, self._middle = columns, rows.x_moments[0]
        if columns is not True:  # a matrix over all the others too would cost their square
            ties = None if rows.ties is None else np.unique_inverse(rows.ties[columns])[1]
            rows = replace(rows, X=rows.X[:, columns], ties=ties, population=None)
        self._request, self._job, self._given_map = request, job, fixed_map(rows, request.metric)
        self._frame = self._given_map or robust_map(rows)
        self._is_hurried = is_hurried and not rows.is_grouped
        self._ties = None if self._given_map else rows.ties
        self._axes = principal_axes(rows, job.loss)
        rows = rows if self._axes is None else on_axes(rows, self._axes)
        self._variances, self._is_grouped = rows.y_moments[1] ** 2, rows.is_grouped
        points = self._frame(rows.X)
        # The length, in the frame, that the tuner sees as one.
        self._unit = (request.length or extent(points)) if self._given_map else 1.0
        varies = np.flatnonzero(np.ptp(points[:5000], axis=0))
        self._n_varying = len(varies)
        self._n_scales = len(varies if self._ties is None else np.unique(self._ties[varies]))
        self._is_spatial = self._n_varying <= budget.SPATIAL

        block_size, max_rows = budget.SPATIAL_BLOCKS if self._is_spatial else budget.BLOCKS
        if rows.is_grouped:
            block_size, max_rows = budget.GROUPED_BLOCKS
        self._block_size = int(block_size * np.clip(request.effort, 0.1, 8) ** 0.4)
        self._max_rows = int(max_rows * np.sqrt(request.effort))
        self._small_size = max(min(self._block_size, len(rows)) // 2 + 1, _LEAST_BLOCK)
        first = self._small_size, min(self._max_rows, _FIRST_ROWS)
        blocks = (self._block_size, self._max_rows) if rows.is_grouped else first
        rows, fixed_size = replace(rows, X=points / self._unit), self._given_map and request.length
        self.tuner = Tuner(rows, request, job, blocks, bool(fixed_size))

    def run(self) -> Candidate:
        stages: list[Callable[[Candidate], Candidate]] = []
        if not self._given_map:
            stages.append(self.learn_scales)
        if self._request.chooses_kernel:
            stages.append(self.race_kernels)
        stages.append(self.settle if self._is_hurried else self.polish)
        if not self._given_map and self._request.metric != "diagonal" and not self._is_hurried:
            is_warped = self._request.metric == "warped"
            stages.append(self.learn_warps if is_warped else self.learn_mixing)

        if self._given_map and not self._is_spatial and self.tuner.n_rows > self._block_size:
            # Two numbers need few passes, so they can afford blocks that are more like the whole.
            stages.append(partial(self.polish, widening=2.5, n_steps=_FEW_STEPS))
        if self._request.alpha == 0 and self._request.degree is None:
            stages.append(self.tilt)
        best = self.begin()
        for stage in self._job.steps(stages, "Tuning"):
            best = stage(best)
        return best

    def begin(self) -> Candidate:
        """One spread, on standardised features or, if that serves better, on the user's own."""
        kernel = Kernel("matern32") if self._request.chooses_kernel else self._request.kernel
        if not kernel.formula.definite:
            kernel = Kernel("gaussian")  # of the same width, and Cholesky can score it
        self.tuner.focus()
        for base in self._bases()[::-1] if self._is_spatial else ():
            self.tuner.find_gaps(base)
        shapes = (LearnedMap(base, ties=self._ties) for base in self._bases())
        best, *others = (self.tuner.start(kernel, shape) for shape in shapes)
        for other in others:
            best = other if self._is_better(other, best, 1) else best
        return self.tuner.descend(best, _FEW_STEPS)

    def flat(self, best: Candidate) -> Candidate:
        """The linear model, scored if it is anywhere near as good as `best`."""
        kernel = Kernel("gaussian") if self._request.chooses_kernel else best.kernel
        loss = best.score.mean_loss if best.score else np.inf
        to_reach = _NEAR * loss * np.exp(2 * best.optimism / self.tuner.n_rows)
        may_give_up = self._given_map or self._request.metric is None  # not a map asked for by name
        return self.tuner.flat(kernel, to_reach if may_give_up else 0)

    def or_flat(self, best: Candidate) -> Candidate:
        return best if best.outdoes(flat := self.flat(best)) else flat

    def few_columns(self, best: Candidate) -> Array | None:
        """Those that a linear model needs, or that the learned scales favour."""
        is_wide = self._n_varying * _ROWS_A_COLUMN >= self.tuner.n_rows and not self._is_spatial
        if self._request.metric is not None or not is_wide:
            return None
        columns, scales = self.tuner.telling_columns(), best.map.multipliers / np.exp(best.map.base)
        columns |= scales > np.sqrt(1.5 * np.median(scales) * scales.max())
        return columns if 0 < columns.sum() < _FEW_COLUMNS * self._n_varying else None

    def learn_scales(self, best: Candidate) -> Candidate:
        # Groups count as so few rows that the prior alone holds the scales back.
        freedom = min(self._n_scales - 1, 1) if self._is_grouped else self._n_scales - 1
        best = self._try_group(best, "scales", freedom)
        return self.tuner.rearrange(best) if "scales" in best.map.groups else best

    def learn_mixing(self, best: Candidate) -> Candidate:
        freedom = self._n_scales * (self._n_scales - 1)
        if self._request.metric is None and self.tuner.n_rows < 4 * freedom:
            return best
        richer = self._try_group(best, "mixing", freedom)
        return best if richer is best else self.polish(richer)

    def learn_warps(self, best: Candidate) -> Candidate:
        """Bend all features towards their ranks, and each in its own way if the rows suffice.

        In a hurry a matrix is learned along with them, unless the kernel follows the axes.
        """
        if best.score is None:
            return best
        budget = self.tuner.n_rows * self._job.loss.information(best.score.mean_loss)
        best = self.tuner.widen(best, "ranking")
        costs = {"scales": 2 * self._n_scales, "slopes": N_PIECES * self._n_scales}
        if self._is_hurried and best.kernel.formula.norm == 2:
            costs["mixing"] = _ROWS_AN_ENTRY * self._n_scales**2
        for group, cost in costs.items():
            if budget >= cost:
                best = self.tuner.widen(best, group)
        return self.tuner.descend(best, _HURRIED_STEPS if self._is_hurried else 2 * _MANY_STEPS)

    def race_kernels(self, best: Candidate) -> Candidate:
        """From Matern 3/2, follow whichever of rougher and smoother kernels shows promise."""
        middle, spatial = best, self._is_spatial

        def lead(name: str) -> float:
            """How many nats a row the kernel gains on Matern 3/2."""
            nonlocal best
            rival = self.switch(middle, Kernel(name), best.value + 2 * _CLOSE * self.tuner.n_rows)
            if rival.value < best.value - _KERNEL_MARGIN:
                best = rival
            return (middle.value - rival.value) / self.tuner.n_rows if rival.score else -np.inf

        # The Manhattan norm favours the axes, which coordinates in space give no reason for.
        isotropic = spatial and "scales" not in middle.map.groups
        rough = lead("matern12" if isotropic else "laplacian")
        if rough > -_CLOSE and not isotropic:
            lead("matern12")
        if rough > -2 * _CLOSE and spatial and self._allows_thin_plate():
            lead("thin_plate_spline")
        # Small blocks flatter the Gaussian against the whole, so in a hurry it is left to a blend.
        if rough < _CLOSE / 10 and (self._is_hurried or abs(lead("gaussian")) < _CLOSE):
            lead("matern52")
        if best is not middle and "scales" not in best.map.groups and not self._given_map:
            return self.learn_scales(best)
        return best

    def switch(self, best: Candidate, kernel: Kernel, to_reach: float = np.inf) -> Candidate:
        """Another kernel, starting from the candidate's map."""
        noise = float(np.mean(best.score.unexplained)) if best.score else 0.1
        start = self.tuner.start(kernel, best.map, noise)
        return self.tuner.descend(start, _FEW_STEPS // (1 + self._is_hurried), to_reach)

    def polish(self, best: Candidate, widening: float = 1, n_steps: int = _MANY_STEPS) -> Candidate:
        return self.tuner.descend(self.settle(best, widening), n_steps)

    def settle(self, best: Candidate, widening: float = 1) -> Candidate:
        """On the blocks that the final choices are made on."""
        size = self._small_size if self._is_hurried else self._block_size
        return self.tuner.rearrange(best, (int(widening * size), self._max_rows))

    def tilt(self, best: Candidate) -> Candidate:
        """An interpolant cannot be flat, so its linear part is a tail."""
        if self.tuner.degree(best) > 0 or self.tuner.n_rows < self._n_varying + 2:
            return best
        tilted = self.tuner.scored(replace(best, degree=1))
        is_better = tilted.value < best.value - _KERNEL_MARGIN
        return self.tuner.descend(tilted, _FEW_STEPS) if is_better else best

    def setting(self, best: Candidate) -> Setting:
        """The candidate in the user's units, with its overall size in the spread if possible."""
        request, alpha = self._request, self.tuner.alpha(best)
        kernel = best.kernel if request.chooses_kernel else request.kernel
        spread = self._unit / float(np.exp(best.map.groups["size"][0]))
        if self._given_map:
            input_map = self._given_map
        elif request.length or (request.spans_data and request.alpha):
            spread = request.length or 1.0
            input_map = best.map.after(self._frame, spread)
        elif best.map.base.any() and best.map.is_uniform:  # the user's own units
            input_map = replace(self._frame, linear=np.sign(self._frame.linear))
            spread = 1 / best.map.after(self._frame, 1.0).linear.max()
        else:
            input_map = best.map.after(self._frame, spread)
        if self.columns is not True:
            input_map = among_others(input_map, np.flatnonzero(self.columns), self._middle)
        misfit = np.ones(len(self._variances))
        if request.alpha == 0 and self._is_spatial and self.tuner.n_rows == self._n_varying + 1:
            best, misfit = replace(best, score=None, degree=1), 0 * misfit  # a simplex has one map
        if best.score:
            misfit[self.tuner.outputs] = np.sqrt(best.score.unexplained)
        if self._axes is not None:  # each output is a mix of the components, and of some remainder
            explained = self._axes**2 @ (self._variances * (1 - misfit**2))
            misfit = np.sqrt((1 - explained).clip(misfit.min() ** 2))
        degree = self.tuner.degree(replace(best, kernel=kernel))
        return Setting(input_map, kernel, float(spread), alpha, degree, misfit, best.optimism)

    def _bases(self) -> list[Array]:
        """Log multipliers that undo the standardising, if features may share a unit; and none."""
        none = np.zeros(self._frame.linear.shape[-1])
        if self._request.metric is not None or self._n_varying < 2 or self._ties is not None:
            return [none]
        varies = self._frame.linear > 0
        sizes = -np.log(self._frame.linear[varies])
        own = none.copy()
        own[varies] = rounded(sizes - sizes.max())
        shortfall = np.ptp(sizes) if self._is_spatial else sizes.max() - np.median(sizes)
        return [own, none] if shortfall < np.log(100 if self._is_spatial else 5) else [none]

    def _try_group(self, best: Candidate, group: str, freedom: int) -> Candidate:
        if not freedom:
            return best
        is_asked_for = self._request.metric is not None
        to_reach = np.inf if is_asked_for else best.value - freedom / 2
        richer = self.tuner.descend(self.tuner.widen(best, group), _MANY_STEPS, to_reach)
        return richer if is_asked_for or self._is_better(richer, best, freedom) else best

    def _is_better(self, rival: Candidate, best: Candidate, freedom: int) -> bool:
        """Whether the rival gains more than chance and its `freedom` extra parameters explain."""
        if rival.score is None or best.score is None:
            return best.score is None
        # Rows of a near-exact fit differ by orders of magnitude, which is no reason for doubt.
        gains = best.score.by_row - rival.score.by_row
        doubt = min(gains.std() * np.sqrt(len(gains)), self.tuner.n_rows / 5)
        may_be_a_map = self._is_spatial and best.map.base.any() and best.map.is_uniform
        return best.value - rival.value > (freedom + doubt) * (_MAP_CAUTION if may_be_a_map else 1)

    def _allows_thin_plate(self) -> bool:
        """Its tail must leave rows to validate on, and it gives a numeric alpha another meaning."""
        has_tail = self._request.degree is None or self._request.degree >= 1
        return has_tail and self.tuner.n_rows >= 30 and not self._request.alpha
