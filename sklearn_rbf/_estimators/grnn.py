"""Normalised kernel averages."""

from dataclasses import dataclass, replace

from sklearn.base import is_classifier

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._estimators.spread_warnings import warn_if_too_narrow
from sklearn_rbf._methods.kernel_average import fit_kernel_average, least_spread
from sklearn_rbf._network import RBFNetwork, SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _KernelAverage(UnitParameters):
    spread: float | str = "auto"

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_kernel_average(rows, request, job, as_shares=is_classifier(self))

    def _warn_about_spread(self, network: RBFNetwork, rows: Rows) -> None:
        """Narrow units may suit an average, but not ones so narrow that it is only steps."""
        if isinstance(self.spread, str) or not isinstance(network, SingleNetwork):
            return
        layer = network.layer
        bounds = (least_spread(X, layer.input_map, layer.kernel) for X in (rows.X[:64], rows.X))
        if all(layer.spreads < 0.99 * least for least in bounds):  # a few rows usually settle it
            warn_if_too_narrow(replace(layer, mass=None), rows.X)


class GRNNRegressor(RBFRegressor, _KernelAverage):
    """The general regression network: the activation-weighted mean of the training targets.

    This is the Nadaraya-Watson estimator, and MATLAB's ``newgrnn``. Predictions never leave the
    range of y, and far from the data they are the nearest row's.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        A profile that fades with distance; "auto" is the Gaussian.
    spread : float or "auto", default="auto"
        The width of every unit; "auto" has the least leave-one-out error, or log loss. MATLAB's
        spread divided by ``sqrt(ln 2)`` is this one.

    Attributes
    ----------
    kernel_, metric_, spread_
        The choices. Passing them back gives the same model.
    centers_ : ndarray of shape (n_centers_, n_features)
        The distinct training rows.
    weights_, intercept_ : ndarray or float
        The target, or the share of each class, at each centre; and zero.

    Examples
    --------
    >>> from sklearn_rbf import GRNNRegressor
    >>> model = GRNNRegressor(spread=1.0).fit([[0.0], [2.0]], [10.0, 20.0])
    >>> model.predict([[1.0], [1000.0]])
    array([15., 20.])
    """


@dataclass(eq=False, repr=False, kw_only=True)
class PNNClassifier(RBFClassifier, _KernelAverage, like=GRNNRegressor):
    """The probabilistic network: the class with the largest sum of activations.

    This is the Parzen classifier, and MATLAB's ``newpnn``. Probabilities are the classes' shares of
    the activations, calibrated by leave-one-out in a way that keeps their order.

    Examples
    --------
    >>> from sklearn_rbf import PNNClassifier
    >>> model = PNNClassifier().fit([[0], [1], [5], [6]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [4]]).tolist()
    ['low', 'high']
    """
