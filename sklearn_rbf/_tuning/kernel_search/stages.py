"""Choosing a full network's kernel, input map, spread and penalty.

The search goes from simple to rich: one spread, a scale per feature, other kernels, then a full
matrix or warps. A richer map is kept only if it gains more than its extra freedom would by chance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel, as_kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._tuning.coverage import rows_that_cover
from sklearn_rbf._tuning.job import Job, is_auto
from sklearn_rbf._tuning.kernel_search.tuner import Candidate, Tuner, rounded
from sklearn_rbf._tuning.metric.fixed_maps import fixed_map, robust_map
from sklearn_rbf._tuning.metric.learned_map import LearnedMap
from sklearn_rbf._tuning.metric.warp_basis import N_PIECES
from sklearn_rbf._tuning.setting import Setting

# Up to this many features may be coordinates in space.
SPATIAL = 3
# Rows in a block, and in all blocks. In few dimensions fewer rows are at a block's edge, and there
# are fewer parameters to settle.
_BLOCKS, _SPATIAL_BLOCKS = (400, 6000), (200, 2400)
# Until the kernel is chosen, blocks are halved, down to this, which makes a pass much cheaper.
_LEAST_BLOCK = 120
_SETTLING_BLOCK = 1000
# Passes over the blocks for a spread and a penalty, and for a whole map.
_FEW_STEPS, _MANY_STEPS = 8, 16
# Coordinates in space are isotropic until the evidence is this many times the usual.
_MAP_CAUTION = 2
# Nats that a kernel must gain to replace the one before it.
_KERNEL_MARGIN = 1.0
# A kernel that trails by more nats a row than this rules out its neighbours in smoothness.
_CLOSE = 0.15


@dataclass(frozen=True)
class Wishes:
    """The user's parameters, each of which may be "auto"."""

    kernel: Any = "auto"
    metric: Any = "auto"
    spread: Any = "auto"
    alpha: Any = "auto"
    degree: Any = "auto"

    @property
    def given_kernel(self) -> Kernel | None:
        return None if is_auto(self.kernel) and is_auto(self.spread) else as_kernel(self.kernel)


def tune(rows: Rows, job: Job, wishes: Wishes) -> Setting:
    """Resolve every "auto"."""
    kernel, given_map = wishes.given_kernel, fixed_map(rows, wishes.metric)
    if kernel and given_map and not is_auto(wishes.alpha):
        degree = max(kernel.formula.min_degree, 0) if is_auto(wishes.degree) else wishes.degree
        if kernel.formula.power:
            return Setting(given_map, kernel, 1.0, wishes.alpha, degree)
        if not is_auto(wishes.spread):
            return Setting(given_map, kernel, wishes.spread, wishes.alpha, degree)
    with serial_blas():
        search = Search(rows, job, wishes)
        return search.setting(search.run())


