"""How much each feature counts in a model's metric."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_rbf._data import Array, moments
from sklearn_rbf._network import HiddenLayer
from sklearn_rbf.plot._common import PLAIN, Display, drawable_network, feature_names


@dataclass(eq=False, repr=False, kw_only=True)
class RelevanceDisplay(Display):
    """Each feature's standard deviation as the units see it, relative to the largest.

    The figure is free of the features' units, and near zero for a feature that a learned metric
    ignores. It says how fast the model may vary along a feature, not how much of y that explains.

    Parameters
    ----------
    relevance : ndarray of shape (n_features,)
    feature_names : list of str
    max_features : int, default=30
        Only the most relevant are drawn.

    Attributes
    ----------
    ax_, figure_, bars_ : matplotlib objects

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import RegularizedRBF
    >>> from sklearn_rbf.plot import RelevanceDisplay
    >>> X = np.random.default_rng(0).random((80, 3))
    >>> model = RegularizedRBF(metric="diagonal").fit(X, np.sin(6 * X[:, 1]))
    >>> int(RelevanceDisplay.from_estimator(model).relevance.argmax())
    1
    """

    relevance: Array
    feature_names: list[str]
    max_features: int = 30

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any = None, *, max_features: int = 30, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Draw the relevance of each feature in a fitted model's main layer.

        Parameters
        ----------
        estimator : regressor, classifier, Pipeline or RBFNetwork
        X : array-like of shape (n_samples, n_features), optional
            The rows whose standard deviations count; by default the model's centres.
        max_features : int, default=30
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.barh``.
        """
        network = drawable_network(estimator)
        layer = network.main_layer
        points = layer.centers if X is None else network.check_rows(X)
        if len(points) < 2:
            raise ValueError("Relevance needs at least two rows to measure features by. Give X.")
        reach = _reach(layer, points)
        return cls(
            relevance=reach / (reach.max() or 1.0),
            feature_names=feature_names(network),
            max_features=max_features,
        ).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        order = np.argsort(-self.relevance, kind="stable")[: self.max_features][::-1]
        self.bars_ = ax.barh(range(len(order)), self.relevance[order], **style)
        ax.set_yticks(range(len(order)), [self.feature_names[index] for index in order], **PLAIN)
        ax.set_xlabel("relevance")


def _reach(layer: HiddenLayer, X: Array) -> Array:
    """How far one standard deviation of each feature moves a point in the units' space."""
    input_map = layer.input_map
    centred = X - input_map.offset
    bent = centred if input_map.warp is None else input_map.warp(centred)
    deviation = moments(bent, np.ones(len(bent)))[1]
    # Where each unit has a spread for each direction, take the typical unit's.
    spreads = np.median(layer.spreads, axis=0) if np.ndim(layer.spreads) == 2 else 1.0
    linear = input_map.linear / spreads
    moves = (linear.T * deviation).T
    return np.abs(moves) if moves.ndim == 1 else np.linalg.norm(moves, axis=1)
