"""The two-stage network: centres and spreads from X, then the output weights from y.

On a stream the first rows give the hidden layer, and all fit the weights. One that is sorted, or
moves on, outgrows that layer. A sample of it then gives another.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rbf._data import Array, Rows, joined, prepare_rows
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._methods.two_stage.layer_search import center_rule, choose_layer
from sklearn_rbf._methods.two_stage.stepwise import fit_lms, fit_logistic, level_network
from sklearn_rbf._network import SingleNetwork, Tail
from sklearn_rbf._output.lms import LeastMeanSquares
from sklearn_rbf._output.ridge.equations import Equations, gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import RidgeProblem
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.stream_guard import corners_of, guarded

_ITERATIVE = {"lms": fit_lms, "logistic": fit_logistic}
# Enough residuals to put a coverage within about two points.
_JUDGED_ROWS = 300
# A stream's rate cannot fall, and at this share of the safe one jitter adds about 5% to the error.
_STREAM_RATE = 0.1
# The centres that a stream waits to have two rows each for, if their number is not given.
_AWAITED_CENTERS = 50
# A layer is outgrown once its error has risen by this factor, and a new one must gain the second,
# since the rows that are not in the sample are lost with the old.
_OUTGROWN, _WORTH_CHANGING = 1.5, 1.2
# Of y's variance: a smaller difference never counts, and a larger one does however loud the noise.
_NEGLIGIBLE, _NOTABLE = 1e-4, 0.02
# The stream grows by at least this factor between searches, so their number is logarithmic.
_RESPITE = 1.05


@dataclass(frozen=True, eq=False)
class LayerBasis:
    """What a stream needs to notice that it has outgrown its hidden layer, and to make another."""

    sample: Reservoir
    room: int
    n_tuned: int  # the stream's length when layers were last compared
    errors: Array  # each output's mean squared error on rows left out, at that time


@dataclass(frozen=True, eq=False)
class Learned:
    """What further batches need. None of it grows with the rows beyond a bound."""

    network: SingleNetwork
    chosen: Chosen
    unit_weight: float  # a row of this weight takes an LMS step of the learning rate
    judged: Reservoir  # the rows that intervals are calibrated on
    corners: Rows
    n_rows: int = 0
    equations: Equations | None = None
    waiting: Rows | None = None  # a stream's rows, until there are enough for a hidden layer
    basis: LayerBasis | None = None  # after that, if the stream may change the layer


def fit_two_stage(rows: Rows, request: Request, job: Job) -> Fit:
    """The fit's state is what it has `Learned`."""
    request = _with_penalty(request)
    (layer, chosen), tail = choose_layer(rows, request, job), Tail.constant(request.fit_intercept)
    if request.solver in _ITERATIVE:
        fit = _ITERATIVE[request.solver](rows, request, job, layer, tail)
    else:
        fit = RidgeFitter(rows, job, layer, tail).fit(request.alpha)
    assert isinstance(fit.network, SingleNetwork)
    chosen = chosen | {"solver": request.solver or "ridge", "n_iter": 1} | fit.chosen
    judged = Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), _JUDGED_ROWS)
    mean_weight, corners = float(rows.weight.mean()), corners_of(rows)
    learned = Learned(fit.network, chosen, mean_weight, judged, corners, len(rows), fit.state)
    return replace(fit, chosen=chosen, state=learned)


def _with_penalty(request: Request) -> Request:
    """Textbooks give two of the solvers no penalty."""
    is_plain = request.solver in ("pinv", "lms") and request.alpha is None
    return replace(request, alpha=0.0) if is_plain else request


def add_batch(fit: Learned | None, batch: Rows, request: Request, job: Job) -> Learned:
    """The fit after a batch of rows in their order of arrival."""
    corners = corners_of(batch, fit.corners if fit else None)
    if fit:
        bare = replace(fit.network, input_limits=None, output_limits=None, uncertainty=None)
        fit = replace(fit, network=bare)
    fit = _added(fit, batch, _with_penalty(request), job)
    alpha = fit.chosen["alpha"]
    network = guarded(fit.network, fit.judged.rows, corners, fit.n_rows, alpha, request, job)
    return replace(fit, network=network, corners=corners)


def _added(fit: Learned | None, batch: Rows, request: Request, job: Job) -> Learned:
    """While the rows are too few for a hidden layer they are all kept, and the stream starts
    again each time that their number passes a power of two.
    """
    if fit and fit.waiting is None:
        return _renewed(_learn(fit, batch, request), batch, request, job)
    rows = joined(fit.waiting, batch) if fit and fit.waiting else batch
    needs_rows = center_rule(request) or isinstance(request.spread, str | None)
    if not needs_rows or len(rows) >= 2 * (request.n_centers or _AWAITED_CENTERS):
        return _started(rows, request, job)
    is_like = fit and len(rows).bit_length() == fit.n_rows.bit_length()
    fit = _learn(fit, batch, request) if fit and is_like else _started(rows, request, job)
    return replace(fit, waiting=joined(rows), basis=None)


