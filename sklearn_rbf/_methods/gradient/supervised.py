"""The whole method: a pilot run learns the input map, and the main run the network behind it.

The pilot trains the map together with a small network's centres, spreads and weights. The main run
starts afresh behind that map, which makes its steps cheaper, and the model a function of the map.
"""

from dataclasses import replace

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._methods.gradient.descent import Course, Descent, Pool, plan_course
from sklearn_rbf._methods.gradient.inputs import PIECES, FixedInputs, Inputs, LearnedInputs, single
from sklearn_rbf._methods.gradient.learner import FEW_UNITS, Learner, fresh_parts, network_of
from sklearn_rbf._network import Head, InputMap, SingleNetwork
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import on_axes, principal_axes
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import fixed_map
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.validation import HeldOut

# Many outputs are trained as this many principal components; the refit then sees them all.
_COMPONENTS = 24
# The map has few parameters: a small network and a sample of the rows are enough to find it.
_PILOT_UNITS, _PILOT_ROWS, _PILOT_HELD = 256, 16_000, 1000
_PILOT_SHARE, _PILOT_STEPS, _PILOT_BATCH = 0.125, 2000, 128
_PILOT_NUMBERS = 2**23  # of the warps' curves: 64 MB
# Beyond this many features a matrix costs more than the units, and has too much to learn.
_MOST_FULL = 128
# A coordinate's length is this power of its effect on the outputs, and never quite zero.
_FADING, _FAINTEST = 0.5, 1e-2
# Rows at the mean of y still count for a little in placing few units.
_GRAIN = 1e-3
# A trained network is disturbed less than a fresh one may be.
_WARM_RATE = 0.3
# Only a fit that leaves less than this share of y's variance is limited by descent's own noise.
_NEARLY_EXACT = 1e-3
# Below this many operations a refit costs too little to ask whether it can help.
_CHEAP_REFIT = 1e7
# The units have seen the rows, which flatters leave-one-out, so a refit must win clearly.
_CLEARLY = 0.8


def fit_gradient(
    rows: Rows,
    request: Request,
    job: Job,
    *,
    n_held_out: int | None = None,
    start: SingleNetwork | None = None,
) -> Fit:
    """Train by descent, from nothing or on from the network `start`.

    Time is about proportional to the effort, which scales the automatic units and steps alike.
    The held-out outputs come from a network and a map that were not trained on their rows; the
    returned network has been. Under log loss the outputs are logits.
    """
    validation, (n, d) = job.validation(rows), rows.X.shape
    course = plan_course(validation, request, n_held_out, is_warm=start is not None)
    n_units = course.n_members * course.width
    require_memory(
        32.0 * (n * d + n_units * (4 * d + 2 * rows.Y.shape[1] + 128) + 2 * n_units**2),
        f"Training {n_units:,} units on {n:,} rows of {d:,} features",
        "Use a smaller n_centers, or fewer features.",
    )
    least_squares, given = isinstance(job.loss, SquaredLoss), rows
    mean, scale = job.loss.output_units(rows)
    rows = whole = rows.standardized_outputs() if least_squares else rows
    axes = principal_axes(rows, job.loss, _COMPONENTS) if start is None else None
    if axes is not None:  # rates suit outputs of about unit size
        size = on_axes(rows, axes).y_moments[1].max()
        rows, back = on_axes(rows, axes / size), axes.T * size
    # Products this small gain nothing from BLAS's threads; a diverging run is caught by its loss.
    with serial_blas(), np.errstate(all="ignore"):
        if start is None:
            input_map = fixed_map(rows, request.metric) or _learn_map(rows, request, job, course)
            inputs = FixedInputs(rows, input_map)
            learner = _fresh_learner(rows, job, request.kernel, inputs, course)
        else:
            inputs = FixedInputs(rows, start.layer.input_map)
            parts = inputs.parts_of(start.rescaled(-mean / scale, 1 / scale))
            learner = Learner(start.layer.kernel, job.loss, inputs, rows.Y, parts)
            course = replace(course, rate=_WARM_RATE * course.rate)
        descent = Descent(learner, rows, job, course, "descent").run()
    network = network_of(learner.parts, learner.committee.kernel, inputs)
    if axes is not None:
        weights, bias = network.weights @ back, network.tail_weights @ back
        network, rows = replace(network, weights=weights, tail_weights=bias), whole
    gain = 0.0
    if least_squares:
        network = _refitted(rows, job, network, descent.losses, course.folds)
        # A blend, which says how many rows to hold out, goes by what was measured alone.
        if descent.held_out and not (n_held_out or rows.is_grouped or axes is not None):
            gain = descent.gain_since(network, rows)
    epochs = (np.arange(len(descent.losses)) / (n / course.batch_size)).astype(int)
    curve = np.bincount(epochs, descent.losses) / np.bincount(epochs)
    network = network.rescaled(mean, scale)
    if start is not None and least_squares:  # descent can undo a refit, and not win it back
        sample = given.head(budget.SCORED_ROWS)
        network = min(network, start, key=lambda own: job.loss(sample, own.evaluate(sample.X)))

    def held_out() -> HeldOut:
        if descent.held_out is None and least_squares:
            return _held_out_afresh(given, request, job, start)
        if descent.held_out is None:
            return validation.of_folds([np.arange(n)], network.evaluate(rows.X))
        held = descent.held_out
        if axes is not None:
            folds = course.folds
            judged = job.validation(rows).of_folds(folds, rows.Y[np.concatenate(folds)])
            held = replace(judged, outputs=held.outputs @ back)
        outputs = held.outputs + gain * held.errors
        own = replace(held.rows, Y=mean + scale * held.rows.Y)
        return HeldOut(own, mean + scale * outputs, held.index)

    # Folds of whole repeated sites cannot correct the network's own probabilities.
    head = Head(1.0, np.zeros(rows.Y.shape[1])) if validation.knows_noise else None
    chosen: Chosen = {"loss_curve": curve, "n_iter": len(curve)}
    misfit = None
    if least_squares and not request.early_stopping:  # limits are not worth a second descent
        misfit = HeldOut.seen(given, network).misfit()
    return Fit(network, chosen, held_out, network, head, is_fair=True, misfit=misfit)


