"""What all regressors share."""

from __future__ import annotations

from typing import Any, Self

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import validate_data

from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._estimators.base import RBFEstimator, check_magnitude, check_weights
from sklearn_rbf._network.network import is_clean
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.losses import SquaredLoss


class RBFRegressor(MultiOutputMixin, RegressorMixin, RBFEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of two is the same as a repeated row, and zero leaves a row out.

        Returns
        -------
        self
        """
        with self._fitting(fresh=not getattr(self, "warm_start", False)):
            X, y, weight = self._check_training_data(X, y, sample_weight)
            job = self._job(SquaredLoss())
            rows = self._prepare(X, y.reshape(len(y), -1), weight, job)
            fit = self._train(rows, job)
            self._warn_about_spread(fit.network, rows)
            self._store(fit, flat_output=y.ndim == 1)
        return self

    def predict(self, X: Any) -> Array:
        """Predict y, as (n_samples,) or (n_samples, n_outputs)."""
        return self._fitted_network().predict(X)

    def predict_gradient(self, X: Any) -> Array:
        """The derivative of each prediction with respect to each feature, in X's own units.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        return self._fitted_network().gradient(X)

    def _check_training_data(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True
    ) -> tuple[Array, Array, Array]:
        clean = is_clean(X) and is_clean(y) and X.ndim == 2 and y.ndim in (1, 2)
        checks = ({"dtype": float}, {"dtype": float, "ensure_2d": False})
        X, y = validate_data(self, X, y, reset, checks, skip_check_array=clean)
        if len(X) != len(y):
            check_consistent_length(X, y)
        check_magnitude(X=X, y=y)
        return X, y, check_weights(sample_weight, len(X))

    def _prepare(self, X: Array, Y: Array, weight: Array, job: Job) -> Rows:
        return prepare_rows(X, Y, weight, job.seed)[0]

    def _store(self, fit: Fit, flat_output: bool) -> None:
        self._show(fit, flat_output)
        self.network_ = self._labelled(fit.network, flat_output)
