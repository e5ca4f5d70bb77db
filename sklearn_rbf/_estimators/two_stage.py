"""Two-stage networks: centres and spreads, which also serve as features, and then weights."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._data.as_numbers import as_numbers, check_values, check_weights
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.parameters import AUTO_POSITIVE, COUNT, Rule
from sklearn_rbf._estimators.regressor import ChoiceOfLoss, StreamingRegressor
from sklearn_rbf._hidden.lengths import SPREAD_RULES
from sklearn_rbf._methods.two_stage.both_stages import Learned, add_batch, fit_two_stage
from sklearn_rbf._methods.two_stage.layer_search import CENTER_RULES, untuned_layer
from sklearn_rbf._network import SingleNetwork, Tail
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import LEARNED_METRICS
from sklearn_rbf._tuning.request import Request

_SOLVERS = ("auto", "ridge", "pinv", "lms")


@dataclass(eq=False, repr=False, kw_only=True)
class HiddenLayerParameters(UnitParameters):
    n_centers: int | str = "auto"
    centers: str | ArrayLike = "kmeans"
    spread: float | str | ArrayLike = "auto"
    overlap: float | str = "auto"
    normalize: bool = False
    fuzziness: float | str = "auto"

    _rules = {
        "centers": Rule(CENTER_RULES, array=True),
        "spread": Rule(("auto", *SPREAD_RULES), above=0, array=True),
        "fuzziness": Rule(("auto",), above=1),
    }


class RBFFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, HiddenLayerParameters):
    """The activations of a two-stage network's hidden layer, as features for any later step.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        "auto" grows with the rows, up to 300.
    centers, spread, normalize, fuzziness
        As for `KMeansRBFRegressor`. ``spread="auto"`` is "dmax", one spread for all units.
    overlap : float or "auto", default="auto"
        With a rule, "auto" makes a typical spread 2.5 gaps between centres; 1 if normalised.
    metric : str or array, default="auto"
        "auto" is "standardized", or "euclidean" if `spread` or `centers` holds numbers. Only the
        learned metrics need y.

    Attributes
    ----------
    network_ : RBFNetwork
        Has one output for each unit.
    spread_, overlap_, kernel_, metric_
        As for `KMeansRBFRegressor`.

    Examples
    --------
    >>> from sklearn_rbf import RBFFeatures
    >>> features = RBFFeatures(centers=[[1, 1], [0, 0]], spread=1)
    >>> features.fit_transform([[0, 0], [0, 1]]).round(4)
    array([[0.1353, 1.    ],
           [0.3679, 0.3679]])
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Place the units. If this fails, the transformer is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Used only by a learned metric.
        sample_weight, groups : array-like of shape (n_samples,), optional
            As for `KMeansRBFRegressor`; only a learned metric has a use for groups.
        """
        with self._fitting():
            X = self._read(X)
            job, weight = self._job(SquaredLoss()), check_weights(sample_weight, len(X))
            rows = self._prepare(X, y, self._targets(X, y), weight, groups, job)[0]
            layer, shown = untuned_layer(rows, self._request(), job)
            # With no outputs, it serves to check queries and to describe the layer.
            weights = np.empty((len(layer), 0))
            bare = SingleNetwork(layer, weights, Tail.constant(False), weights[:0])
            self._warn_about_spread(bare, rows)
            self._show(bare, shown, flat_output=False)
            del self.weights_, self.intercept_  # type: ignore[attr-defined]
            self._bare = self._labelled(bare, flat_output=False)
            self._n_features_out = len(layer)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Each unit's activation at each row, as (n_samples, n_centers)."""
        check_is_fitted(self, "centers_")
        return self._bare.answer(self._activations, X)

    def _activations(self, X: Array) -> Array:
        layer = self._bare.layer
        require_memory(
            8.0 * len(X) * len(layer),
            f"Holding {len(layer):,} features of {len(X):,} rows",
            "Transform the rows in batches, or use KMeansRBFRegressor, which holds only blocks.",
        )
        return layer.activations(layer.input_map(np.asarray(X, dtype=float)))

    @property
    def network_(self) -> SingleNetwork:  # type: ignore[override]
        check_is_fitted(self, "centers_")
        count = self._n_features_out
        return replace(self._bare, weights=np.eye(count), tail_weights=np.empty((0, count)))

    def _may_encode_y(self) -> bool:
        return False  # the next step is trained on these same rows

    def _targets(self, X: Array, y: Any) -> Array:
        if not (isinstance(self.metric, str) and self.metric in LEARNED_METRICS):
            return np.zeros((len(X), 1))
        if y is None:
            raise ValueError(
                f"metric={self.metric!r} is learned from y. Pass y to fit, or use 'standardized'."
            )
        check_consistent_length(X, y := as_numbers(y, "y"))
        if np.asarray(y).dtype.kind in "OUS" and type_of_target(y) in ("binary", "multiclass"):
            y = np.asarray(y).reshape(-1, 1) == np.unique(y)
        return check_values(y, "y").reshape(len(X), -1)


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
        "logistic" trains sigmoid or softmax output units by log loss, with the penalty of
        a multinomial `LogisticRegression`. The others fit linear outputs to one-hot targets.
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
