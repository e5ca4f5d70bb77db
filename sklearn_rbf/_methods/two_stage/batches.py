"""A two-stage network on a stream: the first rows fix the hidden layer, and all fit the weights."""

from dataclasses import replace

from sklearn_rbf._data import Rows, joined, prepare_rows
from sklearn_rbf._methods.two_stage.both_stages import (
    Learned,
    shown_solver,
    tuned_layer,
    with_penalty,
)
from sklearn_rbf._methods.two_stage.iterative import level_network
from sklearn_rbf._methods.two_stage.placement import center_rule
from sklearn_rbf._network import Tail
from sklearn_rbf._output.lms import LeastMeanSquares
from sklearn_rbf._output.ridge.equations import gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import RidgeProblem
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.request import Request

# A stream's rate cannot fall, and at this share of the safe one jitter adds about 5% to the error.
_STREAM_RATE = 0.1
# The centres that a stream waits to have two rows each for, if their number is not given.
_AWAITED_CENTERS = 50


def add_batch(fit: Learned | None, batch: Rows, request: Request, job: Job) -> Learned:
    """The fit after a batch of rows in their order of arrival.

    While the rows are too few for a hidden layer they are kept, and the stream starts again each
    time that their number passes a power of two.
    """
    request, rows = with_penalty(request), batch
    if fit is not None:
        if fit.waiting is None:
            return _learn(fit, batch, request)
        rows = joined(fit.waiting, batch)
    needs_rows = center_rule(request) or isinstance(request.spread, str | None)
    is_waiting = needs_rows and len(rows) < 2 * (request.n_centers or _AWAITED_CENTERS)
    waiting = joined(rows) if is_waiting else None
    if fit and waiting and len(rows).bit_length() == fit.n_rows.bit_length():
        return replace(_learn(fit, batch, request), waiting=waiting)
    layer, chosen = tuned_layer(
        prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0], request, job
    )
    network = level_network(rows.head(1), layer, Tail.constant(request.fit_intercept))
    return _learn(
        Learned(network, chosen, float(rows.weight.mean()), waiting=waiting), rows, request
    )


def _learn(fit: Learned, rows: Rows, request: Request) -> Learned:
    learned = (_lms_steps if request.solver == "lms" else _least_squares)(fit, rows, request)
    chosen = fit.chosen | shown_solver(request) | learned.chosen
    return replace(learned, chosen=chosen, n_rows=fit.n_rows + len(rows))


def _least_squares(fit: Learned, rows: Rows, request: Request) -> Learned:
    layer, tail = fit.network.layer, fit.network.tail
    equations = gather_equations(rows, layer, tail)
    if fit.equations is not None:
        equations += fit.equations
    elif fit.n_rows:
        raise ValueError(
            "The earlier rows were learned by LMS, which keeps no equations to add to. Keep "
            "solver='lms', or start again with fit."
        )
    problem = RidgeProblem(equations, layer, tail)
    alpha = RidgePath(problem).generalized_choice() if request.alpha is None else request.alpha
    return replace(
        fit, network=problem.solve(alpha).network, chosen={"alpha": alpha}, equations=equations
    )


def _lms_steps(fit: Learned, rows: Rows, request: Request) -> Learned:
    rule, alpha = (
        LeastMeanSquares(rows, fit.network.layer, fit.network.tail, fit.unit_weight),
        request.alpha or 0.0,
    )
    rate = request.learning_rate or min(
        fit.chosen.get("learning_rate", 1.0), _STREAM_RATE * rule.safe_rate
    )
    share = len(rows) / (fit.n_rows + len(rows))  # all the rows so far bear one penalty
    network, loss = rule.one_pass(fit.network, rate, alpha * share)
    curve = [*fit.chosen.get("loss_curve", []), loss]
    chosen: Chosen = {
        "alpha": alpha,
        "learning_rate": rate,
        "loss_curve": curve,
        "n_iter": len(curve),
    }
    return replace(fit, network=network, chosen=chosen, equations=None)
