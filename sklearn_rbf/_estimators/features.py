"""The hidden layer of a two-stage network: its parameters, and as a transformer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers, check_values, check_weights
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._hidden.lengths import SPREAD_RULES
from sklearn_rbf._methods.two_stage.layer_search import untuned_layer
from sklearn_rbf._methods.two_stage.placement import CENTER_RULES
from sklearn_rbf._network import SingleNetwork, Tail
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import LEARNED_METRICS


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
