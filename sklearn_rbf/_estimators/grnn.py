"""Normalised kernel averages."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier

from sklearn_rbf._compute.kernel import Kernel, as_kernel
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._estimators.spread_warnings import warn_if_too_narrow
from sklearn_rbf._methods.kernel_average import least_spread, train_kernel_average
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job, is_auto


def _fading_kernel(kernel: str | Kernel) -> Kernel:
    """The record for a `kernel` parameter, which must fade with distance."""
    record = as_kernel(kernel)
    if not record.formula.decays:
        fading = ", ".join(repr(name) for name, profile in PROFILES.items() if profile.decays)
        raise ValueError(
            f"The {record.name!r} kernel grows with distance, but an average must count near rows "
            f"the most. Use one of {fading}."
        )
    return record


class _KernelAverage(RBFEstimator):
    def __init__(
        self,
        *,
        kernel: str | Kernel = "auto",
        metric: Any = "auto",
        spread: float | str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.metric = metric
        self.spread = spread
        self.random_state = random_state
        self.verbose = verbose

    def _train(self, rows: Rows, job: Job) -> Fit:
        return train_kernel_average(
            rows,
            job,
            kernel=_fading_kernel(self.kernel),
            metric=self._effective_metric(),
            spread=self.spread,
            as_shares=is_classifier(self),
        )

    def _warn_about_spread(self, network: RBFNetwork, rows: Rows) -> None:
        """Narrow units may suit an average, but not ones so narrow that it is only steps."""
        if is_auto(self.spread) or not isinstance(network, SingleNetwork):
            return
        layer = network.layer
        if layer.spreads < 0.99 * least_spread(rows.X, layer.input_map, layer.kernel):
            warn_if_too_narrow(replace(layer, mass=None), rows.X)


class GRNNRegressor(RBFRegressor, _KernelAverage):
    """The general regression network: the activation-weighted mean of the training targets.

    This is the Nadaraya-Watson estimator, and MATLAB's ``newgrnn``. Predictions never leave the
    range of y, and far from the data they are the nearest row's.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        A profile that fades with distance; "auto" is the Gaussian.
    metric : str or array-like, default="auto"
        The input map. "auto" chooses by validation, but is "euclidean" with a numeric `spread`.
    spread : float or "auto", default="auto"
        The width of every unit; "auto" has the least leave-one-out error. MATLAB's spread divided
        by ``sqrt(ln 2)`` is this one.
    random_state : int, RandomState, Generator or None, default=0
        Draws the rows that are validated on.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, metric_, spread_
        The choices. Passing them back gives the same model.
    n_centers_ : int
    centers_ : ndarray of shape (n_centers_, n_features)
        The distinct training rows.
    spreads_ : ndarray of shape (n_centers_,)
    weights_ : ndarray of shape (n_centers_,) or (n_centers_, n_outputs)
        The target at each centre.
    intercept_ : float or ndarray of shape (n_outputs,)
        Zero.

    Examples
    --------
    >>> from sklearn_rbf import GRNNRegressor
    >>> model = GRNNRegressor(spread=1.0).fit([[0.0], [2.0]], [10.0, 20.0])
    >>> model.predict([[1.0], [1000.0]])
    array([15., 20.])
    """


class PNNClassifier(RBFClassifier, _KernelAverage):
    """The probabilistic network: the class with the largest sum of activations.

    This is the Parzen classifier, and MATLAB's ``newpnn``. Probabilities are the classes' shares of
    the activations, calibrated by leave-one-out in a way that keeps their order.

    Parameters
    ----------
    kernel, metric, random_state, verbose
        As in `GRNNRegressor`.
    spread : float or "auto", default="auto"
        The width of every unit; "auto" has the least leave-one-out log loss.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_, kernel_, metric_, spread_, n_centers_, centers_, spreads_, intercept_
        As in `GRNNRegressor`.
    weights_ : ndarray of shape (n_centers_, n_classes)
        The share of each class at each centre.

    Examples
    --------
    >>> from sklearn_rbf import PNNClassifier
    >>> model = PNNClassifier().fit([[0], [1], [5], [6]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [4]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        kernel: str | Kernel = "auto",
        metric: Any = "auto",
        spread: float | str = "auto",
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            kernel=kernel, metric=metric, spread=spread, random_state=random_state, verbose=verbose
        )
        self.class_weight = class_weight
