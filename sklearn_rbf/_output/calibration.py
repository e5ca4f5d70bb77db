"""The classifier head, fitted to out-of-sample scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Head

# Spread of the prior on each class's bias, in logits. Biases mostly repeat what the scores know.
_BIAS_PRIOR = 1.0
# Scores that rank no better than chance still decide the label.
_LEAST_SHARPNESS = 1e-2
_NEWTON_STEPS = 30


def soft_targets(rows: Rows) -> Array:
    """Class shares with half a row's worth of doubt, so that a clean split is not certain."""
    doubt = 0.5 / (rows.readings.sum() + 1)
    return rows.Y * (1 - doubt) + doubt / rows.Y.shape[1]


def fit_sharpness(scores: Array, targets: Array, share: Array) -> tuple[float, Array]:
    """The multiplier of `scores` with the least log loss, and its log-probabilities."""
    scores = scores - scores.max(axis=1, keepdims=True)
    wanted = share @ np.einsum("ik,ik->i", targets, scores)
    sharpness = 1 / _size(scores)
    least = _LEAST_SHARPNESS * sharpness
    for _ in range(_NEWTON_STEPS):  # the loss is convex in it
        odds = np.exp(sharpness * scores)
        total = odds.sum(axis=1)
        mean = np.einsum("ik,ik->i", odds, scores) / total
        variance = np.einsum("ik,ik,ik->i", odds, scores, scores) / total - mean**2
        step = (wanted - share @ mean) / max(share @ variance, 1e-300)
        before = sharpness
        sharpness = max(before + min(step, 3 * before), before / 4, least)
        if abs(sharpness - before) < 1e-4 * before:
            break
    return float(sharpness), log_softmax(sharpness * scores, axis=1)


def fit_head(rows: Rows, held_out: Array, luck: float) -> Head:
    """The head with the least weighted log loss on scores that did not see their own row.

    Tuning gains `luck` nats on them even where labels are noise.
    """
    n_classes = rows.Y.shape[1]
    known = np.flatnonzero(np.isfinite(held_out).all(axis=1))
    if len(known) < 2:
        return Head(1.0, np.zeros(n_classes))
    rows, scores = rows.take(known), held_out[known]
    targets, share = soft_targets(rows), rows.weight / rows.weight.sum()
    start = fit_sharpness(scores, targets, share)[0]
    if start * _size(scores) < 2 * _LEAST_SHARPNESS:  # no skill: only class sizes are known
        return Head(start, np.log(share @ targets))
    precision = 1 / (rows.readings.sum() * _BIAS_PRIOR**2)

    def loss(point: Array) -> tuple[float, Array]:
        bias = point[1:]
        logs = log_softmax(point[0] * start * scores + bias, axis=1)
        excess = (np.exp(logs) - targets) * share[:, None]
        value = -share @ (targets * logs).sum(axis=1) + precision * bias @ bias / 2
        return value, np.r_[start * (excess * scores).sum(), excess.sum(axis=0) + precision * bias]

    bounds = [(0.5, 2.0)] + [(None, None)] * n_classes
    result = minimize(loss, np.r_[1.0, np.zeros(n_classes)], jac=True, bounds=bounds)
    # Logits go with one over the errors' variance, which few groups leave in doubt.
    trust = earned_trust(rows, result.fun, prior := share @ targets, luck)
    trust /= rows.group_allowance**2
    bias = trust * result.x[1:] + (1 - trust) * np.log(prior)
    return Head(float(trust * start * result.x[0]), bias)


def earned_trust(rows: Rows, loss: float, prior: Array, luck: float) -> float:
    """The share of a log loss's gain over the `prior` that is not luck (James and Stein)."""
    count = rows.effective_count if rows.is_grouped else rows.readings.sum()
    gain = count * (-prior @ np.log(prior) - loss)
    return float(max(1 - luck / max(gain, luck, 1e-300), 0.1))


def _size(scores: Array) -> float:
    return float((scores.max(axis=1, keepdims=True) - scores).mean()) or 1.0
