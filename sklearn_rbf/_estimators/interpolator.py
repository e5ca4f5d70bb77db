"""The network that passes through every point."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._estimators.exact_regressor import FullRegressor
from sklearn_rbf._methods.exact.near_repeats import merge_near_repeats
from sklearn_rbf._methods.exact.regularization import FullFit, fit_full
from sklearn_rbf._methods.exact.solver_choice import plan_solve
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.kernel_search.stages import Wishes
from sklearn_rbf._tuning.setting import EXACT


class RBFInterpolator(FullRegressor):
    """Exact interpolation of scattered data, with a unit on every sample.

    Repeated points, and points too close to tell apart, count once with their weighted mean of y.
    For noisy data use `RegularizedRBF`.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        "auto" chooses by leave-one-out error, or is the Gaussian if `spread` is a number.
    spread : float or "auto", default="auto"
        The units' width, a length after the metric; ``1 / epsilon`` of SciPy.
    degree : int or "auto", default="auto"
        Of the polynomial tail; -1 is none. "auto" is the least that the kernel needs, and at
        least 0.
    metric : str, array or another model's ``metric_``, default="auto"
        "euclidean", "standardized", a learned "diagonal", "full" or "warped" map, a multiplier per
        feature, or a matrix applied as ``X @ metric``. "auto" chooses among the linear maps, or is
        "euclidean" if `spread` is a number.
    solver : {"auto", "direct", "patches"}, default="auto"
        One dense solve, or blended local ones. "auto" takes patches beyond 8,000 rows in up to
        three dimensions.
    random_state : int, RandomState or None, default=0
        Orders the rows, and so picks those that tuning validates on.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, spread_, degree_, metric_, solver_, n_centers_
        What was chosen. Passing them back gives the same model.
    centers_, spreads_, weights_, intercept_
        The units, unless the solver is "patches".

    Examples
    --------
    >>> from sklearn_rbf import RBFInterpolator
    >>> corners = [[0, 0], [1, 0], [0, 1], [1, 1]]
    >>> model = RBFInterpolator().fit(corners, [100, 100, 101, 101])
    >>> model.predict([[0, 1], [0.5, 0.5]]).round(6)
    array([101. , 100.5])
    """

    def __init__(
        self,
        *,
        kernel: Any = "auto",
        spread: float | str = "auto",
        degree: int | str = "auto",
        metric: Any = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.spread = spread
        self.degree = degree
        self.metric = metric
        self.solver = solver
        self.random_state = random_state
        self.verbose = verbose

    def _wishes(self) -> Wishes:
        return Wishes(self.kernel, self._effective_metric(), self.spread, 0.0, self.degree)

    def _merge(self, rows: Rows, site: Array) -> tuple[Rows, Array]:
        plan_solve(rows, self._wishes(), self.solver)  # refuses before the neighbour search
        rows, place = merge_near_repeats(rows)
        apart = np.sqrt(rows.scatter / rows.weight[:, None])
        if disagreeing := np.count_nonzero((apart > EXACT * rows.y_moments[1]).any(axis=1)):
            warnings.warn(
                f"Repeated points disagree about y at {disagreeing:,} of {len(rows):,} places, so "
                "the interpolant passes through their mean. If y is noisy, use RegularizedRBF.",
                stacklevel=4,
            )
        return rows, np.where(site < 0, -1, place[site])

    def _fit_full(self, rows: Rows, job: Job) -> FullFit:
        full = fit_full(rows, job, self._wishes(), solver=self.solver)
        del full.fit.chosen["alpha"]
        return full
