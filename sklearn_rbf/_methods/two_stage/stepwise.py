"""Output weights by iteration: epochs of LMS steps, or softmax units."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import softmax

from sklearn_rbf._data import Rows
from sklearn_rbf._network import Head, HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.holdout import left_out_of_ridge
from sklearn_rbf._output.lms import LeastMeanSquares, safe_rate
from sklearn_rbf._output.logistic import SoftmaxUnits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.progress import show_loss
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, search_scale
from sklearn_rbf._tuning.validation import HeldOut

_FOLDS = 4
# Folds are left out in turn until this many rows have been scored.
_ENOUGH_ROWS = 1000
# Logits are several times the size of least-squares scores, so they want a weaker penalty.
_OF_RIDGE = 0.01


def fit_lms(rows: Rows, request: Request, job: Job, layer: HiddenLayer, tail: Tail) -> Fit:
    """The rate falls evenly towards zero, since a constant one leaves the weights jittering."""
    rule = LeastMeanSquares(rows, layer, tail, float(rows.weight.mean()))
    rate, alpha = request.learning_rate or rule.safe_rate, request.alpha or 0.0
    n_epochs = request.max_iter or 1
    network, curve = level_network(rows, layer, tail), []
    for epoch in job.steps(range(n_epochs), "LMS"):
        network, loss = rule.one_pass(network, rate * (1 - epoch / n_epochs), alpha)
        curve.append(loss)
        show_loss(loss)

    def held_out() -> HeldOut:
        """LMS has no closed form, but its rows have about the leverage that they have in ridge."""
        penalty = equivalent_penalty(rows, replace(request, learning_rate=rate), layer)
        scored = job.validation(rows).scored(budget.SCORED_ROWS)
        left = RidgeFitter(rows, job, layer, tail).solve(penalty).left_out(scored)
        if not rows.is_grouped:
            left = left_out_of_ridge(scored.Y - network.evaluate(scored.X), left.leverage)
        return job.validation(scored).held_out(left)

    chosen: Chosen = {"alpha": alpha, "learning_rate": rate, "loss_curve": curve}
    return Fit(network, chosen | {"n_iter": n_epochs}, held_out)


def level_network(rows: Rows, layer: HiddenLayer, tail: Tail) -> SingleNetwork:
    """Where LMS starts: no weights, and the mean of y as the bias."""
    mean = rows.y_moments[0]
    bias = np.tile(mean, (len(tail), 1))
    return SingleNetwork(layer, np.zeros((len(layer), len(mean))), tail, bias)


def equivalent_penalty(rows: Rows, request: Request, layer: HiddenLayer) -> float:
    """The ridge penalty that holds weights back as much as alpha and a limited run do together."""
    unit_weight, rate = float(rows.weight.mean()), request.learning_rate
    if rate is None:
        sample = rows.head(budget.TRIAL_ROWS // 4)  # enough to meet nearly the largest activations
        H = layer.activations(layer.input_map(sample.X))
        rate = safe_rate(sample.weight / unit_weight, 1 + (H**2).sum(axis=1))
    return (request.alpha or 0.0) + unit_weight / (rate * ((request.max_iter or 1) + 1) / 2)


def fit_logistic(rows: Rows, request: Request, job: Job, layer: HiddenLayer, tail: Tail) -> Fit:
    sample, alpha = rows.head(2 * budget.SCORED_ROWS), request.alpha
    validation, size = job.validation(sample), max(len(sample) // _FOLDS, 1)
    n_folds = _FOLDS if rows.is_grouped else min(_FOLDS, -(-_ENOUGH_ROWS // size))
    folds, max_iter = validation.folds(min(n_folds, len(sample)), size), request.max_iter or 1
    rests = (sample.take(np.delete(np.arange(len(sample)), fold)) for fold in folds)
    models = [SoftmaxUnits(rest or sample, layer, tail) for rest in rests]

    @cache
    def held_out(alpha: float) -> HeldOut:
        networks = (model.fit(alpha, max_iter)[0] for model in job.steps(models, "Folds"))
        outputs = [network.evaluate(sample.X[fold]) for network, fold in zip(networks, folds)]
        return validation.of_folds(folds, np.vstack(outputs))

    def attempt(alpha: float) -> Trial[float]:
        return Trial(job.loss(held_out(alpha).rows, held_out(alpha).outputs), alpha)

    if alpha is None:
        start = _OF_RIDGE * RidgeFitter(sample, job.quiet, layer, tail).trial().detail
        alpha = search_scale(attempt, start, step=8.0, max_steps=3, margin=budget.CHANCE).scale
    units = SoftmaxUnits(rows, layer, tail)
    network, curve = units.fit(alpha, max_iter)
    for _ in range(8 * (request.alpha is None)):
        if validation.is_too_smooth(softmax(network.evaluate(sample.X), axis=1)):
            network, curve = units.fit(alpha := alpha / 8, max_iter)
    # Folds of few rows, or of whole repeated sites, cannot correct the units' own probabilities.
    is_calibrated = len(rows) < _FOLDS**2 or validation.knows_noise
    head = Head(1.0, np.zeros(rows.Y.shape[1])) if is_calibrated else None
    chosen: Chosen = {"alpha": alpha, "loss_curve": curve, "n_iter": len(curve)}
    return Fit(network, chosen, partial(held_out, alpha), head=head)
