"""A two-stage network on a stream: the first rows fix the hidden layer, and all fit the weights."""

from __future__ import annotations

from dataclasses import astuple, replace

import numpy as np

from sklearn_rbf._data import Rows, prepare_rows
from sklearn_rbf._methods.two_stage.both_stages import OutputSpec, TwoStageFit, tuned_layer
from sklearn_rbf._methods.two_stage.lms_fit import level_network
from sklearn_rbf._methods.two_stage.placement import LayerSpec
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._output.lms import LeastMeanSquares
from sklearn_rbf._output.ridge.equations import gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import RidgeProblem
from sklearn_rbf._tuning.job import Job, is_auto

# A stream's rate cannot fall, and at this share of the safe one jitter adds about 5% to the error.
_STREAM_RATE = 0.1
# The centres that a stream waits to have two rows each for, if their number is not given.
_AWAITED_CENTERS = 50


def add_batch(
    fit: TwoStageFit | None, batch: Rows, job: Job, hidden: LayerSpec, output: OutputSpec
) -> TwoStageFit:
    """The fit after a batch of rows in their order of arrival.

    While the rows are too few for a hidden layer they are kept, and the stream starts again each
    time that their number passes a power of two.
    """
    if fit is not None and fit.waiting is None:
        return _learn(fit, batch, output)
    rows = batch
    if fit is not None and fit.waiting is not None:
        rows = Rows(*map(np.concatenate, zip(astuple(fit.waiting), astuple(batch))))
    waiting = rows if len(rows) < _rows_awaited(hidden) else None
    if fit and waiting and len(rows).bit_length() == fit.n_rows.bit_length():
        return replace(_learn(fit, batch, output), waiting=waiting)
    prepared = prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0]
    layer, shown = tuned_layer(prepared, job, hidden, output)
    network = level_network(rows.head(1), layer, output.tail)
    blank = TwoStageFit(network, shown, unit_weight=float(rows.weight.mean()), waiting=waiting)
    return _learn(blank, rows, output)


def _rows_awaited(hidden: LayerSpec) -> int:
    if isinstance(hidden.centers, str) or isinstance(hidden.spread, str):
        return 2 * (hidden.given_count or _AWAITED_CENTERS)
    return 0


def _learn(fit: TwoStageFit, rows: Rows, output: OutputSpec) -> TwoStageFit:
    assert isinstance(fit.network, SingleNetwork)
    step = _lms_steps if output.solver == "lms" else _least_squares
    learned = step(fit, fit.network, rows, output)
    chosen = fit.chosen | output.shown | learned.chosen
    return replace(learned, chosen=chosen, n_rows=fit.n_rows + len(rows))


def _least_squares(
    fit: TwoStageFit, network: SingleNetwork, rows: Rows, output: OutputSpec
) -> TwoStageFit:
    layer, tail, alpha = network.layer, network.tail, output.penalty
    equations = gather_equations(rows, layer, tail)
    if fit.equations is not None:
        equations += fit.equations
    elif fit.n_rows:
        raise ValueError(
            "The earlier rows were learned by LMS, which keeps no equations to add to. Keep "
            "solver='lms', or start again with fit."
        )
    problem = RidgeProblem(equations, layer, tail)
    alpha = RidgePath(problem).generalized_choice() if is_auto(alpha) else float(alpha)
    network = problem.solve(alpha).network
    return replace(fit, network=network, chosen={"alpha": alpha}, equations=equations)


def _lms_steps(
    fit: TwoStageFit, network: SingleNetwork, rows: Rows, output: OutputSpec
) -> TwoStageFit:
    rule = LeastMeanSquares(rows, network.layer, network.tail, fit.unit_weight)
    rate, alpha = output.learning_rate, float(output.penalty)
    if is_auto(rate):
        rate = min(fit.chosen.get("learning_rate", 1.0), _STREAM_RATE * rule.safe_rate)
    share = len(rows) / (fit.n_rows + len(rows))  # all the rows so far bear one penalty
    network, loss = rule.one_pass(network, float(rate), alpha * share)
    curve = [*fit.chosen.get("loss_curve", []), loss]
    chosen = {"alpha": alpha, "learning_rate": rate, "loss_curve": curve, "n_iter": len(curve)}
    return replace(fit, network=network, chosen=chosen, equations=None)
