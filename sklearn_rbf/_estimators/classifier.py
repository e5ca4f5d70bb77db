"""What all classifiers share: labels in, one calibrated head out."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers, check_weights
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._network import ClassifierNetwork
from sklearn_rbf._output.calibration import fit_head
from sklearn_rbf._tuning.losses import LogLoss
from sklearn_rbf._tuning.search import luck_on


@dataclass(eq=False, repr=False, kw_only=True)
class RBFClassifier(ClassifierMixin, RBFEstimator):
    """Trains its family's routine on one-hot targets, and calibrates what that holds out.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class, in training and in calibration.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: dict[Any, float] | str | None = None

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        as_numbers(y, "y")  # only to refuse gaps: dates are labels like any other
        y = validate_data(copy(self), y=y)  # which clears the columns' names
        X = self._read(X, like=vars(self).get("network_"))
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weight = check_weights(sample_weight, len(X))
        weight = weight * self._class_weights(classes, np.bincount(codes, weight))[codes]
        if len(np.unique(codes[weight > 0])) < 2:
            raise ValueError(
                "The rows with a weight above zero hold only one class. Give rows of at least "
                "two classes."
            )
        require_memory(
            32 * len(X) * len(classes),
            f"Scoring {len(classes):,} classes on {len(X):,} rows",
            "Merge rare classes, or use a regressor if y is a quantity.",
        )
        job = self._job(LogLoss())
        one_hot = (codes[:, None] == np.arange(len(classes))).astype(float)
        rows = self._prepare(X, codes, one_hot, weight, groups, job)[0]
        fit = self._trained(rows, job)
        if not hasattr(self, "warm_start"):  # nothing else builds on a classifier's fit
            self._state = None
        if (head := fit.head) is None:
            held = fit.held_out()
            head = fit_head(held.rows, held.outputs, luck_on(held, len(rows), fit.optimism))
        self._show(fit.network, fit.chosen, flat_output=False)
        self.classes_ = classes.copy()
        network = ClassifierNetwork(fit.network, head, classes)
        self.network_ = self._labelled(network, flat_output=len(classes) == 2)

    def predict(self, X: ArrayLike) -> Array:
        """The most probable label of each row."""
        return self._fitted_network().predict(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Calibrated probabilities, as (n_samples, n_classes) in the order of `classes_`."""
        return self._fitted_network().predict_proba(X)

    def decision_function(self, X: ArrayLike) -> Array:
        """Logits, as (n_samples,) for two classes and (n_samples, n_classes) for more."""
        return self._fitted_network().decision_function(X)

    def _class_weights(self, classes: Array, totals: Array) -> Array:
        """scikit-learn's weights, but "balanced" passes over a class that has no weight."""
        if self.class_weight == "balanced":
            present = totals > 0
            return present * totals[present].mean() / np.where(present, totals, 1.0)
        weights = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must hold numbers >= 0; got {self.class_weight!r}.")
        return weights
