"""The regularization network."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.exact_regressor import ExactParameters, ExactRegressor
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import ChoiceOfLoss
from sklearn_rbf._methods.exact.regularization import fit_exact
from sklearn_rbf._methods.exact.solver_choice import SOLVERS


@dataclass(eq=False, repr=False, kw_only=True)
class _Regularized(ExactParameters):
    alpha: float | str = "auto"
    max_centers: int | str = "auto"

    _rules = {
        "solver": Rule(("auto", *SOLVERS)),
        "gradient_weight": Rule(("auto",), above=0, array=True),
    }


@dataclass(eq=False, repr=False, kw_only=True)
class RegularizedRBF(ChoiceOfLoss, ExactRegressor, _Regularized):
    """A unit on every sample, smoothed: kernel ridge regression or kriging that tunes itself.

    It minimises the weighted sum of squared errors plus `alpha` times the kernel's smoothness norm.

    Parameters
    ----------
    spread : float or "auto", default="auto"
        The units' width, a length after the metric; ``gamma ** -0.5`` of `KernelRidge`.
    alpha : float or "auto", default="auto"
        The penalty, as in `KernelRidge`; ``smoothing`` of SciPy. The tail is not penalised.
    max_centers : int or "auto", default="auto"
        Use at most this many units. "auto" caps them only where no other solver would finish in a
        few minutes.
    solver : {"auto", "direct", "iterative", "patches", "capped"}, default="auto"
        One dense solve; the same model by conjugate gradients, in linear memory; blended local
        solves; or least squares on `max_centers` units. "auto" goes by the size of the data.
    gradient_weight : float, array of shape (n_features,) or "auto", default="auto"
        Multiplies the squared errors of the `gradients` given to `fit`. "auto" finds the noise in
        each feature's slopes, shown as ``gradient_weight_``, or is 1 if `alpha` is a number.

    Attributes
    ----------
    kernel_, spread_, alpha_, degree_, metric_, solver_, n_centers_
        What was chosen. Passing them back (``n_centers_`` as `max_centers`) gives the same model.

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
class RegularizedRBFClassifier(RBFClassifier, _Regularized, like=RegularizedRBF):
    """`RegularizedRBF` on one-hot targets, tuned by log loss, with calibrated probabilities.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rbf import RegularizedRBFClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> RegularizedRBFClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """

    _train = staticmethod(fit_exact)
