"""What all regressors share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import validate_data

from sklearn_rbf._data import Array, Rows, warn_user
from sklearn_rbf._data.as_numbers import as_numbers, check_magnitude, check_values, check_weights
from sklearn_rbf._data.table import read_table
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._methods.huber import huber_weights
from sklearn_rbf._network import Encoding, RBFNetwork, is_clean
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.losses import SquaredLoss

# As a share of the weight that a stream has seen.
_STEP = 0.02


class RBFRegressor(MultiOutputMixin, RegressorMixin, RBFEstimator):
    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        job, like = self._job(SquaredLoss()), vars(self).get("network_")
        X, y, weight = self._check_training_data(X, y, sample_weight, like=like)
        fit = self._trained(self._prepare(X, y, y.reshape(len(y), -1), weight, groups, job)[0], job)
        self._store(fit.network, fit.chosen, flat_output=y.ndim == 1)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict y, and optionally how wrong each prediction may be.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the deviation of a new observation about each prediction. It is scaled so
            that 1.96 of them cover 95%.

        Returns
        -------
        y, or (y, std) : ndarrays of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._fitted_network().predict(X, return_std)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.95) -> Array:
        """Bounds that hold a share of new observations, with equal shares below and above.

        They follow the local noise, widen away from the data, and are lopsided if the errors are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.95
            Between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
        """
        return self._fitted_network().predict_interval(X, coverage)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """The derivative of each prediction with respect to each feature, in X's own units.

        It is zero for a category and at a gap.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        return self._fitted_network().gradient(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R squared. Times in y count as seconds, as in `fit`."""
        return super().score(X, as_numbers(y, "y"), as_numbers(sample_weight, "sample_weight"))

    def _check_training_data(
        self, X: Any, y: Any, sample_weight: Any, *, like: RBFNetwork | None = None
    ) -> tuple[Array, Array, Array]:
        if y is None:
            validate_data(self, X, y, skip_check_array=True)  # to refuse it in the usual words
        X = self._read(X, like)
        y = y if is_clean(y) and y.ndim in (1, 2) else check_values(y, "y")
        if len(X) != len(y):
            check_consistent_length(X, y)
        check_magnitude(y=y)
        return X, y, check_weights(sample_weight, len(X))

    def _store(self, network: RBFNetwork, chosen: Chosen, flat_output: bool) -> None:
        self._show(network, chosen, flat_output)
        self.network_ = self._labelled(network, flat_output)


@dataclass(eq=False, repr=False, kw_only=True)
class ChoiceOfLoss(RBFRegressor):
    """A regressor that can bear wrong values of y.

    Parameters
    ----------
    loss : {"squared_error", "huber"}, default="squared_error"
        "huber" keeps wrong values of y from pulling the fit. Its threshold comes from the data.
    """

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


class StreamingRegressor(RBFRegressor):
    """Its state has the `network` so far, and what was `chosen`."""

    _continue: ClassVar[Callable[..., Any]]  # the next state, of (state, batch, request, job)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from the next rows of a stream. If this fails, the estimator is left as it was.

        It may go on from `fit`. The estimator's notes say what the first rows fix.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies a row's squared error, and zero leaves a row out.
        """
        state = vars(self).get("_state")
        with self._fitting(fresh=state is None):
            given, like = X, vars(self).get("network_")
            X, y, weight = self._check_training_data(X, y, sample_weight, like=like)
            if like and like.encoding and like.encoding.categories:
                self._warn_about_new_levels(given, like.encoding)
            Y, is_flat = y.reshape(len(y), -1), like.flat_output if like else y.ndim == 1
            if like and Y.shape[1] != like.n_outputs:
                raise ValueError(
                    f"y has {Y.shape[1]} outputs, but the earlier rows had {like.n_outputs}. "
                    "Give the same outputs, or start again with fit."
                )
            X, ties = self._encoded(X, None, weight, None, 0)
            batch = replace(Rows.of(X, Y, weight), ties=ties).take(weight > 0)
            request = self._request()
            (self._note if state is None else self._note_more)(batch)
            self._state = self._continue(state, batch, request, self._job(SquaredLoss()))
            # Fewer rows than units may well miss most of them, however wide they are.
            if state is None and len(batch) >= (request.n_centers or request.max_centers or 1):
                self._warn_about_spread(self._state.network, batch)
            self._store(self._state.network, self._state.chosen, is_flat)
        return self

    def _note_more(self, batch: Rows) -> None:
        """Renew the typical values whenever the stream has grown by a step."""
        before, added = self._total_weight, batch.weight.sum()
        if log(before + added) // _STEP > log(before) // _STEP:
            X = np.vstack([self._typical, batch.X])
            earlier = np.full(len(self._typical), before / len(self._typical))
            later = batch.weight * max(1, _STEP * before / added)  # for the batches passed over
            self._note(Rows.of(X, X[:, :0], np.r_[earlier, later]))
        self._total_weight = before + added

    def _warn_about_new_levels(self, X: Any, encoding: Encoding) -> None:
        table = read_table(self, X, encoding.categorical, reset=False)
        pairs = zip(encoding.categories, table.levels.values())
        if new := [known.column for known, own in pairs if not set(own.names) <= set(known.levels)]:
            warn_user(
                f"X has values in {table.describe(new)} that the first batch lacked, and they "
                "cannot be told apart. Start with a batch that has every level."
            )
