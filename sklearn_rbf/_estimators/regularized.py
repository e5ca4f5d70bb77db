"""The regularization network."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.exact_regressor import ExactParameters, ExactRegressor
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.targets import ChoiceOfLink, ChoiceOfLoss
from sklearn_rbf._methods.exact.regularization import fit_exact
from sklearn_rbf._methods.exact.solver_choice import SOLVERS
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _Regularized(ExactParameters):
    alpha: float | str = "auto"
    max_centers: int | str = "auto"

    _rules = {
        "solver": Rule(("auto", *SOLVERS)),
        "gradient_weight": Rule(("auto",), above=0, array=True),
    }

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_exact(rows, request, job)


@dataclass(eq=False, repr=False, kw_only=True)
class RegularizedRBF(ChoiceOfLoss, ChoiceOfLink, ExactRegressor, _Regularized):
    """A unit on every sample, smoothed: kernel ridge regression or kriging that tunes itself.

    It minimises the weighted sum of squared errors plus `alpha` times the kernel's smoothness norm.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        "auto" chooses by leave-one-out error, or is the Gaussian if `spread` is a number.
    spread : float or "auto", default="auto"
        The units' width, a length after the metric; ``gamma ** -0.5`` of `KernelRidge`.
    alpha : float or "auto", default="auto"
        The penalty, as in `KernelRidge`; ``smoothing`` of SciPy. The tail is not penalised.
    degree : int or "auto", default="auto"
        Of the polynomial tail; -1 is none. "auto" is the least that the kernel needs, and at
        least 0.
    metric : str, array or another model's ``metric_``, default="auto"
        "euclidean", "standardized", a learned "diagonal", "full" or "warped" map, a multiplier per
        feature, or a matrix applied as ``X @ metric``. "auto" chooses among the linear maps, or is
        "euclidean" if `spread` is a number.
    max_centers : int or "auto", default="auto"
        Use at most this many units. "auto" caps them only where no other solver would finish in a
        few minutes.
    solver : {"auto", "direct", "iterative", "patches", "capped"}, default="auto"
        One dense solve; the same model by conjugate gradients, in linear memory; blended local
        solves; or least squares on `max_centers` units. "auto" goes by the size of the data.
    gradient_weight : float, array of shape (n_features,) or "auto", default="auto"
        Multiplies the squared errors of the `gradients` given to `fit`. "auto" finds the noise in
        each feature's slopes, or is 1 if `alpha` is a number.
    loss : {"squared_error", "huber"}, default="squared_error"
        "huber" keeps wrong values of y from pulling the fit. Its threshold comes from the data.
    link : {"identity", "log"}, default="identity"
        "log" fits the logarithm of a positive y. Predictions, gradients and intervals are in y's
        units.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState or None, default=0
        Orders the rows, and so picks those that tuning validates on, and any capped centres.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, spread_, alpha_, degree_, metric_, solver_, n_centers_, gradient_weight_
        What was chosen. Passing them back (``n_centers_`` as `max_centers`) gives the same model.
    centers_, spreads_, weights_, intercept_
        The units, unless the solver is "patches".

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_rbf import RegularizedRBF
    >>> X, y = make_friedman1(400, noise=0.5, random_state=0)
    >>> model = RegularizedRBF().fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.97
    True
    >>> mean, std = model.predict(X[200:], return_std=True)
    """

    gradient_weight: float | ArrayLike | str = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class RegularizedRBFClassifier(RBFClassifier, _Regularized):
    """`RegularizedRBF` on one-hot targets, tuned by log loss, with calibrated probabilities.

    Parameters
    ----------
    kernel, spread, alpha, degree, metric, max_centers, solver
        As for `RegularizedRBF`.
    categorical_features, cv, random_state, verbose
        Likewise.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights, in training and in calibration.

    Attributes
    ----------
    classes_ : ndarray
    network_ : RBFNetwork
    kernel_, spread_, alpha_, degree_, metric_, solver_, n_centers_
        What was chosen. Passing them back gives the same model.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rbf import RegularizedRBFClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> RegularizedRBFClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """
