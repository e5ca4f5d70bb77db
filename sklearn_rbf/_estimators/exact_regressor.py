"""What the regressors with a unit on every sample share: residuals and standard deviations."""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.exact.error_bars import ErrorBars
from sklearn_rbf._methods.exact.regularization import FullFit
from sklearn_rbf._tuning.job import Fit, Job

SOLVER_RULES = {"solver": Rule(("auto", "direct", "patches"))}


class FullRegressor(RBFRegressor):
    _rules = SOLVER_RULES

    def _fit_full(self, rows: Rows, job: Job) -> FullFit:
        raise NotImplementedError

    def _merge(self, rows: Rows, site: Array) -> tuple[Rows, Array]:
        return rows, site

    def _prepare(self, X: Array, Y: Array, weight: Array, job: Job) -> Rows:
        rows, site = self._merge(*prepare_rows(X, Y, weight, job.seed))
        self._site = site
        self._offsets = np.where(site[:, None] < 0, np.nan, Y - rows.Y[site])
        return rows

    def _train(self, rows: Rows, job: Job) -> Fit:
        self._error_bars = ErrorBars(self._fit_full(rows, job))
        return self._error_bars.full.fit

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y, and optionally how wrong each prediction may be.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation about each prediction. It is
            scaled so that 1.96 of them cover 95% of the leave-one-out residuals. The first such
            call costs about two solves, and keeps their matrix.

        Returns
        -------
        y, or (y, std) : ndarrays of shape (n_samples,) or (n_samples, n_outputs)
        """
        network = self._fitted_network()
        values = network.predict(X)
        if not return_std:
            return values
        return values, self._error_bars.deviations(network.check_rows(X)).reshape(values.shape)

    def loo_residuals(self) -> Array:
        """Each training row's y, minus the prediction made without any row at its place.

        The kernel, metric, spread and alpha stay as fitted.

        Returns
        -------
        ndarray shaped like y, in its order
            NaN for rows of zero weight, and where the other rows cannot determine the tail.
        """
        flat = self._fitted_network().flat_output
        if not hasattr(self, "_site"):
            raise ValueError(
                "loo_residuals needs the training rows, which a fit on Dask does not keep. Fit "
                "locally."
            )
        residuals = self._error_bars.residuals[self._site] + self._offsets
        return residuals[:, 0] if flat else residuals
