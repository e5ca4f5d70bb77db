"""The blend's plainest member: ridge regression, or for classes an additive logistic model."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.blend.shares import Member
from sklearn_rbf._network import HiddenLayer, InputMap, SingleNetwork, Tail
from sklearn_rbf._output.calibration import soft_targets
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.metric.learned_map import distinct_quantiles, loose_features
from sklearn_rbf._tuning.search import Trial, search_scale

_FOLDS = 8
# Folds of fewer rows for each class are too unlike the whole.
_ROWS_A_CLASS = 40
# The most ramps of one column, and of all; and the rows that each ramp needs.
_MOST_RAMPS, _ALL_RAMPS, _ROWS_A_RAMP = 32, 400, 8
# A column's ramps together may move the logits this many times as far as its straight line.
_CURVED = 3.0


def linear_member(rows: Rows, job: Job, columns: Array | bool) -> Member:
    frame = standardized_map(rows)
    frame = replace(frame, linear=frame.linear * columns)
    linear = LinearPart(job.validation(rows), Z := frame(rows.X))
    member = Member("linear", linear.network(frame), linear.held_out)
    if isinstance(job.loss, SquaredLoss) or len(rows) < _ROWS_A_CLASS * rows.Y.shape[1]:
        return member
    validation = job.validation(rows)
    folds = validation.folds(_FOLDS, len(rows) // _FOLDS)
    # All fits descend together: one without each fold, and the last on all rows.
    share = np.tile(rows.weight / rows.weight.sum(), (len(folds) + 1, 1)).T
    for place, fold in enumerate(folds):
        share[fold, place] = 0
    layer, to_ramps = _ramps(rows, frame, Z)
    ramps, targets = layer.activations(Z) @ to_ramps, soft_targets(rows)[:, None]
    level = share[:, -1] @ ramps
    A = np.column_stack([np.ones(len(Z)), Z, ramps - level])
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
        straight, curved = np.split(weights[:, -1].copy(), [len(tail)])
        straight[0] -= level @ curved
        network = SingleNetwork(layer, to_ramps @ curved, tail, straight)
        name = "additive" if len(layer) else "linear"
        return Trial(job.loss(held.rows, held.outputs), Member(name, network, held))

    start = Z.shape[1] / rows.effective_count
    best = search_scale(attempt, start, step=4.0, max_steps=4, margin=budget.SLIGHT, refine=False)
    return best.detail if best.loss < linear.loss else member


def _ramps(rows: Rows, frame: InputMap, Z: Array) -> tuple[HiddenLayer, Array]:
    """Units that each see one column, and the matrix that turns them into ramps between quantiles.

    A multiquadric along one column is a rounded corner, and two corners make a ramp.
    """
    has_middle = ((Z.min(axis=0) < Z) & (Z.max(axis=0) > Z)).any(axis=0)
    columns = np.flatnonzero(has_middle & loose_features(rows.ties, Z.shape[1]))
    count = min(min(_ALL_RAMPS, len(Z) // _ROWS_A_RAMP) // max(len(columns), 1), _MOST_RAMPS)
    centers, spreads, blocks = [Z[:0]], [Z[:0]], [np.empty((0, 0))]
    for column in columns if count > 1 else ():
        edges, is_own = distinct_quantiles(Z[:, column], count), np.arange(Z.shape[1]) == column
        widths = np.diff(edges)
        rounding = np.minimum(np.r_[widths, np.inf], np.r_[np.inf, widths])[:, None] / 8
        centers.append(edges[:, None] * is_own)
        spreads.append(np.where(is_own, rounding, 1e100))
        corners = rounding * np.diff(np.eye(len(edges))) / (2 * widths)
        blocks.append(corners * _CURVED / np.sqrt(len(widths)))
    places = frame.inverse(np.vstack(centers))
    layer = HiddenLayer(frame, Kernel("multiquadric"), places, np.vstack(spreads))
    return layer, block_diag(*blocks)
