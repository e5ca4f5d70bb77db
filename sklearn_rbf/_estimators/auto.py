"""The blend that leaves nothing to choose."""

from __future__ import annotations

from typing import Any

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.blend import fit_auto
from sklearn_rbf._tuning.job import Fit, Job

_RULES = {"effort": Rule(above=0, at_most=100)}


class AutoRBFRegressor(RBFRegressor):
    """The lowest error with no choices to make: a blend of the networks that suit the data.

    It takes raw columns and any number of rows.

    Parameters
    ----------
    effort : float, default=1.0
        Trades time for error: 0.25 takes about half the time, and 4 about two and a half times.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Show progress bars.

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

    _rules = _RULES

    def __init__(
        self, *, effort: float = 1.0, random_state: Any = 0, verbose: bool = False
    ) -> None:
        self.effort = effort
        self.random_state = random_state
        self.verbose = verbose

    def _train(self, rows: Rows, job: Job) -> Fit:
        return fit_auto(rows, job, self.effort)


class AutoRBFClassifier(RBFClassifier):
    """`AutoRBFRegressor` for classes: tuned and blended by log loss, and calibrated.

    Parameters
    ----------
    effort, random_state, verbose
        As for `AutoRBFRegressor`.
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

    _rules = _RULES

    def __init__(
        self,
        *,
        effort: float = 1.0,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.effort = effort
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    def _train(self, rows: Rows, job: Job) -> Fit:
        return fit_auto(rows, job, self.effort)
