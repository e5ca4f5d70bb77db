"""Many outputs, as a few mixes of them with about the same summed error for any network.

Principal components alone have lost most of the noise, and would want too little smoothing. So
random mixes stand for what they leave out.
"""

import numpy as np
from scipy.linalg import hadamard

from sklearn_rbf._data import Rows
from sklearn_rbf._tuning.components import on_axes, principal_axes
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss

# Enough that a choice is not fitted to the mixes, and few enough to cost less than the units.
_MIXES = 32


def sketched(rows: Rows, job: Job) -> Rows:
    """The rows themselves, unless they have many outputs."""
    if rows.Y.shape[1] <= 2 * _MIXES or rows.population or not isinstance(job.loss, SquaredLoss):
        return rows
    axes = principal_axes(rows, job.loss, _MIXES // 2)
    axes = np.empty((rows.Y.shape[1], 0)) if axes is None else axes
    signs = job.rng("sketch").choice([-1.0, 1.0], (len(axes), _MIXES - axes.shape[1]))
    rest = (signs - axes @ (axes.T @ signs)) / np.sqrt(signs.shape[1])
    # Hadamard's matrix gives the columns about one variance, so that all may count alike.
    return on_axes(rows, np.hstack([axes, rest]) @ hadamard(_MIXES))
