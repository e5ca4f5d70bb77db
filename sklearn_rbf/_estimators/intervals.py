"""The predictions of regressors, with how wrong they may be."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.parameters import COUNT


class IntervalPredictor(RBFEstimator):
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


class PosteriorPredictor(IntervalPredictor):
    """For a network that is also a Gaussian process."""

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        include_noise: bool = True,
    ) -> Any:
        """Predict y, and optionally how wrong the predictions may be.

        The first call for either costs about three solves, and keeps the matrix of one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the deviation about each prediction. It is scaled so that 1.96 of them
            cover 95% of new observations.
        return_cov : bool, default=False
            Return the covariance instead, as (n_samples, n_samples[, n_outputs]).
        include_noise : bool, default=True
            Whether these describe a new observation of typical weight, or the surface itself.

        Returns
        -------
        y, (y, std) or (y, cov) : ndarrays
        """
        network = self._fitted_network()
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both; one holds the other.")
        if return_cov:
            return network.foresee(X, lambda own: own.covariances(), bool(include_noise), axis=2)
        if return_std:
            return network.foresee(X, lambda own: own.deviations(), bool(include_noise))
        return network.predict(X)

    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        include_noise: bool = True,
    ) -> Array:
        """Draw from the distribution that `predict` describes with `return_cov`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=0
        include_noise : bool, default=True
            Whether to draw observations, or the surface itself.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
        """
        COUNT.check("n_samples", n_samples)
        is_generator = hasattr(random_state, "standard_normal")
        rng: Any = random_state if is_generator else check_random_state(random_state)
        network = self._fitted_network()
        return network.foresee(X, lambda own: own.draws(n_samples, rng), bool(include_noise))[1]
