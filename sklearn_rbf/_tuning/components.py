"""Many outputs, as the few that a choice needs to see."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import Loss, SquaredLoss

# Up to this many outputs cost little, and each keeps its own vote.
_FEW_OUTPUTS = 32
# A component with less than this share of the first one's size is rounding, or as good as.
_FAINT = 1e-4
# The share of the variance that the components must hold, unless outputs far outnumber rows.
_MOST = 0.9


def principal_axes(rows: Rows, loss: Loss, count: int = 8) -> Array | None:
    """The standardised outputs' main directions, as orthonormal columns; None to keep them all."""
    if rows.Y.shape[1] <= _FEW_OUTPUTS or not isinstance(loss, SquaredLoss):
        return None
    sample, (mean, scale) = rows.head(budget.TRIAL_ROWS), rows.y_moments
    Y = sample.Y - mean
    Y /= scale
    Y *= np.sqrt(sample.weight / sample.weight.max())[:, None]
    _, sizes, axes = randomized_svd(Y, count, n_oversamples=4, n_iter=1, random_state=0)
    # Outputs that share little, such as components themselves, have no main directions.
    if sizes @ sizes < _MOST * np.vdot(Y, Y) and Y.shape[1] < 2 * len(Y):
        return None
    return axes[sizes >= _FAINT * sizes[0]].T


def on_axes(rows: Rows, axes: Array) -> Rows:
    """The rows with their standardised outputs' coordinates as Y."""
    mean, scale = rows.y_moments
    axes = axes / scale[:, None]
    return replace(rows, Y=(rows.Y - mean) @ axes, scatter=rows.scatter @ axes**2)
