"""Many outputs, as a few random mixes of them for a search to go by.

Unlike principal components, mixes keep the share of noise, so they want as many units, and as much
smoothing, as the whole does.
"""

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._tuning.components import on_axes
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss

# Enough that a choice is not fitted to the mixes, and few enough to cost less than the units.
_MIXES = 32


def sketched(rows: Rows, job: Job) -> Rows:
    """The rows themselves, unless they have many outputs."""
    if rows.Y.shape[1] <= 2 * _MIXES or not isinstance(job.loss, SquaredLoss):
        return rows
    signs = job.rng("sketch").choice([-1.0, 1.0], (rows.Y.shape[1], _MIXES))
    return on_axes(rows, signs / np.sqrt(len(signs)))
