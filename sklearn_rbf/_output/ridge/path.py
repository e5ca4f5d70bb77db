"""Leave-one-out outputs for every alpha, from one decomposition."""

from collections.abc import Callable

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import divide_rows, solve_upper
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._output.holdout import LeftOut, groups_left_out, left_out_of_ridge
from sklearn_rbf._output.ridge.problem import RidgeProblem, singular_parts

# The path ends at this share of the strongest direction, well clear of the decomposition's
# rounding: that of the squared factor, or, if `precise`, of the factor itself.
_FLOOR, _PRECISE_FLOOR = 1e-11, 1e-20
# Beyond this multiple of the strongest direction, or below the weakest, alpha changes little.
_MARGIN = 30.0
# The error is flat near its least, so finer steps gain nothing.
_STEPS_A_DECADE = 2
# Weights for as many alphas at a time as fill 4 MB.
_WEIGHTS = 2**19
# A direction that the penalty shrinks below this share hardly helps a group to fit itself.
_FELT = 1e-4


class RidgePath:
    """`precise` costs twice as much, and needs equations gathered without `damping`."""

    def __init__(self, problem: RidgeProblem, *, precise: bool = False) -> None:
        self.problem, self._floor = problem, _PRECISE_FLOOR if precise else _FLOOR
        factor, penalty = np.array(problem.factor, order="C"), problem.penalty
        factor = divide_rows(factor, penalty.root) if penalty else factor
        if precise:
            left, sizes, right = singular_parts(factor)
            self._strengths, vectors = sizes**2, right.T
            self._projected = sizes[:, None] * (left.T @ problem.targets)
        else:
            strengths, vectors = np.linalg.eigh(factor.T @ factor)
            self._strengths = np.maximum(strengths, 0.0)
            self._projected = vectors.T @ (factor.T @ problem.targets)
        self._directions = solve_upper(penalty.root, vectors) if penalty else vectors

    @property
    def alphas(self) -> Array:
        """The penalties worth trying, smoothest first. They scale with the sample weights."""
        strongest = self._strengths.max(initial=0.0)
        if self.problem.penalty is None:  # what is left of flat units may be only rounding
            strongest = max(strongest, 1e-3 * self.problem.norm**2)
        if not strongest > 1e-200:
            return np.ones(1)
        least = max(self._strengths.min() / strongest / _MARGIN, self._floor)
        count = int(_STEPS_A_DECADE * np.log10(_MARGIN / least) + 1e-6) + 1
        return strongest * _MARGIN * 10.0 ** (-np.arange(count) / _STEPS_A_DECADE)

    def is_floor(self, alpha: float) -> bool:
        """Whether rounding, not the problem, stopped the path at `alpha`."""
        alphas = self.alphas
        return bool(alpha == alphas[-1] and alpha < 10 * self._floor * alphas[0] / _MARGIN)

    def left_out(self, rows: Rows, alphas: Array) -> Callable[[int], LeftOut]:
        """For any of the fitted rows, or any whole groups of them, by place among the alphas."""
        if rows.is_grouped:
            return self._groups_left_out(rows, alphas)
        shrink = 1 / (self._strengths[:, None] + alphas)
        n_outputs = self._projected.shape[1]
        outputs = np.empty((len(alphas), len(rows), n_outputs))
        variances = np.empty((len(alphas), len(rows)))
        for block in self.problem.blocks(rows):
            base, terms, H = self.problem.features(rows.X[block])
            H = H @ self._directions
            for some in row_blocks(len(alphas), _WEIGHTS // (self._projected.size + 1)):
                weights = shrink[:, some, None] * self._projected[:, None] * self.problem.scale
                outputs[some, block] = base + np.tensordot(H, weights, axes=1).transpose(1, 0, 2)
            variances[:, block] = np.vecdot(terms, terms) + (np.square(H, out=H) @ shrink).T
        return lambda k: left_out_of_ridge(rows.Y - outputs[k], rows.weight * variances[k])

    def _groups_left_out(self, rows: Rows, alphas: Array) -> Callable[[int], LeftOut]:
        base, terms, H = self.problem.features(rows.X)
        H = H @ self._directions

        def at(place: int) -> LeftOut:
            shrink = 1 / (self._strengths + alphas[place])
            residuals = rows.Y - base - H @ (shrink[:, None] * self._projected) * self.problem.scale
            felt = self._strengths * shrink > _FELT
            F = np.hstack([terms, H[:, felt] * np.sqrt(shrink[felt])])
            return groups_left_out(rows, residuals, F)

        return at

    def generalized_choice(self) -> float:
        """The alpha by generalised cross-validation, which needs no rows, only their equations."""
        problem, alphas = self.problem, self.alphas
        shrink = 1 / (self._strengths[:, None] + alphas)
        free = problem.equations.n_rows - len(problem.tail) - self._strengths @ shrink
        image, targets = problem.factor @ self._directions, problem.targets
        misses = (targets - image @ (own[:, None] * self._projected) for own in shrink.T)
        errors = np.array([(miss**2).sum(axis=0) for miss in misses]) + problem.unreachable
        relative = (errors / np.where(errors[0] > 0, errors[0], 1.0)).mean(axis=1)
        # With under one degree of freedom left, the quotient says nothing.
        return float(alphas[np.where(free >= 1, relative / free.clip(1) ** 2, np.inf).argmin()])
