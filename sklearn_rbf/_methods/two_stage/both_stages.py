"""The two-stage network: centres and spreads from X, then the output weights from y."""

from dataclasses import dataclass, replace

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._methods.two_stage.layer_search import choose_layer
from sklearn_rbf._methods.two_stage.placement import center_rule
from sklearn_rbf._methods.two_stage.stepwise import equivalent_penalty, fit_lms, fit_logistic
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.ridge.equations import Equations, require_equations
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.stream_guard import corners_of

_ITERATIVE = {"lms": fit_lms, "logistic": fit_logistic}
# Enough residuals to put a coverage within about two points.
JUDGED_ROWS = 300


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
    request = with_penalty(request)
    (layer, chosen), tail = tuned_layer(rows, request, job), Tail.constant(request.fit_intercept)
    if request.solver in _ITERATIVE:
        fit = _ITERATIVE[request.solver](rows, request, job, layer, tail)
    else:
        fit = RidgeFitter(rows, job, layer, tail).fit(request.alpha)
    assert isinstance(fit.network, SingleNetwork)
    chosen = chosen | shown_solver(request) | fit.chosen
    judged = Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), JUDGED_ROWS)
    learned = Learned(
        fit.network,
        chosen,
        float(rows.weight.mean()),
        judged,
        corners_of(rows),
        len(rows),
        fit.state,
    )
    return replace(fit, chosen=chosen, state=learned)


def with_penalty(request: Request) -> Request:
    """Textbooks give two of the solvers no penalty."""
    return (
        replace(request, alpha=request.alpha or 0.0)
        if request.solver in ("pinv", "lms")
        else request
    )


def shown_solver(request: Request) -> Chosen:
    return {"solver": request.solver or "ridge", "n_iter": 1}


def tuned_layer(rows: Rows, request: Request, job: Job) -> tuple[HiddenLayer, Chosen]:
    """Layers are ranked by the held-out loss of the ridge fit that is nearest the solver's."""

    def score(sample: Rows, layer: HiddenLayer) -> float:
        alpha = None if request.solver == "logistic" else request.alpha
        if request.solver == "lms":
            alpha = equivalent_penalty(sample, request, layer)
        return (
            RidgeFitter(sample, job.quiet, layer, Tail.constant(request.fit_intercept))
            .trial(alpha)
            .loss
        )

    count = request.n_centers or 0
    require_equations(min(count, len(rows)) if center_rule(request) else count)
    return choose_layer(rows, request, job, score)
