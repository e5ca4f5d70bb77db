"""What all classifiers share: labels in, one calibrated head out."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, prepare_rows
from sklearn_rbf._estimators.base import RBFEstimator, check_magnitude, check_weights
from sklearn_rbf._network.head import ClassifierNetwork
from sklearn_rbf._output.calibration import fit_head
from sklearn_rbf._tuning.losses import LogLoss


class RBFClassifier(ClassifierMixin, RBFEstimator):
    """Trains its family's routine on one-hot targets; the `Fit` needs `held_out` or a `head`."""

    class_weight: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network and calibrate it. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of any kind.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of two is the same as a repeated row, and zero leaves a row out.

        Returns
        -------
        self
        """
        with self._fitting(fresh=not getattr(self, "warm_start", False)):
            X, y = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(y)
            check_magnitude(X=X)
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
            rows = prepare_rows(X, one_hot, weight, job.seed)[0]
            fit = self._train(rows, job)
            self._warn_about_spread(fit.network, rows)
            head = fit.head
            if head is None:
                assert fit.held_out is not None
                head = fit_head(rows.head(len(fit.held_out)), fit.held_out)
            self._show(fit, flat_output=False)
            self.classes_ = classes
            network = ClassifierNetwork(fit.network, head, classes)
            self.network_ = self._labelled(network, flat_output=len(classes) == 2)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        return self._fitted_network().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, as (n_samples, n_classes) in the order of `classes_`."""
        return self._fitted_network().predict_proba(X)

    def decision_function(self, X: Any) -> Array:
        """Logits, as (n_samples,) for two classes and (n_samples, n_classes) for more."""
        return self._fitted_network().decision_function(X)

    def _class_weights(self, classes: Array, totals: Array) -> Array:
        """scikit-learn's weights, but "balanced" counts sample weights in every version."""
        if self.class_weight == "balanced":
            present = totals > 0
            return present * totals[present].mean() / np.where(present, totals, 1.0)
        weights = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must hold numbers >= 0; got {self.class_weight!r}.")
        return weights
