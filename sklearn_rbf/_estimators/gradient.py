"""Networks whose centres, spreads, input map and weights are all trained by gradient descent."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import AUTO_COUNT, FLAG
from sklearn_rbf._estimators.regressor import ChoiceOfLoss
from sklearn_rbf._methods.gradient.supervised import fit_gradient
from sklearn_rbf._network import SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class _GradientRBF(UnitParameters):
    _rules = {"max_iter": AUTO_COUNT, "early_stopping": FLAG, "warm_start": FLAG}

    n_centers: int | str = "auto"
    max_iter: int | str = "auto"
    early_stopping: bool = True
    warm_start: bool = False

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        earlier = vars(self).get("_state") if self.warm_start else None
        if earlier is not None:
            self._check_continues(earlier, rows, request)
        # A classifier needs held-out rows in any case, to be calibrated on.
        n_held_out = None if self.early_stopping or is_classifier(self) else 0
        fit = fit_gradient(rows, request, job, n_held_out=n_held_out, start=earlier)
        if earlier is not None:
            fit.chosen["loss_curve"] = np.r_[vars(self)["loss_curve_"], fit.chosen["loss_curve"]]
        return fit

    def _check_continues(self, earlier: SingleNetwork, rows: Rows, request: Request) -> None:
        count = request.n_centers or len(earlier.layer)
        changed = {
            "the number of outputs": rows.Y.shape[1] != earlier.n_outputs,
            "kernel": not request.chooses_kernel and request.kernel != earlier.layer.kernel,
            "n_centers": len(earlier.layer) not in (count, min(count, len(rows))),
        }
        for name, differs in changed.items():
            if differs:
                raise _cannot_continue(name)


def _cannot_continue(name: str) -> ValueError:
    return ValueError(
        f"warm_start continues the fitted network, but {name} changed. Set warm_start=False to "
        "start afresh."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class GradientRBFRegressor(ChoiceOfLoss, _GradientRBF):
    """An RBF network whose every part is trained on the squared error.

    Each unit learns its centre and a spread for each feature, behind a learned input map. Time is
    linear in the rows, and the model has at most about a thousand units.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        The number of units, at most one for each distinct row.
    metric : str, array or another model's ``metric_``, default="auto"
        "auto" and "warped" learn a monotone curve for each feature and a matrix, "full" the matrix
        alone, and "diagonal" a multiplier for each feature. Other values fix the map.
    max_iter : int or "auto", default="auto"
        The most passes over the rows. The rate falls to zero over that many.
    early_stopping : bool, default=True
        Hold out some rows until their error stops falling, and then finish on all rows.
    warm_start : bool, default=False
        Train the fitted units further, behind the same input map.

    Attributes
    ----------
    centers_, spreads_ : ndarray of shape (n_centers_, n_features)
        Centres are in X's coordinates, and spreads in those of the input map.
    kernel_, metric_, n_centers_
        What was used. Passing them back gives the same model.
    loss_curve_ : ndarray
        Each pass's training log loss, or MSE over the variance of y. Warm starts extend it.
    n_iter_ : int
        The passes that the last fit kept.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_rbf import GradientRBFRegressor
    >>> X, y = make_friedman1(400, random_state=0)
    >>> model = GradientRBFRegressor(n_centers=32).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.95
    True
    """


@dataclass(eq=False, repr=False, kw_only=True)
class GradientRBFClassifier(RBFClassifier, _GradientRBF, like=GradientRBFRegressor):
    """`GradientRBFRegressor`'s network, trained on the log loss of its softmax and calibrated.

    Even without `early_stopping`, some rows are held out for most of the run, to calibrate on.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rbf import GradientRBFClassifier
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> GradientRBFClassifier(n_centers=16).fit(X, y).predict([[0, 1], [1, -0.5]])
    array([0, 1])
    """

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        earlier = vars(self).get("classes_")
        super()._fit(X, y, sample_weight, groups)
        if earlier is not None and not np.array_equal(earlier, self.classes_):
            raise _cannot_continue("the classes")
