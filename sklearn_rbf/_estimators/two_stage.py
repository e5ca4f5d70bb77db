"""Two-stage networks: centres, then spreads, then weights."""

from dataclasses import dataclass
from typing import Any

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.features import HiddenLayerParameters
from sklearn_rbf._estimators.parameters import AUTO_POSITIVE, COUNT, Rule
from sklearn_rbf._estimators.regressor import ChoiceOfLoss, StreamingRegressor
from sklearn_rbf._methods.two_stage.batches import add_batch
from sklearn_rbf._methods.two_stage.both_stages import Learned, fit_two_stage
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Request

_SOLVERS = ("auto", "ridge", "pinv", "lms")


@dataclass(eq=False, repr=False, kw_only=True)
class _TwoStage(HiddenLayerParameters):
    _rules = HiddenLayerParameters._rules | {
        "solver": Rule(_SOLVERS),
        "learning_rate": AUTO_POSITIVE,
        "max_iter": COUNT,
    }

    alpha: float | str = "auto"
    fit_intercept: bool = True
    solver: str = "auto"
    learning_rate: float | str = "auto"
    max_iter: int = 100

    _train = staticmethod(fit_two_stage)


@dataclass(eq=False, repr=False, kw_only=True)
class KMeansRBFRegressor(ChoiceOfLoss, StreamingRegressor, _TwoStage):
    """The textbook two-stage network: centres and spreads from X, then linear weights.

    Every "auto" is chosen by leave-one-out error. Time is linear in the rows, and memory does not
    grow with them.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        Capped at the number of distinct rows, and ignored if `centers` is an array.
    centers : {"kmeans", "competitive", "fcm", "random", "grid"} or array, default="kmeans"
        k-means, competitive learning, fuzzy c-means, random samples, a regular grid, or an
        (n_centers, n_features) array in X's units.
    spread : {"auto", "nearest", "dmax", "cluster"}, float or array, default="auto"
        The distance to the nearest other centre; the largest distance between centres over the
        square root of their number; each cluster's RMS radius; one length; or one for each centre.
    overlap : float or "auto", default="auto"
        Multiplies the spreads. "auto" is 1 if `spread` is numeric.
    alpha : float or "auto", default="auto"
        The penalty on the squared weights, against the weighted sum of squared errors.
    metric : str or array, default="auto"
        The input map. "auto" is "euclidean" if `spread` or `centers` holds numbers.
    normalize : bool, default=False
        Whether to divide each activation by their sum.
    fit_intercept : bool, default=True
    solver : {"auto", "ridge", "pinv", "lms"}, default="auto"
        "auto" is ridge. For the pseudo-inverse and least-mean-squares steps, ``alpha="auto"`` is 0.
    fuzziness : float or "auto", default="auto"
        The exponent of fuzzy c-means, above 1. "auto" nears 1 as the features grow in number.
    learning_rate : float or "auto", default="auto"
        LMS's rate. In `fit` it falls evenly from this to zero. One that diverges is an error.
    max_iter : int, default=100
        LMS's epochs.

    Attributes
    ----------
    n_centers_, spread_, overlap_, alpha_, kernel_, metric_, solver_
        The choices; passing them back gives the same model. `spread_` is the rule or the numbers.
    fuzziness_ : float
        With ``centers="fcm"``.
    learning_rate_ : float
        With ``solver="lms"``.
    loss_curve_ : list of float
        With ``solver="lms"``: the mean squared error met in each epoch, or each batch.
    n_iter_ : int
        LMS's epochs or batches; 1 for the other solvers.

    Notes
    -----
    In `partial_fit`, the hidden layer comes from the first batches once they hold two rows a centre
    (100 rows if `n_centers` is "auto"), and again from a sample of the stream if that outgrows it.
    With given centres, spreads and alpha, the result is that of one `fit` on all the batches.
    ``solver="lms"`` takes a step for each row, in order.

    Examples
    --------
    >>> from sklearn_rbf import KMeansRBFRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> model = KMeansRBFRegressor(centers=[[1, 1], [0, 0]], spread=1, solver="pinv").fit(X, y)
    >>> model.weights_.round(3), round(model.intercept_, 3)
    (array([-2.503, -2.503]), 2.841)
    """

    def _continue(self, state: Any, batch: Rows, request: Request, job: Job) -> Learned:
        if self.loss == "huber":
            raise ValueError("loss='huber' weighs each row against all the others. Use fit.")
        return add_batch(state, batch, request, job)


@dataclass(eq=False, repr=False, kw_only=True)
class KMeansRBFClassifier(RBFClassifier, _TwoStage, like=KMeansRBFRegressor):
    """The two-stage network with one output for each class, and calibrated probabilities.

    Every "auto" is chosen by out-of-sample log loss.

    Parameters
    ----------
    solver : {"auto", "ridge", "pinv", "lms", "logistic"}, default="auto"
        "logistic" trains sigmoid or softmax output units by log loss, with `alpha` as one over
        `LogisticRegression`'s C. The others fit linear outputs to one-hot targets.
    max_iter : int, default=100
        LMS's epochs, or the most steps of "logistic", each of which adds to ``loss_curve_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rbf import KMeansRBFClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> KMeansRBFClassifier().fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    _rules = _TwoStage._rules | {"solver": Rule((*_SOLVERS, "logistic"))}