def _held_out_afresh(
    rows: Rows, request: Request, job: Job, start: SingleNetwork | None
) -> HeldOut:
    """Descent saw every row, so others go without a fifth, or without each half of a few rows."""
    validation, n = job.validation(rows), len(rows)
    folds = validation.folds(2, n // 2) if request.early_stopping else validation.folds(1, n // 5)
    if not sum(map(len, folds)) or (request.early_stopping and validation.knows_noise):
        return validation.of_folds([np.arange(n)], rows.Y * np.nan)
    rests = (rows.take(np.delete(np.arange(n), fold)) for fold in folds)
    networks = (fit_gradient(rest, request, job.quiet, start=start).network for rest in rests)
    outputs = [network.evaluate(rows.X[fold]) for network, fold in zip(networks, folds)]
    return validation.of_folds(folds, np.vstack(outputs))


def _learn_map(rows: Rows, request: Request, job: Job, course: Course) -> InputMap:
    d, warped = rows.X.shape[1], request.metric in (None, "warped")
    full = request.metric == "full" or (warped and d <= _MOST_FULL)
    fold = course.folds[0] if course.folds else np.arange(0)
    n_trained = max(min(_PILOT_ROWS, _PILOT_NUMBERS // (d * PIECES)), _PILOT_HELD)
    held, trained = fold[:_PILOT_HELD], np.delete(np.arange(len(rows)), fold)[:n_trained]
    rows = rows.take(np.r_[held, trained])
    inputs = LearnedInputs(rows, full=full, warped=warped)
    n_steps = min(int(_PILOT_SHARE * course.n_steps) + 1, _PILOT_STEPS)
    width, size = min(len(rows), _PILOT_UNITS), min(len(rows), _PILOT_BATCH)
    folds = [np.arange(len(held))] if len(held) else []
    course = Course(1, width, n_steps, size, folds, course.early_stopping)
    learner = _fresh_learner(rows, job, request.kernel, inputs, course)
    Descent(learner, rows, job, course, "input map").run(finish_on_all=False)
    # What the units' own spreads have learned about the coordinates belongs in the map too.
    slopes = learner.sensitivities(slice(_PILOT_HELD), job.rng("sensitivities"))
    shares, learned = slopes / slopes.max() if slopes.max() > 0 else np.ones(d), inputs.input_map()
    return replace(learned, linear=learned.linear * np.maximum(shares**_FADING, _FAINTEST))


def _fresh_learner(rows: Rows, job: Job, kernel: Kernel, inputs: Inputs, course: Course) -> Learner:
    """Centres start on random rows, which makes members differ more than k-means would."""
    rng = job.rng("start")
    centers = inputs.at(Pool(rows.weight, rng).draw(course.n_members * course.width))
    if len(centers) < FEW_UNITS:  # none to spare: they go where y is furthest from its mean
        sample = rows.head(_PILOT_HELD)
        need = sample.weight / sample.weight.max() * (single(sample.Y) ** 2 + _GRAIN).sum(axis=1)
        centers = kmeans(inputs.at(slice(len(sample))).astype(float), need, len(centers), rng)
    centers = centers.reshape(course.n_members, course.width, -1)
    parts = fresh_parts(kernel, centers, inputs.sizes, rows.Y.shape[1], rng)
    return Learner(kernel, job.loss, inputs, rows.Y, parts)


def _refitted(
    rows: Rows, job: Job, network: SingleNetwork, losses: Array, folds: list[Array]
) -> SingleNetwork:
    """Least-squares weights, if they are clearly better than descent's."""
    layer = network.layer
    cheap = len(rows) * len(layer) ** 2 < _CHEAP_REFIT or job.validation(rows).knows_noise
    if layer.kernel.formula.decays and not cheap and losses[-20:].mean() > _NEARLY_EXACT:
        # If a few of the units find nothing that descent has left, nor will all.
        sample, probe = rows.head(budget.MAP_ROWS), layer.take(slice(_PILOT_UNITS // 2))
        with serial_blas():
            left = replace(sample, Y=sample.Y - network.evaluate(sample.X))
            if RidgeFitter(left, job.quiet, probe, network.tail).trial().loss > _CLEARLY:
                return network
    left = replace(rows, Y=rows.Y - network.evaluate(rows.X))
    fit = RidgeFitter(left, job, layer, network.tail).fit()
    change, held = fit.network, fit.held_out()
    if folds and not job.validation(rows).knows_noise:  # the map has seen all other rows
        held = held.within(folds[0])
    assert isinstance(change, SingleNetwork)
    ratio = job.loss(held.rows, held.outputs) / (job.loss(held.rows, 0 * held.rows.Y) or 1.0)
    if not 0 < ratio < _CLEARLY:
        return network
    bias = network.tail_weights + change.tail_weights
    return replace(network, weights=network.weights + change.weights, tail_weights=bias)