class Search:
    """The stages of the search, each from a candidate to a better one."""

    def __init__(self, rows: Rows, job: Job, wishes: Wishes, effort: float = 1.0) -> None:
        self._wishes, self._job = wishes, job
        self._kernel, self._given_map = wishes.given_kernel, fixed_map(rows, wishes.metric)
        self._frame = self._given_map or robust_map(rows)
        points = self._frame(rows.X)
        self._n_dimensions = points.shape[1]
        has_width = self._kernel is None or not self._kernel.formula.power
        self._spread = wishes.spread if has_width and not is_auto(wishes.spread) else None
        self._unit = 1.0  # the length, in the frame, that the tuner sees as one
        if self._given_map:
            self._unit = self._spread or float(np.abs(points - points[0]).mean()) or 1.0
        self._n_varying = int(np.count_nonzero(np.ptp(points[:5000], axis=0)))
        spatial = self._n_varying <= SPATIAL
        count = rows_that_cover(points) if spatial else len(rows)
        self._is_thinned, rows, points = count < len(rows), rows.head(count), points[:count]
        block_size, max_rows = _SPATIAL_BLOCKS if spatial else _BLOCKS
        self._block_size = int(block_size * np.clip(effort, 0.1, 8) ** 0.4)
        self.tuner = Tuner(
            rows,
            points / self._unit,
            job,
            alpha=None if is_auto(wishes.alpha) else wishes.alpha,
            degree=None if is_auto(wishes.degree) else wishes.degree,
            block_size=max(min(self._block_size, len(rows)) // 2 + 1, _LEAST_BLOCK),
            max_rows=int(max_rows * np.sqrt(effort)),
            fixed_size=bool(self._given_map and self._spread),
        )

    def run(self) -> Candidate:
        stages: list[Callable[[Candidate], Candidate]] = []
        if not self._given_map:
            stages.append(self.learn_scales)
        if self._kernel is None:
            stages.append(self.race_kernels)
        stages.append(self.polish)
        if not self._given_map and self._wishes.metric != "diagonal":
            stages.append(
                self.learn_warps if self._wishes.metric == "warped" else self.learn_mixing
            )
        if self._given_map and self._n_varying > SPATIAL:
            stages.append(self.settle)
        best = self.begin()
        for stage in self._job.steps(stages, "Tuning"):
            best = stage(best)
        return best

    def begin(self) -> Candidate:
        """One spread, on standardised features or, if that serves better, on the user's own."""
        kernel = self._kernel or Kernel("matern32")
        if not kernel.formula.definite:
            kernel = Kernel("gaussian")  # of the same width, and Cholesky can score it
        best, *others = (self.tuner.start(kernel, LearnedMap(base)) for base in self._bases())
        for other in others:
            best = other if self._is_better(other, best, 1) else best
        return self.tuner.descend(best, _FEW_STEPS)

    def learn_scales(self, best: Candidate) -> Candidate:
        best = self._try_group(best, "scales", self._n_varying - 1)
        return self.tuner.rearrange(best) if "scales" in best.map.groups else best

    def learn_mixing(self, best: Candidate) -> Candidate:
        freedom = self._n_varying * (self._n_varying - 1)
        if is_auto(self._wishes.metric) and self.tuner.n_rows < 4 * freedom:
            return best
        richer = self._try_group(best, "mixing", freedom)
        return best if richer is best else self.polish(richer)

    def learn_warps(self, best: Candidate) -> Candidate:
        """Bend all features towards their ranks, and each in its own way if the rows suffice."""
        if best.score is None:
            return best
        budget = self.tuner.n_rows * self._job.loss.information(best.score.mean_loss)
        best = self.tuner.widen(best, "ranking")
        for group, cost in (("scales", 2), ("slopes", N_PIECES)):
            if budget >= cost * self._n_varying:
                best = self.tuner.widen(best, group)
        return self.tuner.descend(best, 2 * _MANY_STEPS)

    def race_kernels(self, best: Candidate) -> Candidate:
        """From Matern 3/2, follow whichever of rougher and smoother kernels shows promise."""
        middle, spatial = best, self._n_varying <= SPATIAL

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
        # Smoother kernels could not pass through the crowded rows that thinning left out.
        may_smooth = not (self._is_thinned and self._wishes.alpha == 0)
        if may_smooth and rough < _CLOSE / 10 and abs(lead("gaussian")) < _CLOSE:
            lead("matern52")
        if best is not middle and "scales" not in best.map.groups and not self._given_map:
            return self.learn_scales(best)
        return best

    def switch(self, best: Candidate, kernel: Kernel, to_reach: float = np.inf) -> Candidate:
        """Another kernel, starting from the candidate's map."""
        start = self.tuner.start(kernel, best.map, best.score.unexplained if best.score else 0.1)
        return self.tuner.descend(start, _FEW_STEPS, to_reach)

    def polish(self, best: Candidate) -> Candidate:
        return self.tuner.descend(self.tuner.rearrange(best, self._block_size), _MANY_STEPS)

    def settle(self, best: Candidate) -> Candidate:
        """Two numbers need few passes, so they can afford blocks that are more like the whole."""
        if self.tuner.n_rows <= self._block_size:
            return best
        return self.tuner.descend(self.tuner.rearrange(best, _SETTLING_BLOCK), _FEW_STEPS)

    def setting(self, best: Candidate) -> Setting:
        """The candidate in the user's units, with its overall size in the spread if possible."""
        kernel, alpha = self._kernel or best.kernel, self.tuner.alpha(best)
        spread = self._unit / float(np.exp(best.map.groups["size"][0]))
        if self._given_map:
            input_map = self._given_map
        elif self._spread or (kernel.formula.power and not is_auto(self._wishes.alpha) and alpha):
            spread = self._spread or 1.0
            input_map = best.map.after(self._frame, spread)
        elif best.map.base.any() and best.map.is_uniform:  # the user's own units
            input_map = replace(self._frame, linear=np.sign(self._frame.linear))
            spread = 1 / best.map.after(self._frame, 1.0).linear.max()
        else:
            input_map = best.map.after(self._frame, spread)
        return Setting(input_map, kernel, float(spread), alpha, self.tuner.degree(kernel))

    def _bases(self) -> list[Array]:
        """Log multipliers that undo the standardising, if features may share a unit; and none."""
        none = np.zeros(self._n_dimensions)
        if not is_auto(self._wishes.metric) or self._n_varying < 2:
            return [none]
        varies = self._frame.linear > 0
        sizes = -np.log(self._frame.linear[varies])
        own = none.copy()
        own[varies] = rounded(sizes - sizes.max())
        spatial = self._n_varying <= SPATIAL
        shortfall = np.ptp(sizes) if spatial else sizes.max() - np.median(sizes)
        return [own, none] if shortfall < np.log(100 if spatial else 5) else [none]

    def _try_group(self, best: Candidate, group: str, freedom: int) -> Candidate:
        if not freedom:
            return best
        to_reach = best.value - freedom / 2 if is_auto(self._wishes.metric) else np.inf
        richer = self.tuner.descend(self.tuner.widen(best, group), _MANY_STEPS, to_reach)
        is_asked_for = not is_auto(self._wishes.metric)
        return richer if is_asked_for or self._is_better(richer, best, freedom) else best

    def _is_better(self, rival: Candidate, best: Candidate, freedom: int) -> bool:
        """Whether the rival gains more than chance and its `freedom` extra parameters explain."""
        if rival.score is None or best.score is None:
            return best.score is None
        n_rows = self.tuner.n_rows
        # Rows of a near-exact fit differ by orders of magnitude, which is no reason for doubt.
        doubt = min(np.std(best.score.by_row - rival.score.by_row) * np.sqrt(n_rows), n_rows / 5)
        may_be_a_map = self._n_varying <= SPATIAL and best.map.base.any() and best.map.is_uniform
        return best.value - rival.value > (freedom + doubt) * (_MAP_CAUTION if may_be_a_map else 1)

    def _allows_thin_plate(self) -> bool:
        """Its tail must leave rows to validate on, and it gives a numeric alpha another meaning."""
        wishes = self._wishes
        has_tail = is_auto(wishes.degree) or wishes.degree >= 1
        return has_tail and self.tuner.n_rows >= 30 and (is_auto(wishes.alpha) or wishes.alpha == 0)
