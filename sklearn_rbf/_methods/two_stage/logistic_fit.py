"""Softmax output units, with alpha and the calibration from cross-validation."""

from __future__ import annotations

from functools import cache

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.head import Head
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.logistic import SoftmaxUnits
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.ridge_fit import SCORED_ROWS, try_ridge
from sklearn_rbf._tuning.search import Trial, search_scale

_FOLDS = 4
# Folds are left out in turn until this many rows have been scored.
_ENOUGH_ROWS = 1000
# Logits are several times the size of least-squares scores, so they want a weaker penalty.
_OF_RIDGE = 0.01


def fit_logistic(
    rows: Rows, job: Job, layer: HiddenLayer, tail: Tail, *, alpha: float | str, max_iter: int
) -> Fit:
    sample = rows.head(2 * SCORED_ROWS)
    folds = np.array_split(np.arange(len(sample)), min(_FOLDS, len(sample)))
    folds = folds[: -(-_ENOUGH_ROWS // len(folds[0]))] if len(sample) > 1 else []
    rests = (sample.take(np.delete(np.arange(len(sample)), fold)) for fold in folds)
    models = [SoftmaxUnits(rest, layer, tail) for rest in rests]

    @cache
    def held_out(alpha: float) -> Array:
        networks = (model.fit(alpha, max_iter)[0] for model in job.steps(models, "folds"))
        outputs = [network.evaluate(sample.X[fold]) for network, fold in zip(networks, folds)]
        return np.vstack(outputs or [np.full(sample.Y.shape, np.nan)])

    def attempt(alpha: float) -> Trial[float]:
        return Trial(job.loss(sample.head(len(held_out(alpha))), held_out(alpha)), alpha)

    if is_auto(alpha):
        start = _OF_RIDGE * try_ridge(sample, job, layer, tail).detail
        alpha = search_scale(attempt, start, step=8.0, max_steps=3, margin=5e-3).detail
    network, curve = SoftmaxUnits(rows, layer, tail).fit(float(alpha), max_iter)
    chosen = {"alpha": float(alpha), "loss_curve": curve, "n_iter": len(curve)}
    if len(rows) < _FOLDS**2:  # too few rows to correct the units' own probabilities
        return Fit(network, chosen, head=Head(1.0, np.zeros(rows.Y.shape[1])))
    return Fit(network, chosen, held_out(float(alpha)))
