"""How out-of-sample outputs are judged: all that a classifier changes in training."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._output.calibration import fit_sharpness, soft_targets


class Loss(ABC):
    """A weighted mean loss, positive and free of y's units."""

    def __call__(self, rows: Rows, outputs: Array) -> float:
        """Rows whose outputs are NaN, because nothing predicts them, count as the mean of y."""
        outputs = np.where(np.isfinite(outputs), outputs, rows.y_moments[0])
        return float(rows.weight @ self.by_row(rows, outputs)[0] / rows.weight.sum())

    @abstractmethod
    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        """Each row's loss, and its derivative with respect to that row's outputs."""


class SquaredLoss(Loss):
    """Squared error over each output's variance, averaged over the outputs."""

    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        scale = rows.y_moments[1]
        error = (outputs - rows.Y) / scale
        return (error**2).mean(axis=1), error * (2 / len(scale) / scale)


class LogLoss(Loss):
    """Log loss of the scores' softmax, at its best sharpness. Y holds class shares."""

    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        targets = soft_targets(rows)
        sharpness, logs = fit_sharpness(outputs, targets, rows.weight / rows.weight.sum())
        return -(targets * logs).sum(axis=1), sharpness * (np.exp(logs) - targets)
