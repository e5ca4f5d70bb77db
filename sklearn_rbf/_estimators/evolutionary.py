"""Units and their spreads found by a genetic search."""

from dataclasses import dataclass

from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import COUNT
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.selection.evolution import fit_evolution


@dataclass(eq=False, repr=False, kw_only=True)
class _Evolutionary(UnitParameters):
    _rules = {"population_size": COUNT, "max_iter": COUNT}

    spread: float | str = "auto"
    alpha: float | str = "auto"
    max_centers: int | str = "auto"
    population_size: int = 6
    max_iter: int = 20

    _train = staticmethod(fit_evolution)


class EvolutionaryRBFRegressor(RBFRegressor, _Evolutionary):
    """A small network whose centres, spreads and size are found by a genetic search.

    The population starts from `OLSRBF`'s network. Fitness is leave-one-out error with a charge for
    size, and each unit has a spread of its own.

    Parameters
    ----------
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

    Attributes
    ----------
    kernel_, metric_, spread_, alpha_
        The choices. Passing them back gives the same model.
    centers_ : ndarray of shape (n_centers_, n_features)
        Training rows. Two units may share a centre and differ in spread.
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


@dataclass(eq=False, repr=False, kw_only=True)
class EvolutionaryRBFClassifier(RBFClassifier, _Evolutionary, like=EvolutionaryRBFRegressor):
    """A small classifier whose centres, spreads and size are found by a genetic search.

    Fitness is leave-one-out log loss with a charge for size.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rbf import EvolutionaryRBFClassifier
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> EvolutionaryRBFClassifier(max_centers=8).fit(X, y).predict([[0, 1], [1, -0.5]])
    array([0, 1])
    """
