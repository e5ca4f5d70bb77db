"""How out-of-sample outputs are judged: all that a classifier changes in training."""

from abc import ABC, abstractmethod

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._output.calibration import fit_sharpness, soft_targets
from sklearn_rbf._tuning.progress import show_loss

# Errors below a ten-millionth of y's deviation are all equally good.
_EXACT = 1e-14
# An output this far below the others' loss gains no more, or one without noise would rule them.
_OUTVOTED = 1e-3


class Loss(ABC):
    """A weighted mean loss, positive and free of y's units."""

    def __call__(self, rows: Rows, outputs: Array) -> float:
        """Rows whose outputs are NaN, because nothing predicts them, count as the mean of y."""
        outputs = np.where(np.isfinite(outputs), outputs, rows.y_moments[0])
        mean = float(rows.weight @ self.by_row(rows, outputs)[0] / rows.weight.sum())
        show_loss(mean)
        return mean

    @abstractmethod
    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        """Each row's loss, and its derivative with respect to that row's outputs."""

    @abstractmethod
    def nats(self, mean_loss: float) -> tuple[float, float]:
        """The negative log-likelihood a row that a mean loss stands for, and its derivative."""

    @abstractmethod
    def readings(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Observations with each row's mean and scatter: their row, Y and share of the row."""

    def information(self, mean_loss: float) -> float:
        """About how many parameters each row can still pin down, at this mean loss."""
        return 1.0

    def output_scale(self, rows: Rows, outputs: Array) -> float:
        """The factor that puts a network's outputs on the same footing as any other's."""
        return 1.0

    def output_units(self, rows: Rows) -> tuple[Array, Array]:
        """A shift and a scale that may be taken out of Y without changing the loss."""
        return np.zeros(rows.Y.shape[1]), np.ones(rows.Y.shape[1])


class SquaredLoss(Loss):
    """Squared error over y's variance; for several outputs, the geometric mean of theirs.

    An output that nothing predicts then cannot drown the others.
    """

    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        scale = rows.y_moments[1] / rows.temper  # or one wrong value would steer every choice
        error = (outputs - rows.Y) / scale
        vote = np.ones(1)
        if error.shape[1] > 1:
            own = np.average(error**2, axis=0, weights=rows.weight)
            own += _OUTVOTED * own.mean() + 1e-100
            vote = np.exp(np.log(own).mean()) * (1 / own + _OUTVOTED * np.mean(1 / own)) / len(own)
        return error**2 @ vote, error * (2 * vote / scale)

    def nats(self, mean_loss: float) -> tuple[float, float]:
        return 0.5 * float(np.log(mean_loss + _EXACT)), 0.5 / (mean_loss + _EXACT)

    def readings(self, rows: Rows) -> tuple[Array, Array, Array]:
        deviation = np.sqrt(rows.scatter / rows.weight[:, None])
        Y = np.vstack([rows.Y - deviation, rows.Y + deviation])
        return np.tile(np.arange(len(rows)), 2), Y, np.full(len(Y), 0.5)

    def output_units(self, rows: Rows) -> tuple[Array, Array]:
        return rows.y_moments


class LogLoss(Loss):
    """Log loss of the scores' softmax, at its best sharpness. Y holds class shares."""

    def by_row(self, rows: Rows, outputs: Array) -> tuple[Array, Array]:
        targets = soft_targets(rows)
        sharpness, logs = fit_sharpness(outputs, targets, rows.weight / rows.weight.sum())
        return -(targets * logs).sum(axis=1), sharpness * (np.exp(logs) - targets)

    def nats(self, mean_loss: float) -> tuple[float, float]:
        return mean_loss, 1.0

    def readings(self, rows: Rows) -> tuple[Array, Array, Array]:
        row, label = np.nonzero(rows.Y > 1e-6)
        return row, 1.0 * (label[:, None] == np.arange(rows.Y.shape[1])), rows.Y[row, label]

    def output_scale(self, rows: Rows, outputs: Array) -> float:
        share = rows.weight / rows.weight.sum()
        return fit_sharpness(np.nan_to_num(outputs), soft_targets(rows), share)[0]

    def information(self, mean_loss: float) -> float:
        return mean_loss  # a row that is classed with certainty tells nothing more