def _renewed(fit: Learned, batch: Rows, request: Request, job: Job) -> Learned:
    """The fit, which has learned the batch, or one on a new layer if that is clearly better."""
    if (basis := fit.basis) is None:
        return fit
    rows, sample = joined(basis.sample.rows, batch), basis.sample.with_rows(batch, basis.room)
    fit = replace(fit, basis=replace(basis, sample=sample))
    if sample.n_seen < _RESPITE * basis.n_tuned:
        return fit
    errors = _mean_squares(rows, rows.Y - fit.network.evaluate(rows.X))
    if not _exceeds(rows, errors, basis.errors, _OUTGROWN):
        return fit
    rival = _started(rows, request, job)
    if rival.basis and _exceeds(rows, errors, rival.basis.errors, _WORTH_CHANGING):
        fit, errors = rival, rival.basis.errors
    room = _most_rows(request)
    sample = basis.sample.with_rows(batch, room)
    return replace(fit, basis=LayerBasis(sample, room, sample.n_seen, errors))


def _started(rows: Rows, request: Request, job: Job) -> Learned:
    """The fit of a stream that begins with these rows."""
    prepared = prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0]
    layer, chosen = choose_layer(prepared, request, job)
    network = level_network(rows.head(1), layer, Tail.constant(request.fit_intercept))
    unit_weight, nothing = float(rows.weight.mean()), Reservoir.of(rows, 0)
    fit = _learn(Learned(network, chosen, unit_weight, nothing, corners_of(rows)), rows, request)
    if fit.equations is None or center_rule(request) is None:
        return fit
    # A stream that stays where it began needs no more rows than it began with.
    sample = Reservoir.of(rows, room := min(len(rows), _most_rows(request)))
    solution = RidgeProblem(fit.equations, layer, network.tail).solve(fit.chosen["alpha"])
    errors = _mean_squares(sample.rows, np.nan_to_num(solution.left_out(sample.rows).residuals))
    return replace(fit, basis=LayerBasis(sample, room, len(rows), errors))


def _most_rows(request: Request) -> int:
    return max(budget.TRIAL_ROWS, budget.ROWS_A_UNIT * (request.n_centers or 0))


def _mean_squares(rows: Rows, residuals: Array) -> Array:
    return rows.weight / rows.weight.sum() @ residuals**2


def _exceeds(rows: Rows, errors: Array, others: Array, factor: float) -> bool:
    own, other = (np.mean(each / rows.y_moments[1] ** 2) for each in (errors, others))
    return bool(own - other > min((factor - 1) * other + _NEGLIGIBLE, _NOTABLE))


def _learn(fit: Learned, rows: Rows, request: Request) -> Learned:
    layer, tail, n_rows = fit.network.layer, fit.network.tail, fit.n_rows + len(rows)
    chosen, alpha = fit.chosen | {"solver": request.solver or "ridge", "n_iter": 1}, request.alpha
    if request.solver == "lms":
        rule = LeastMeanSquares(rows, layer, tail, fit.unit_weight)
        alpha, equations = alpha or 0.0, None
        safe = min(chosen.get("learning_rate", 1.0), _STREAM_RATE * rule.safe_rate)
        rate, share = request.learning_rate or safe, len(rows) / n_rows  # all bear one penalty
        network, loss = rule.one_pass(fit.network, rate, alpha * share)
        curve = [*chosen.get("loss_curve", []), loss]
        chosen |= {"learning_rate": rate, "loss_curve": curve, "n_iter": len(curve)}
    elif fit.n_rows and fit.equations is None:
        raise ValueError(
            "The earlier rows were learned by LMS, which keeps no equations to add to. Keep "
            "solver='lms', or start again with fit."
        )
    else:
        equations = gather_equations(rows, layer, tail)
        equations = equations + fit.equations if fit.equations else equations
        problem = RidgeProblem(equations, layer, tail)
        alpha = RidgePath(problem).generalized_choice() if alpha is None else alpha
        network = problem.solve(alpha).network
    fit = replace(fit, network=network, chosen=chosen | {"alpha": alpha}, equations=equations)
    return replace(fit, judged=fit.judged.with_rows(rows, _JUDGED_ROWS), n_rows=n_rows)
