"""What the regressors with a unit on every sample share."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._data.as_numbers import check_magnitude, check_values
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.parameters import COUNT
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.exact.regularization import fit_exact
from sklearn_rbf._methods.exact.slopes.hermite import fit_slopes
from sklearn_rbf._methods.exact.slopes.observations import SlopedRows
from sklearn_rbf._methods.exact.solver import GivenRows
from sklearn_rbf._methods.log_link import gain_to_mean
from sklearn_rbf._network import ExpNetwork, GatedNetwork
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request, is_auto


@dataclass(eq=False, repr=False, kw_only=True)
class ExactParameters(UnitParameters):
    """For a unit on every sample.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        "auto" chooses by leave-one-out error, or is the Gaussian if `spread` is a number.
    degree : int or "auto", default="auto"
        Of the polynomial tail; -1 is none. "auto" is the least that the kernel needs, and at
        least 0.
    metric : str, array or another model's ``metric_``, default="auto"
        "euclidean", "standardized", a learned "diagonal", "full" or "warped" map, a multiplier per
        feature, or a matrix applied as ``X @ metric``. "auto" chooses among the linear maps, or is
        "euclidean" if `spread` is a number.
    """

    spread: float | str = "auto"
    degree: int | str = "auto"
    solver: str = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class ExactRegressor(RBFRegressor, ExactParameters):
    """Under the log link everything is fitted to log y, and only the last network knows of y.

    Parameters
    ----------
    link : {"identity", "log"}, default="identity"
        "log" fits the logarithm of a positive y. Predictions, gradients and intervals are in y's
        units.
    """

    link: str = "identity"

    _gradients: Any = field(default=None, init=False)  # only during a fit

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
    ) -> Self:
        """Fit the network. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of two is the same as a repeated row, and zero leaves a row out.
        groups : array-like of shape (n_samples,), optional
            The batch, subject or hole of each row. Automatic choices and the error bars then aim
            at groups that the model has not seen; with `gradients`, only the error bars do.
        gradients : array-like of shape (n_samples, [n_outputs,] n_features), optional
            Observed slopes of y, as `predict_gradient` returns them; NaN where there is none.
        """
        self._gradients = gradients
        try:
            return super().fit(X, y, sample_weight, groups)
        finally:
            del self._gradients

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

    def _may_encode_y(self) -> bool:
        return self._gradients is None and super()._may_encode_y()

    def _with_slopes(self, rows: Rows, site: Array, slopes: Array, weight: Array) -> SlopedRows:
        return SlopedRows.merged(rows, site, slopes, weight)

    def _merge(self, rows: Rows, site: Array) -> tuple[Rows, Array]:
        return rows, site

    def _prepare(
        self, X: Array, y: Any, Y: Array, weight: Array, groups: Any, job: Job, **merging: bool
    ) -> tuple[Rows, Array]:
        # With no penalty there can be only one unit at a place, whichever groups have rows there.
        is_exact = vars(self).get("alpha", 0) == 0
        prepared = super()._prepare(X, y, Y, weight, groups, job, merge_groups=is_exact)
        rows, site = self._merge(*prepared)
        if self._gradients is not None:
            slopes = self._check_gradients(X, Y, rows)
            if not np.isnan(slopes[weight > 0]).all():
                rows = self._with_slopes(rows, site, slopes, weight)
        offsets = np.where(site[:, None] < 0, np.nan, Y - rows.Y[site])
        # A place that groups share is still met without any one of them.
        is_held = rows.group[site, None] < len(X)
        self._sites = GivenRows(site, weight / rows.weight[site], is_held, offsets)
        return rows, site

    def _check_gradients(self, X: Array, Y: Array, rows: Rows) -> Array:
        """The slopes of `Y` along each of the prepared columns; none at a gap or for a category."""
        slopes = check_values(self._gradients, "gradients", gaps=True, allow_nd=True)
        shape = (*Y.shape, X.shape[1])
        flat = tuple(size for size in shape[1:] if size > 1)  # axes of one may be left out
        if slopes.shape not in (shape, (len(Y), *flat), X.shape * (Y.shape[1] == 1)):
            expected = X.shape if Y.shape[1] == 1 else shape
            raise ValueError(
                f"gradients has shape {slopes.shape}, expected {expected}: a slope for each row, "
                "output and feature. Use NaN where there is none."
            )
        check_magnitude(gradients=slopes)
        known = np.full((*Y.shape, rows.X.shape[1]), np.nan)
        known[:, :, : X.shape[1]] = np.where(np.isnan(X[:, None]), np.nan, slopes.reshape(shape))
        known[:, :, list(self._encoding.categorical) if self._encoding else []] = np.nan
        return known / np.exp(Y[:, :, None]) if self.link == "log" else known

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        if isinstance(rows, SlopedRows):
            weight = vars(self).get("gradient_weight", "auto")
            return fit_slopes(rows, request, job, None if is_auto(weight) else weight)
        return fit_exact(rows, request, job, may_cap="max_centers" in vars(self))

    def _trained(self, rows: Rows, job: Job) -> Fit:
        fit = super()._trained(rows, job)
        self._state = replace(fit.state, sites=self.__dict__.pop("_sites", None))
        self._ridge = fit.ridge
        if isinstance(rows, SlopedRows):  # which may rightly lead far beyond the range of y
            fit = replace(fit, network=replace(fit.network, output_limits=None))
        if self.link == "log":
            # An interpolant meets its data, and given numbers make the textbook model.
            is_free = "safeguard" in fit.chosen and self._request().alpha != 0
            gain = gain_to_mean(fit.held_out()) if is_free else np.ones(rows.Y.shape[1])
            fit = replace(fit, network=ExpNetwork(fit.network, gain))
        return fit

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

    def interpolation_matrix(self, X: ArrayLike) -> Array:
        """The matrix that takes training targets to predictions at X.

        New values on the same sites then cost one product, with the kernel, metric, spread and
        alpha as fitted. Unlike a self-tuned `predict`, it does not level off beyond the range of y.

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
            Its columns are in the order of the rows given to `fit`.
        """
        network = self._fitted_network()
        if isinstance(network, ExpNetwork):
            raise ValueError(
                "Under link='log' predictions are not linear in y. Fit log y with link='identity'."
            )
        return network.answer(self._matrix, X)

    def _matrix(self, X: Array) -> Array:
        """The solver's map, mixed with that of any linear part as the network mixes them."""
        network, state = self._fitted_network(), self._state
        X = network.input_limits(X) if network.input_limits else X
        matrix = state.matrix(X)
        if self._ridge is None:
            return matrix
        (count, alpha), share = self._ridge, network.shares[-1, 0]
        if isinstance(network, GatedNetwork):
            share = share + (1 - share) * network.far_share * network.outskirts(X)
        rows, linear = state.solver.rows.head(count), network.members[-1]
        Z, at = (linear.layer.input_map(own) - linear.tail.shift for own in (rows.X, X))
        root = np.sqrt(rows.weight)
        U, sizes, V = np.linalg.svd(Z * root[:, None], full_matrices=False)
        ridge = (at @ V.T * sizes / (sizes**2 + alpha)) @ U.T * root + root**2 / (root @ root)
        seen = np.flatnonzero(state.sites.site < count)
        matrix *= 1 - share
        matrix[:, seen] += share * ridge[:, state.sites.site[seen]] * state.sites.share[seen]
        return matrix

    def loo_residuals(self) -> Array:
        """Each training row's y, minus the prediction made without any row at its place.

        If the fit had groups, or `cv`, it is made without the row's whole group or fold. The
        kernel, metric, spread and alpha stay as fitted. Under the log link these are the residuals
        of log y. The iterative solver estimates them.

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
