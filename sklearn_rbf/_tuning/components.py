"""Many outputs, as the few that a choice needs to see."""

from dataclasses import replace

import numpy as np
from scipy.linalg import hadamard
from sklearn.utils.extmath import randomized_svd

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import Loss, SquaredLoss

# Up to this many outputs cost little, and each keeps its own vote.
_FEW_OUTPUTS = 32
# A component with less than this share of the first one's size is rounding, or as good as.
_FAINT = 1e-4
# The share of the variance that the components must hold, unless outputs far outnumber rows.
_MOST = 0.9
# Enough that a choice is not fitted to the mixes, and few enough to cost less than the units.
_MIXES = 32


def principal_axes(rows: Rows, loss: Loss, count: int = 8) -> Array | None:
    """The standardised outputs' main directions, as orthonormal columns; None to keep them all."""
    if rows.Y.shape[1] <= _FEW_OUTPUTS or not isinstance(loss, SquaredLoss):
        return None
    sample, (mean, scale) = rows.head(budget.TRIAL_ROWS), rows.y_moments
    Y = sample.Y - mean
    Y /= scale
    Y *= np.sqrt(sample.weight / sample.weight.max())[:, None]
    _, sizes, axes = randomized_svd(
        Y, count, n_oversamples=4, n_iter=1, transpose=False, flip_sign=False, random_state=0
    )
    # Outputs that share little, such as components themselves, have no main directions.
    if sizes @ sizes < _MOST * np.vdot(Y, Y) and Y.shape[1] < 2 * len(Y):
        return None
    return axes[sizes >= _FAINT * sizes[0]].T


def on_axes(rows: Rows, axes: Array) -> Rows:
    """The rows with their standardised outputs' coordinates as Y."""
    mean, scale = rows.y_moments
    axes = axes / scale[:, None]
    return replace(rows, Y=(rows.Y - mean) @ axes, scatter=rows.scatter @ axes**2)


def sketched(rows: Rows, job: Job) -> Rows:
    """Many outputs as a few mixes of them, with about the same summed error for any network.

    Principal components alone have lost most of the noise, and would want too little smoothing. So
    random mixes stand for what they leave out.
    """
    if rows.Y.shape[1] <= 2 * _MIXES or rows.population or not isinstance(job.loss, SquaredLoss):
        return rows
    axes = principal_axes(rows, job.loss, _MIXES // 2)
    axes = np.empty((rows.Y.shape[1], 0)) if axes is None else axes
    signs = job.rng("sketch").choice([-1.0, 1.0], (len(axes), _MIXES - axes.shape[1]))
    rest = (signs - axes @ (axes.T @ signs)) / np.sqrt(signs.shape[1])
    # Hadamard's matrix gives the columns about one variance, so that all may count alike.
    return on_axes(rows, np.hstack([axes, rest]) @ hadamard(_MIXES))
