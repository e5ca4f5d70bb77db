"""How far each column moves a model's output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._estimators.source import flattened
from sklearn_rbf._network import RBFNetwork
from sklearn_rbf._tuning.importance import importances, typical_values
from sklearn_rbf.plot._common import PLAIN, Axes, Display, drawable_network, feature_names


@dataclass(eq=False, repr=False, kw_only=True)
class RelevanceDisplay(Display):
    """Each column's share of the effect on the output, as in ``feature_importances_``.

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
        cls,
        estimator: BaseEstimator | RBFNetwork,
        X: ArrayLike | None = None,
        *,
        max_features: int = 30,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the relevance of each column to a fitted model.

        Parameters
        ----------
        estimator : regressor, classifier, Pipeline or RBFNetwork
        X : array-like of shape (n_samples, n_features), optional
            The rows whose values count; by default the training rows, or a bare network's centres.
        max_features : int, default=30
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.barh``.
        """
        network = drawable_network(estimator)
        *_, last = flattened(estimator)
        if X is None and hasattr(last, "feature_importances_"):
            relevance = last.feature_importances_
        else:
            points = network.main_layer.centers if X is None else network.check_rows(X)
            if len(points) < 2:
                raise ValueError("Relevance needs at least two rows to measure columns by. Give X.")
            rows = Rows.of(points, points[:, :0], np.ones(len(points)))
            relevance = importances(network, typical_values(rows, network.encoding))
        names = feature_names(network)
        display = cls(relevance=relevance, feature_names=names, max_features=max_features)
        return display.plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        order = np.argsort(-self.relevance, kind="stable")[: self.max_features][::-1]
        self.bars_ = ax.barh(range(len(order)), self.relevance[order], **style)
        ax.set_yticks(range(len(order)), [self.feature_names[index] for index in order], **PLAIN)
        ax.set_xlabel("share of the effect on the output")
