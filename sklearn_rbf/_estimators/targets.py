"""Regressors' options for how y is read: Huber's loss, and the log link."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.huber import huber_weights
from sklearn_rbf._methods.log_link import gain_to_mean
from sklearn_rbf._network import ExpNetwork
from sklearn_rbf._tuning.job import Fit, Job


@dataclass(eq=False, repr=False, kw_only=True)
class ChoiceOfLoss(RBFRegressor):
    loss: str = "squared_error"

    def _prepare(
        self, X: Array, y: Any, Y: Array, weight: Array, groups: Any, job: Job, **merging: Any
    ) -> tuple[Rows, Array]:
        rows, site = super()._prepare(X, y, Y, weight, groups, job, **merging)
        if self.loss != "huber":
            return rows, site
        request, method = self._request(), None
        if not (request.is_self_tuned or request.safeguard or request.alpha is None):
            method = partial(self._train, request=request, job=job.quiet)
        weight = huber_weights(rows.X[site], Y, weight, job, method)
        return super()._prepare(X, y, Y, weight, groups, job, **merging)


@dataclass(eq=False, repr=False, kw_only=True)
class ChoiceOfLink(RBFRegressor):
    """Under the log link everything is fitted to log y, and only the last network knows of y."""

    link: str = "identity"

    def _check_training_data(self, *data: Any, **options: Any) -> tuple[Array, Array, Array]:
        X, y, weight = super()._check_training_data(*data, **options)
        if self.link != "log":
            return X, y, weight
        if (least := y[weight > 0].min()) <= 0:
            raise ValueError(
                f"link='log' needs every y above zero, and the least is {least:.3g}. Use "
                "link='identity', or add a constant to y."
            )
        return X, np.log(np.where(y > 0, y, 1.0)), weight

    def _trained(self, rows: Rows, job: Job) -> Fit:
        fit = super()._trained(rows, job)
        if self.link == "log":
            # An interpolant meets its data, and given numbers make the textbook model.
            is_free = "safeguard" in fit.chosen and self._request().alpha != 0
            self._gain = gain_to_mean(fit.held_out()) if is_free else np.ones(rows.Y.shape[1])
        return fit

    def _labelled(self, network: Any, flat_output: bool) -> Any:
        if self.link == "log":
            network = ExpNetwork(network, self.__dict__.pop("_gain"))
        return super()._labelled(network, flat_output)
