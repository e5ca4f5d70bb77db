"""The regularization network."""

from __future__ import annotations

from typing import Any

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.exact_regressor import SOLVER_RULES, FullRegressor
from sklearn_rbf._methods.exact.regularization import FullFit, fit_full
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.kernel_search.stages import Wishes


class RegularizedRBF(FullRegressor):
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
        Use at most this many units. "auto" caps them only beyond 12,000 rows, where patches do
        not apply.
    solver : {"auto", "direct", "patches"}, default="auto"
        One dense solve, or blended local ones. "auto" takes patches beyond 8,000 rows in up to
        three dimensions.
    random_state : int, RandomState or None, default=0
        Orders the rows, and so picks those that tuning validates on, and any capped centres.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, spread_, alpha_, degree_, metric_, solver_, n_centers_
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

    def __init__(
        self,
        *,
        kernel: Any = "auto",
        spread: float | str = "auto",
        alpha: float | str = "auto",
        degree: int | str = "auto",
        metric: Any = "auto",
        max_centers: int | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.spread = spread
        self.alpha = alpha
        self.degree = degree
        self.metric = metric
        self.max_centers = max_centers
        self.solver = solver
        self.random_state = random_state
        self.verbose = verbose

    def _fit_full(self, rows: Rows, job: Job) -> FullFit:
        return _fit(self, rows, job, held_out=False)


class RegularizedRBFClassifier(RBFClassifier):
    """`RegularizedRBF` on one-hot targets, tuned by log loss, with calibrated probabilities.

    Parameters
    ----------
    kernel, spread, alpha, degree, metric, max_centers, solver, random_state, verbose
        As for `RegularizedRBF`.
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

    _rules = SOLVER_RULES

    def __init__(
        self,
        *,
        kernel: Any = "auto",
        spread: float | str = "auto",
        alpha: float | str = "auto",
        degree: int | str = "auto",
        metric: Any = "auto",
        max_centers: int | str = "auto",
        solver: str = "auto",
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.spread = spread
        self.alpha = alpha
        self.degree = degree
        self.metric = metric
        self.max_centers = max_centers
        self.solver = solver
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    def _train(self, rows: Rows, job: Job) -> Fit:
        return _fit(self, rows, job, held_out=True).fit


def _fit(model: Any, rows: Rows, job: Job, *, held_out: bool) -> FullFit:
    metric = model._effective_metric()
    wishes = Wishes(model.kernel, metric, model.spread, model.alpha, model.degree)
    return fit_full(
        rows, job, wishes, solver=model.solver, max_centers=model.max_centers, held_out=held_out
    )
