"""Units and their spreads found by a genetic search."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import COUNT
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.selection.evolution import fit_evolution
from sklearn_rbf._network import InputMap
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _Evolutionary(RBFEstimator):
    _rules = {"population_size": COUNT, "max_iter": COUNT}

    kernel: str | Kernel = "auto"
    metric: str | ArrayLike | InputMap = "auto"
    spread: float | str = "auto"
    alpha: float | str = "auto"
    max_centers: int | str = "auto"
    population_size: int = 6
    max_iter: int = 20

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_evolution(rows, request, job)


class EvolutionaryRBFRegressor(RBFRegressor, _Evolutionary):
    """A small network whose centres, spreads and size are found by a genetic search.

    The population starts from `OLSRBF`'s network. Fitness is leave-one-out error with a charge for
    size, and each unit has a spread of its own.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        The units' profile; "auto" is the Gaussian.
    metric : str or array-like, default="auto"
        The input map. "auto" chooses by validation, but is "euclidean" with a numeric `spread`.
    spread : float or "auto", default="auto"
        The spread that all units start with. Each ends within a factor of four of it.
    alpha : float or "auto", default="auto"
        The penalty on the weights' squared norm, as in `Ridge`.
    max_centers : int or "auto", default="auto"
        The most units that a network may have; fitness decides how many it keeps. "auto" is as many
        as `OLSRBF` needs, and at most 300.
    population_size : int, default=6
        How many networks survive a generation, and how many children are bred in it.
    max_iter : int, default=20
        The most generations. The search ends sooner once four of them gain less than 0.5%.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, metric_, spread_, alpha_
        The choices. Passing them back gives the same model.
    n_centers_ : int
    centers_ : ndarray of shape (n_centers_, n_features)
        Training rows. Two units may share a centre and differ in spread.
    spreads_ : ndarray of shape (n_centers_,)
    weights_ : ndarray of shape (n_centers_,) or (n_centers_, n_outputs)
    intercept_ : float or ndarray of shape (n_outputs,)
    n_iter_ : int
        The number of generations.
    loss_curve_ : ndarray of shape (n_iter_,)
        The best fitness after each generation; it never rises.
    linear_share_ : float
        Present if a self-tuned model shares its output with ridge regression.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import EvolutionaryRBFRegressor
    >>> X = np.linspace(-3, 3, 120)[:, None]
    >>> y = np.exp(-X[:, 0] ** 2 / 4) + np.exp(-8 * (X[:, 0] - 1) ** 2)
    >>> model = EvolutionaryRBFRegressor(max_centers=6).fit(X, y)
    >>> bool(model.score(X, y) > 0.99)
    True
    """


@dataclass(eq=False, repr=False, kw_only=True)
class EvolutionaryRBFClassifier(RBFClassifier, _Evolutionary):
    """A small classifier whose centres, spreads and size are found by a genetic search.

    Fitness is leave-one-out log loss with a charge for size.

    Parameters
    ----------
    kernel, metric, spread, alpha, max_centers, population_size, max_iter
        As in `EvolutionaryRBFRegressor`.
    categorical_features, cv, random_state, verbose
        Likewise.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_, kernel_, metric_, spread_, alpha_, n_centers_, centers_, spreads_
        As in `EvolutionaryRBFRegressor`.
    n_iter_, loss_curve_
        As in `EvolutionaryRBFRegressor`.
    weights_, intercept_ : ndarray
        Of the scores before calibration, with one column for each class.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rbf import EvolutionaryRBFClassifier
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> EvolutionaryRBFClassifier(max_centers=8).fit(X, y).predict([[0, 1], [1, -0.5]])
    array([0, 1])
    """
