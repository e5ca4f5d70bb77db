"""Units and their spreads found by a genetic search."""

from __future__ import annotations

from typing import Any

from sklearn.base import is_classifier

from sklearn_rbf._compute.kernel import Kernel, as_kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import COUNT
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.selection.evolution import train_evolution
from sklearn_rbf._tuning.job import Fit, Job


class _Evolutionary(RBFEstimator):
    _rules = {"population_size": COUNT, "max_iter": COUNT}

    def __init__(
        self,
        *,
        kernel: str | Kernel = "auto",
        metric: Any = "auto",
        spread: float | str = "auto",
        alpha: float | str = "auto",
        max_centers: int | str = "auto",
        population_size: int = 6,
        max_iter: int = 20,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.metric = metric
        self.spread = spread
        self.alpha = alpha
        self.max_centers = max_centers
        self.population_size = population_size
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _train(self, rows: Rows, job: Job) -> Fit:
        return train_evolution(
            rows,
            job,
            kernel=as_kernel(self.kernel),
            metric=self._effective_metric(),
            spread=self.spread,
            alpha=self.alpha,
            max_centers=self.max_centers,
            population_size=self.population_size,
            max_iter=self.max_iter,
            hold_out=is_classifier(self),
        )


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
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Show progress bars.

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


class EvolutionaryRBFClassifier(RBFClassifier, _Evolutionary):
    """A small classifier whose centres, spreads and size are found by a genetic search.

    Fitness is leave-one-out log loss with a charge for size.

    Parameters
    ----------
    kernel, metric, spread, alpha, max_centers, population_size, max_iter, random_state, verbose
        As in `EvolutionaryRBFRegressor`.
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

    def __init__(
        self,
        *,
        kernel: str | Kernel = "auto",
        metric: Any = "auto",
        spread: float | str = "auto",
        alpha: float | str = "auto",
        max_centers: int | str = "auto",
        population_size: int = 6,
        max_iter: int = 20,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            kernel=kernel,
            metric=metric,
            spread=spread,
            alpha=alpha,
            max_centers=max_centers,
            population_size=population_size,
            max_iter=max_iter,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight
