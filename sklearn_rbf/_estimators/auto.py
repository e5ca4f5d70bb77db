"""The blend that leaves nothing to choose."""

from dataclasses import dataclass

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.targets import ChoiceOfLoss
from sklearn_rbf._methods.blend.members import fit_blend
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _Auto(RBFEstimator):
    effort: float = 1.0

    _rules = {"effort": Rule(above=0, at_most=100)}

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_blend(rows, request, job)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRBFRegressor(ChoiceOfLoss, _Auto):
    """The lowest error with no choices to make: a blend of the networks that suit the data.

    It takes raw columns and any number of rows.

    Parameters
    ----------
    effort : float, default=1.0
        Trades time for error: 0.25 takes about half the time, and 4 about two and a half times.
    loss : {"squared_error", "huber"}, default="squared_error"
        "huber" keeps wrong values of y from pulling the fit. Its threshold comes from the data.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
        The whole blend. Its ``members`` are the networks that it sums.
    members_ : list of str
        What kind of network each member is.
    shares_ : ndarray of shape (n_members,)
        Each member's share of the blend; they sum to one.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_rbf import AutoRBFRegressor
    >>> X, y = make_friedman1(400, noise=0.5, random_state=0)
    >>> AutoRBFRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.97
    True
    """


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRBFClassifier(RBFClassifier, _Auto):
    """`AutoRBFRegressor` for classes: tuned and blended by log loss, and calibrated.

    Parameters
    ----------
    effort
        As for `AutoRBFRegressor`.
    categorical_features, cv, random_state, verbose
        Likewise.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights, in training and in calibration.

    Attributes
    ----------
    classes_ : ndarray
    network_, members_, shares_
        As for `AutoRBFRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rbf import AutoRBFClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> AutoRBFClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """
