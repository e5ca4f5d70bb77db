"""What the regressors with a unit on every sample share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.intervals import PosteriorPredictor
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._tuning.job import Chosen, Job


@dataclass(eq=False, repr=False, kw_only=True)
class ExactParameters(RBFEstimator):
    kernel: str | Kernel = "auto"
    spread: float | str = "auto"
    degree: int | str = "auto"
    metric: str | ArrayLike | InputMap = "auto"
    solver: str = "auto"


class ExactRegressor(RBFRegressor, PosteriorPredictor):
    def _merge(self, rows: Rows, site: Array) -> tuple[Rows, Array]:
        return rows, site

    def _prepare(
        self, X: Array, y: Any, Y: Array, weight: Array, groups: Any, job: Job, **merging: bool
    ) -> tuple[Rows, Array]:
        # With no penalty there can be only one unit at a place, whichever groups have rows there.
        is_exact = self._request().alpha == 0
        rows, site = self._merge(
            *super()._prepare(X, y, Y, weight, groups, job, merge_groups=is_exact)
        )
        offsets = np.where(site[:, None] < 0, np.nan, Y - rows.Y[site])
        # A place that groups share is still met without any one of them.
        self._sites = site, rows.group[site, None] < len(X), offsets
        return rows, site

    def _store(self, network: RBFNetwork, chosen: Chosen, flat_output: bool) -> None:
        self._state = replace(self._state, sites=self.__dict__.pop("_sites", None))
        super()._store(network, chosen, flat_output)

    def loo_residuals(self) -> Array:
        """Each training row's y, minus the prediction made without any row at its place.

        If the fit had groups, or `cv`, it is made without the row's whole group or fold.

        The kernel, metric, spread and alpha stay as fitted.

        Returns
        -------
        ndarray shaped like y, in its order
            NaN for rows of zero weight, and where the other rows cannot determine the tail.
        """
        flat = self._fitted_network().flat_output
        if (residuals := self._state.given_residuals) is None:
            raise ValueError(
                "loo_residuals needs the training rows, which a fit on Dask does not keep. Fit "
                "locally."
            )
        return (residuals[:, 0] if flat else residuals).copy()
