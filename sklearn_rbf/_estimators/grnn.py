"""Normalised kernel averages."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._estimators.spread_warnings import warn_if_too_narrow
from sklearn_rbf._methods.kernel_average import fit_kernel_average, least_spread
from sklearn_rbf._network import InputMap, RBFNetwork, SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _KernelAverage(RBFEstimator):
    kernel: str | Kernel = "auto"
    metric: str | ArrayLike | InputMap = "auto"
    spread: float | str = "auto"

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_kernel_average(rows, request, job, as_shares=is_classifier(self))

    def _warn_about_spread(self, network: RBFNetwork, rows: Rows) -> None:
        """Narrow units may suit an average, but not ones so narrow that it is only steps."""
        if isinstance(self.spread, str) or not isinstance(network, SingleNetwork):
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
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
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


@dataclass(eq=False, repr=False, kw_only=True)
class PNNClassifier(RBFClassifier, _KernelAverage):
    """The probabilistic network: the class with the largest sum of activations.

    This is the Parzen classifier, and MATLAB's ``newpnn``. Probabilities are the classes' shares of
    the activations, calibrated by leave-one-out in a way that keeps their order.

    Parameters
    ----------
    kernel, metric
        As in `GRNNRegressor`.
    categorical_features, cv, random_state, verbose
        Likewise.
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
