"""What the solvers of a unit on every sample have in common, and their error bars."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows, WithoutCaches
from sklearn_rbf._network import HiddenLayer, RBFNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.interpolation import InterpolationSystem
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Setting
from sklearn_rbf._tuning.validation import HeldOut

# An interpolant must meet its data to this share of y's standard deviation.
EXACT = 1e-6
# A smoother promises no exactness, but rounding must stay below what a plot would show.
_ROUGHLY = 1e-3
# Activations in a block of variances: 16 MB, yet enough rows for BLAS to run at speed.
_VARIANCE_BLOCK = 2**21
# Real residuals have heavy tails, so the scale is matched where intervals are drawn.
_COVERAGE = 0.95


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
    def left_out_variances(self) -> Array:
        """Of every row's held-out residual, with its own noise, on the scale of `variances`."""

    @abstractmethod
    def variances(self, X: Array) -> Array:
        """The kriging variance of the noise-free function at each row, up to one common factor."""

    @property
    def keeps_rows(self) -> bool:
        """Whether a pickle keeps the rows, because any other way to error bars is far larger."""
        return True

    def held_out(self) -> HeldOut:
        left = self.left_out(len(self.job.validation(self.rows).scored(budget.SCORED_ROWS)))
        return self.job.validation(self.rows.head(len(left.residuals))).held_out(left)


def kriging_variances(
    system: InterpolationSystem, layer: HiddenLayer, tail: Tail, X: Array
) -> Array:
    mapped = (layer.input_map(X[b]) for b in row_blocks(len(X), _VARIANCE_BLOCK // len(layer)))
    return np.concatenate([system.variances(Z, tail.matrix(Z)) for Z in mapped])


class Unsolvable(ValueError):
    """Rounding defeats the system: the kernel is too flat for these rows."""


def require_exact(rows: Rows, misses: Array, *, smoothed: bool = False) -> None:
    """Raise `Unsolvable` unless the (n, n_outputs) `misses` of the equations are negligible."""
    mean, scale = rows.y_moments
    worst = (np.abs(misses).max(axis=0) / (scale + 1e-8 * np.abs(mean))).max()
    if not worst <= (_ROUGHLY if smoothed else EXACT):
        raise Unsolvable(f"misses its own data by {worst:.2g} of y's standard deviation")


@dataclass(frozen=True, eq=False)
class ErrorBars(WithoutCaches):
    """Its solver factors the system again on first use, and keeps that until it is pickled.

    Unless the solver `keeps_rows`, a pickle has the answers in place of the solver.
    """

    solver: ExactSolver
    # For each given row: its prepared row, whether that goes out with it, and its y's offset.
    sites: tuple[Array, Array, Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        if "solver" in vars(self) and self.solver.keeps_rows:
            return super().__getstate__()
        return {"given_residuals": self.given_residuals, "deviations": self.deviations}

    @cached_property
    def given_residuals(self) -> Array | None:
        """For the rows as they were given, if those are known."""
        if self.sites is None:
            return None
        site, is_held, offsets = self.sites
        return self.residuals[site] * is_held + offsets

    @cached_property
    def residuals(self) -> Array:
        return self.solver.left_out(len(self.solver.rows)).residuals

    @cached_property
    def deviations(self) -> Callable[[Array], Array]:
        """Of a new observation of typical weight at each row, as (n_samples, n_outputs)."""
        rows = self.solver.rows
        noise = self.solver.setting.alpha / np.median(rows.weight)
        hidden = rows.scatter.sum(axis=0) / rows.weight.sum()  # by averaging repeated rows
        return partial(_deviations, self.solver.variances, noise, self._scale, hidden)

    @cached_property
    def _scale(self) -> Array:
        variances = self.solver.left_out_variances()
        known = (variances > 0) & np.isfinite(self.residuals).all(axis=1)
        if not known.any():  # the tail uses up the rows, so y's own spread is all that is known
            return self.solver.rows.y_moments[1]
        ratios = np.abs(self.residuals[known]) / np.sqrt(variances[known, None])
        # A new row is one more draw, which puts the quantile a little higher.
        level = min(1.0, _COVERAGE * (1 + 1 / len(ratios)))
        scale = np.quantile(ratios, level, axis=0) / ndtri((1 + _COVERAGE) / 2)
        return scale * self.solver.rows.group_allowance


def _deviations(
    variances: Callable[[Array], Array], noise: float, scale: Array, hidden: Array, X: Array
) -> Array:
    return np.hypot(np.sqrt(variances(X)[:, None] + noise) * scale, np.sqrt(hidden))
