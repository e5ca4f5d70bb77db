"""The blend's linear member: ridge regression, or logistic regression for classes."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.blend.shares import Member
from sklearn_rbf._network import Tail
from sklearn_rbf._output.calibration import soft_targets
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.search import Trial, search_scale

_FOLDS = 8
# Folds of fewer rows for each class are too unlike the whole.
_ROWS_A_CLASS = 40


def linear_member(rows: Rows, job: Job, columns: Array | bool) -> Member:
    frame = standardized_map(rows)
    frame = replace(frame, linear=frame.linear * columns)
    linear = LinearPart(job.validation(rows), Z := frame(rows.X))
    member = Member("linear", network := linear.network(frame), linear.held_out)
    if isinstance(job.loss, SquaredLoss) or len(rows) < _ROWS_A_CLASS * rows.Y.shape[1]:
        return member
    validation = job.validation(rows)
    folds = validation.folds(_FOLDS, len(rows) // _FOLDS)
    # All fits descend together: one without each fold, and the last on all rows.
    share = np.tile(rows.weight / rows.weight.sum(), (len(folds) + 1, 1)).T
    for place, fold in enumerate(folds):
        share[fold, place] = 0
    A, targets = np.column_stack([np.ones(len(Z)), Z]), soft_targets(rows)[:, None]
    weights = np.zeros((A.shape[1], len(folds) + 1, rows.Y.shape[1]))
    tail = Tail(1, np.zeros(Z.shape[1]), np.eye(Z.shape[1]))

    def objective(point: Array, penalty: float) -> tuple[float, Array]:
        own = point.reshape(weights.shape)
        logs, pull = log_softmax(np.tensordot(A, own, 1), axis=2), penalty * own
        pull[0] = 0
        gradient = np.tensordot(A.T, share[:, :, None] * (np.exp(logs) - targets), 1) + pull
        return np.vdot(pull, own) / 2 - np.vdot(share[:, :, None] * targets, logs), gradient.ravel()

    def attempt(penalty: float) -> Trial[Member]:
        found = minimize(objective, weights.ravel(), (penalty,), "L-BFGS-B", jac=True, tol=1e-4)
        weights[:] = found.x.reshape(weights.shape)
        outputs = np.vstack([A[fold] @ weights[:, place] for place, fold in enumerate(folds)])
        held = validation.of_folds(folds, outputs)
        fitted = replace(network, tail=tail, tail_weights=weights[:, -1].copy())
        return Trial(job.loss(held.rows, held.outputs), Member("linear", fitted, held))

    start = Z.shape[1] / rows.effective_count
    best = search_scale(attempt, start, step=4.0, max_steps=4, margin=budget.SLIGHT, refine=False)
    return best.detail if best.loss < linear.loss else member
