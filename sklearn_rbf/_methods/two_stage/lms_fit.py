"""Output weights by epochs of LMS steps."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.lms import LeastMeanSquares, safe_rate
from sklearn_rbf._output.ridge.equations import gather_equations
from sklearn_rbf._output.ridge.problem import RidgeProblem, left_out
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.ridge_fit import SCORED_ROWS

# Enough rows to meet nearly the largest activations.
_RATE_SAMPLE = 500


def fit_lms(
    rows: Rows,
    job: Job,
    layer: HiddenLayer,
    tail: Tail,
    *,
    alpha: float,
    learning_rate: float | str,
    max_iter: int,
    held_out: bool,
) -> Fit:
    """The rate falls evenly towards zero, since a constant one leaves the weights jittering."""
    rule = LeastMeanSquares(rows, layer, tail, float(rows.weight.mean()))
    rate = rule.safe_rate if is_auto(learning_rate) else float(learning_rate)
    network, curve = level_network(rows, layer, tail), []
    for epoch in job.steps(range(max_iter), "LMS"):
        network, loss = rule.one_pass(network, rate * (1 - epoch / max_iter), alpha)
        curve.append(loss)
    chosen = {"alpha": alpha, "learning_rate": rate, "loss_curve": curve, "n_iter": max_iter}
    if not held_out:
        return Fit(network, chosen)
    # LMS has no exact leave-one-out, but its rows have about the leverage that they have in ridge.
    penalty = alpha + stopping_penalty(rows, layer, rate, max_iter)
    ridge = RidgeProblem(gather_equations(rows, layer, tail, damping=penalty), layer, tail)
    scored = rows.head(SCORED_ROWS)
    variances = ridge.solve(penalty).outputs_and_variances(scored.X)[1]
    return Fit(network, chosen, left_out(scored, network.evaluate(scored.X), variances))


def level_network(rows: Rows, layer: HiddenLayer, tail: Tail) -> SingleNetwork:
    """Where LMS starts: no weights, and the mean of y as the bias."""
    mean = rows.y_moments[0]
    bias = np.tile(mean, (len(tail), 1))
    return SingleNetwork(layer, np.zeros((len(layer), len(mean))), tail, bias)


def stopping_penalty(rows: Rows, layer: HiddenLayer, rate: float | str, max_iter: int) -> float:
    """The ridge penalty that holds weights back as much as stopping after `max_iter` epochs."""
    unit_weight = float(rows.weight.mean())
    if is_auto(rate):
        sample = rows.head(_RATE_SAMPLE)
        H = layer.activations(layer.input_map(sample.X))
        rate = safe_rate(sample.weight / unit_weight, 1 + (H**2).sum(axis=1))
    return unit_weight / (float(rate) * (max_iter + 1) / 2)
