"""The two-stage network: centres and spreads from X, then the output weights from y."""

from dataclasses import dataclass, replace

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._methods.two_stage.layer_search import choose_layer
from sklearn_rbf._methods.two_stage.stepwise import fit_lms, fit_logistic
from sklearn_rbf._network import SingleNetwork, Tail
from sklearn_rbf._output.ridge.equations import Equations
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
    (layer, chosen), tail = choose_layer(rows, request, job), Tail.constant(request.fit_intercept)
    if request.solver in _ITERATIVE:
        fit = _ITERATIVE[request.solver](rows, request, job, layer, tail)
    else:
        fit = RidgeFitter(rows, job, layer, tail).fit(request.alpha)
    assert isinstance(fit.network, SingleNetwork)
    chosen = chosen | {"solver": request.solver or "ridge", "n_iter": 1} | fit.chosen
    judged = Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), JUDGED_ROWS)
    mean_weight, corners = float(rows.weight.mean()), corners_of(rows)
    learned = Learned(fit.network, chosen, mean_weight, judged, corners, len(rows), fit.state)
    return replace(fit, chosen=chosen, state=learned)


def with_penalty(request: Request) -> Request:
    """Textbooks give two of the solvers no penalty."""
    is_plain = request.solver in ("pinv", "lms") and request.alpha is None
    return replace(request, alpha=0.0) if is_plain else request
