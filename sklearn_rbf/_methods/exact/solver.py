"""What the solvers of a unit on every sample have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows, WithoutCaches
from sklearn_rbf._network import Posterior, RBFNetwork
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job, Kriging
from sklearn_rbf._tuning.request import Setting
from sklearn_rbf._tuning.validation import HeldOut

# An interpolant must meet its data to this share of y's standard deviation.
EXACT = 1e-6
# A smoother promises no exactness, but rounding must stay below what a plot would show.
_ROUGHLY = 1e-3
# Noise for each equation, at the level of a flat kernel's rounding. Smooth data are still met.
_JITTERS = np.array([2e-16, 1e-14])


@dataclass(eq=False)
class ExactSolver(WithoutCaches, ABC):
    """Solves when it is made. A copy drops the factors, and makes them again if it needs them."""

    name: ClassVar[str]

    rows: Rows
    job: Job
    setting: Setting
    n_centers: int
    tunes_alpha: bool = False  # whether the solver may improve on the setting's
    network: RBFNetwork = field(init=False)

    def __post_init__(self) -> None:
        self.network = self.solve()

    @staticmethod
    @abstractmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        """Refuse before tuning what could not be solved after it."""

    @abstractmethod
    def solve(self) -> RBFNetwork:
        """Raises `Unsolvable` if rounding defeats it."""

    @abstractmethod
    def left_out(self, n_rows: int) -> LeftOut:
        """For at least this many of the first rows."""

    @abstractmethod
    def smoother(self, X: Array) -> Array:
        """The (n_queries, n_rows) map from the rows' y to the network's outputs at X."""

    def left_out_variances(self, n_rows: int) -> Array:
        """Of the residuals of `left_out`, with their own noise, on the scale of `posterior`."""
        posterior, precisions = self.posterior(), np.empty(n_rows)
        for rows, sites in posterior.neighbourhoods(posterior.layer.units.centers[:n_rows]):
            precisions[rows] = posterior.factored(sites)[0].precisions()[sites.searchsorted(rows)]
        return np.abs(1 / precisions)

    def posterior(self) -> Posterior:
        """Of each place's neighbours alone, unless the solver can afford more."""
        return self._posterior(self.rows.X, self.rows.weight, is_local=True)

    def typical_noise(self) -> float:
        """That of a new row. A geometric mean moves smoothly with the mix of weights."""
        return self.setting.alpha / np.exp(np.log(self.rows.weight).mean())

    def _posterior(self, sites: Array, weight: Array, *, is_local: bool) -> Posterior:
        setting = self.setting
        return Posterior(setting.layer(sites), setting.degree, setting.alpha / weight, is_local)

    @property
    def level(self) -> Array:
        """The mean of y, if the tail can carry it. It is kept out of a solve, with its rounding."""
        return self.rows.y_moments[0] * (self.setting.degree >= 0)

    @property
    def keeps_rows(self) -> bool:
        """Whether a pickle keeps the rows, because they are small beside the network."""
        return True

    def held_out(self) -> HeldOut:
        left = self.left_out(len(self.job.validation(self.rows).scored(budget.SCORED_ROWS)))
        return self.job.validation(self.rows.head(len(left.residuals))).held_out(left)


class Unsolvable(ValueError):
    """Rounding defeats the system: the kernel is too flat for these rows."""


def steadied[Result](
    attempt: Callable[[float | None], Result], setting: Setting, count: int
) -> Result:
    """With the least jitter that lets Cholesky solve `count` equations; or with None, for LDL'."""
    formula = setting.kernel.formula
    if formula.definite and setting.degree >= formula.min_degree:
        for jitter in (0.0, *_JITTERS * count)[: 1 + 2 * formula.has_width]:
            with suppress(Unsolvable):
                return attempt(jitter)
    return attempt(None)


def tolerance(smoothed: bool) -> float:
    return _ROUGHLY if smoothed else EXACT


def require_exact(rows: Rows, misses: Array, *, smoothed: bool = False) -> None:
    """Raise `Unsolvable` unless the (n, n_outputs) `misses` of the equations are negligible."""
    mean, scale = rows.y_moments
    worst = (np.abs(misses).max(axis=0) / (scale + 1e-8 * np.abs(mean))).max()
    if not worst <= tolerance(smoothed):
        raise Unsolvable(f"misses its own data by {worst:.2g} of y's standard deviation")


class GivenRows(NamedTuple):
    """How each of the caller's rows stands to the prepared ones."""

    site: Array
    share: Array  # of its site's weight
    is_held: Array  # whether the site is left out with it
    offsets: Array  # of its y from the site's


@dataclass(frozen=True, eq=False)
class Solved(WithoutCaches):
    """What an estimator keeps of a solve. The system is factored again when it is needed.

    Unless the solver `keeps_rows`, a pickle has the answers in place of the solver.
    """

    solver: ExactSolver
    sites: GivenRows | None = None

    def __getstate__(self) -> dict[str, Any]:
        if "solver" in vars(self) and self.solver.keeps_rows:
            return super().__getstate__()
        return {"given_residuals": self.given_residuals}

    @cached_property
    def given_residuals(self) -> Array | None:
        """For the rows as they were given, if those are known."""
        if self.sites is None:
            return None
        site, _, is_held, offsets = self.sites
        left = copy(self.solver).left_out(len(self.solver.rows))  # which uses up a factor
        return left.residuals[site] * is_held + offsets

    def matrix(self, X: Array) -> Array:
        """The map from the given rows' y to the outputs at checked rows."""
        if "solver" not in vars(self) or self.sites is None:
            raise ValueError(
                "interpolation_matrix needs the training rows, which neither a fit on Dask nor a "
                "pickle with capped centres keeps. Fit again, locally."
            )
        require_memory(
            32.0 * len(X) * len(self.sites.site),
            f"An interpolation matrix for {len(X):,} rows",
            "Ask for fewer rows at a time.",
        )
        matrix, weight = self.solver.smoother(np.asarray(X, float)), self.solver.rows.weight
        if self.solver.setting.degree >= 0:  # y's level is kept out, as in the solve
            matrix += np.outer(1 - matrix.sum(axis=1), weight / weight.sum())
        return matrix[:, self.sites.site] * self.sites.share

    def kriging(self) -> tuple[HeldOut, Kriging]:
        """What the uncertainty is calibrated on. A copy of the solver frees its matrix again."""
        solver = copy(self.solver)
        held = solver.held_out()
        count = min(held.index.max() + 1, budget.SCORED_ROWS)
        left = solver.left_out(count).residuals[:count], solver.left_out_variances(count)[:count]
        kriging = Kriging(solver.posterior(), solver.typical_noise(), *left)
        return held.within(np.arange(count)), kriging
