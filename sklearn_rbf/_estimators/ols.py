"""Units picked from the samples by orthogonal least squares."""

from dataclasses import dataclass

from sklearn.exceptions import ConvergenceWarning

from sklearn_rbf._data import Rows, warn_user
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import AUTO_COUNT, Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.selection.orthogonal import SELECTIONS, fit_ols
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request

# Of y's variance: a goal that is missed by less is missed by rounding.
_NEAR_GOAL = 1e-10


@dataclass(eq=False, repr=False, kw_only=True)
class _OLS(UnitParameters):
    _rules = {
        "goal": Rule((None,), at_least=0),
        "max_candidates": AUTO_COUNT,
        "selection": Rule(SELECTIONS),
    }

    spread: float | str = "auto"
    goal: float | None = None
    max_centers: int | str = "auto"
    alpha: float | str = "auto"
    selection: str = "refined"
    max_candidates: int | str = "auto"

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        fit, goal = fit_ols(rows, request, job), request.goal
        curve, rounding = fit.chosen["loss_curve"], _NEAR_GOAL * rows.y_moments[1].max() ** 2
        # A user who sets `max_centers` expects it to come first; otherwise a miss is news.
        is_missed = goal is not None and curve[-1] > goal * (1 + 1e-6) + rounding
        if is_missed and not request.max_centers:
            warn_user(
                f"The goal of {goal:.3g} is out of reach: {len(curve)} units leave a training "
                f"MSE of {curve[-1]:.3g}, and no other candidate lowers it. Raise goal, lower "
                "spread or alpha, or leave goal=None to stop by validation.",
                ConvergenceWarning,
            )
        return fit


class OLSRBF(RBFRegressor, _OLS):
    """A small network whose units are picked from the samples by orthogonal least squares.

    Each step adds the candidate that removes the most squared error (Chen, Cowan and Grant 1991).

    Parameters
    ----------
    metric : str or array-like, default="auto"
        The input map. "auto" chooses by validation, but is "euclidean" with a numeric `spread` or
        with ``selection="newrb"``.
    spread : float or "auto", default="auto"
        The width of every unit. MATLAB's spread divided by ``sqrt(ln 2)`` is this one.
    goal : float, optional
        Stop once the training MSE, averaged over the outputs, is this low.
    max_centers : int or "auto", default="auto"
        Stop at this many units. With "auto" and no `goal`, leave-one-out decides, up to 600.
    alpha : float or "auto", default="auto"
        The penalty on the weights' squared norm, as in `Ridge`. It takes part in the selection.
        0 is plain orthogonal least squares, and is what "auto" means with ``selection="newrb"``.
    selection : {"refined", "forward", "newrb"}, default="refined"
        "forward" only adds units. "refined" follows with swap and drop steps, and reaches the same
        error with fewer. "newrb" is MATLAB's rule, in which the bias takes no part in selection.
    max_candidates : int or "auto", default="auto"
        How many random samples may become centres. "auto" is all of up to 6,000 for "forward" and
        "newrb"; otherwise 2,000, or twice `max_centers` if that is more.

    Attributes
    ----------
    kernel_, metric_, spread_, alpha_, n_centers_
        The choices. Passing them back, `n_centers_` as `max_centers`, gives the same model.
    centers_ : ndarray of shape (n_centers_, n_features)
        Training rows, in the order in which forward selection adds them.
    loss_curve_ : ndarray of shape (n_centers_,)
        The training MSE with the first 1, 2, ... of the units, their weights refitted each time.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import OLSRBF
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = OLSRBF(spread=0.5, alpha=0, goal=1e-4).fit(X, np.sin(4 * X[:, 0]))
    >>> model.n_centers_ <= 6, bool(model.loss_curve_[-1] <= 1e-4)
    (True, True)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class OLSRBFClassifier(RBFClassifier, _OLS, like=OLSRBF):
    """A small classifier whose units are picked from the samples by orthogonal least squares.

    The units are selected for one-hot targets, whose MSE is what `goal` bounds. Automatic choices
    go by log loss. The scores are calibrated on leave-one-out outputs that allow for the selection.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rbf import OLSRBFClassifier
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> OLSRBFClassifier(max_centers=8).fit(X, y).predict([[0, 1], [1, -0.5]])
    array([0, 1])
    """
