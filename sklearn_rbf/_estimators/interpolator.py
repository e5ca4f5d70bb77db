"""The network that passes through every point."""

from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows, warn_user
from sklearn_rbf._estimators.exact_regressor import ExactRegressor
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._methods.exact.near_repeats import merge_near_repeats
from sklearn_rbf._methods.exact.slopes.observations import SlopedRows
from sklearn_rbf._methods.exact.solver import EXACT, Unsolvable
from sklearn_rbf._methods.exact.solver_choice import choose_solver
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request

# Shares of the data's range. The roughest kernel resolves about the second, at worst the third.
_RESOLUTIONS = (0.0, 1e-10, 1e-7)


class RBFInterpolator(ExactRegressor):
    """Exact interpolation of scattered data, with a unit on every sample.

    Repeated points, and points too close to tell apart, count once with their weighted mean of y.
    For noisy data use `RegularizedRBF`.

    Parameters
    ----------
    spread : float or "auto", default="auto"
        The units' width, a length after the metric; ``1 / epsilon`` of SciPy.
    solver : {"auto", "direct", "iterative", "patches"}, default="auto"
        One dense solve; the same model by conjugate gradients, in linear memory; or blended local
        solves. For many rows "auto" takes patches in up to three dimensions, and iterates in more.

    Attributes
    ----------
    kernel_, spread_, degree_, metric_, solver_, n_centers_
        What was chosen. Passing them back gives the same model.

    Examples
    --------
    >>> from sklearn_rbf import RBFInterpolator
    >>> corners = [[0, 0], [1, 0], [0, 1], [1, 1]]
    >>> model = RBFInterpolator().fit(corners, [100, 100, 101, 101])
    >>> model.predict([[0, 1], [0.5, 0.5]]).round(6)
    array([101. , 100.5])
    """

    _rules = {"solver": Rule(("auto", "direct", "iterative", "patches"))}

    def _takes_gaps(self, n_columns: int | None = None) -> bool:
        return False

    def _request(self) -> Request:
        return Request.parse(**vars(self), alpha=0.0)

    def _fit(self, *data: Any) -> None:
        """Where no kernel can tell some points apart, they count as repeats."""
        for resolution in _RESOLUTIONS:
            self._resolution = resolution
            try:
                return super()._fit(*data)
            except Unsolvable:
                if resolution == _RESOLUTIONS[-1] or not self._request().chooses_kernel:
                    raise

    def _merge(self, rows: Rows, site: Array) -> tuple[Rows, Array]:
        # This refuses what is too large before the neighbour search.
        choose_solver(rows, self._request(), may_cap=False)
        rows, place = merge_near_repeats(rows, self._resolution)
        apart = np.sqrt(rows.scatter / rows.weight[:, None])
        _warn_of_means("y", np.flatnonzero((apart > EXACT * rows.y_moments[1]).any(axis=1)), rows)
        return rows, np.where(site < 0, -1, place[site])

    def _with_slopes(self, rows: Rows, site: Array, slopes: Array, weight: Array) -> SlopedRows:
        rows = super()._with_slopes(rows, site, slopes, weight)
        apart = np.abs(slopes - rows.slopes[site]) * rows.lengths / rows.y_moments[1][:, None]
        _warn_of_means("gradients", site[(apart > EXACT).any(axis=(1, 2)) & (weight > 0)], rows)
        return rows

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        fit = super()._train(rows, request, job)
        del fit.chosen["alpha"]
        fit.chosen.pop("gradient_weight", None)
        return fit


def _warn_of_means(what: str, sites: Array, rows: Rows) -> None:
    if len(sites):
        warn_user(
            f"Repeated points disagree about {what} at {len(set(sites)):,} of {len(rows):,} "
            "places, so the interpolant passes through their mean. If y is noisy, use "
            "RegularizedRBF."
        )
