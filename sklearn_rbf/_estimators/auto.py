"""The blend that leaves nothing to choose."""

from dataclasses import dataclass

from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import ChoiceOfLoss
from sklearn_rbf._methods.blend.members import fit_blend


@dataclass(eq=False, repr=False, kw_only=True)
class _Auto(RBFEstimator):
    effort: float = 1.0

    _rules = {"effort": Rule(above=0, at_most=100)}

    _train = staticmethod(fit_blend)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRBFRegressor(ChoiceOfLoss, _Auto):
    """The lowest error with no choices to make: a blend of the networks that suit the data.

    It takes raw columns and any number of rows.

    Parameters
    ----------
    effort : float, default=1.0
        Trades time for error: 0.25 takes about half the time, and 4 about two and a half times.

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
class AutoRBFClassifier(RBFClassifier, _Auto, like=AutoRBFRegressor):
    """`AutoRBFRegressor` for classes: tuned and blended by log loss, and calibrated.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rbf import AutoRBFClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> AutoRBFClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """
