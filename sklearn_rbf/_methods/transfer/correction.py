"""Solving each output's programme, and putting the network together."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.transfer.families import Features
from sklearn_rbf._methods.transfer.planner import TUNING_ROWS, Plan, Planner, Source
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.wrappers import BoundedNetwork
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.robust.epsilon_insensitive import Programme, solve, solve_with_cvxpy
from sklearn_rbf._output.robust.interior_point import solve_by_interior_point
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.safeguard import within_limits
from sklearn_rbf._tuning.validation import HeldOut

PROGRAMME_SOLVERS = {"cvxpy": solve_with_cvxpy, "interior_point": solve_by_interior_point}

# cvxpy takes up to about a second for this many entries, and grows faster than they do.
_CVXPY_ENTRIES = 400 * 400
# Bytes for each entry of the activation matrix; cvxpy and its solver keep many sparse copies.
_BYTES = {"cvxpy": 300, "interior_point": 8}
_FOLDS = 10


def fit_transfer(rows: Rows, request: Request, job: Job, source: Source | None) -> Fit:
    """A correction for each output. The state marks, for each, the rows that were set aside."""
    request, n_outputs = replace(request, rho=0.0) if source is None else request, rows.Y.shape[1]
    given = [_for_output(request, output, n_outputs) for output in range(n_outputs)]
    planner, n_rows, solver = Planner(rows, request, job, source), len(rows), request.solver
    plans = [planner.plan(output, own) for output, own in enumerate(job.steps(given, "Tuning"))]
    n_units = max(sum(map(len, plan.choice.bases)) for plan in plans)
    if solver is None:
        solver = "cvxpy" if n_rows * min(n_units, n_rows) <= _CVXPY_ENTRIES else "interior_point"
    require_memory(
        n_rows * (_BYTES[solver] * min(n_units, n_rows) + 8 * n_units),
        f"The programme for {n_rows:,} rows and {n_units:,} units",
        "Use solver='interior_point', fewer units, or a sample of the rows.",
    )
    weights: dict[Features, Array] = {}
    biases = np.zeros(len(plans))
    for output, plan in enumerate(plans):
        own, biases[output], solver = _solved(
            planner, output, plan, solver, is_asked_for=bool(request.solver)
        )
        for basis, values in own.items():
            weights.setdefault(basis, np.zeros((len(basis), len(plans))))[:, output] = values
    bias = biases if request.fit_intercept else None
    layers = [
        basis.network(p, None if place else bias)
        for place, (basis, p) in enumerate(weights.items())
    ]

    def held_out() -> HeldOut:
        if request.C is not None and n_rows > 1:  # no ridge fit need be like this programme
            return _refitted(planner, plans)
        errors = np.column_stack(list(map(planner.held_out_errors, range(n_outputs), given, plans)))
        return job.validation(rows).held_out(LeftOut(errors, np.zeros(n_rows)))

    if request.C is None and request.overlap is None:
        # A light row that the programme gave up on must not stretch the limits.
        misses = np.abs(_assembled(planner.network, plans, layers).evaluate(rows.X) - rows.Y)
        is_met = (misses <= np.ptp(rows.Y, axis=0)).all(axis=1)
        met = rows.take(is_met) if is_met.any() else rows
        layers = [_limited(layer, met, np.array([p.error for p in plans])) for layer in layers]
    network = _assembled(planner.network, plans, layers)
    outliers = np.column_stack([np.isin(np.arange(n_rows), plan.rejected) for plan in plans])
    return Fit(network, _shown(plans) | {"solver": solver}, held_out, outliers)


def _for_output(request: Request, output: int, n_outputs: int) -> Request:
    own: dict[str, Any] = {}
    for name in ("rho", "C", "epsilon", "overlap"):
        if np.shape(value := getattr(request, name)) not in ((), (n_outputs,)):
            raise ValueError(
                f"{name} has shape {np.shape(value)}, but y has {n_outputs} output(s). Give one "
                "number, or one for each output."
            )
        own[name] = value if value is None else float(np.full(n_outputs, value)[output])
    return replace(request, **own)


def _solved(
    planner: Planner, output: int, plan: Plan, solver: str, *, is_asked_for: bool = False
) -> tuple[dict[Features, Array], float, str]:
    """The weights of each basis's features, the bias, and the solver that found them."""
    rows, choice = planner.rows, plan.choice
    kept = np.delete(np.arange(len(rows)), list(plan.rejected))
    ends = np.cumsum([len(basis) for basis in choice.bases])
    G = choice.features(rows.X[kept])
    y, cost = planner.unexplained(output, plan)[kept], choice.C * rows.weight[kept]
    programme = Programme(G, y, cost, choice.epsilon, planner.request.fit_intercept)
    (other,) = PROGRAMME_SOLVERS.keys() - {solver}
    steps = partial(planner.job.steps, label="Solving")
    solution = solve(programme, PROGRAMME_SOLVERS[solver], steps)
    if solution is None and not is_asked_for:  # as under weights of very unlike sizes
        solver, other = other, solver
        solution = solve(programme, PROGRAMME_SOLVERS[solver], steps)
    if solution is None:
        raise ValueError(
            f"The {solver} solver did not converge with C={choice.C:.3g} and "
            f"epsilon={choice.epsilon:.3g}. Use a smaller C, or solver={other!r}."
        )
    parts = zip(choice.bases.items(), np.split(solution[0], ends[:-1]))
    return {basis: strength * p for (basis, strength), p in parts}, solution[1], solver


def _refitted(planner: Planner, plans: list[Plan]) -> HeldOut:
    """Outputs at folds of the rows, by the same programmes without each."""
    rows, size = planner.rows, max(len(planner.rows) // _FOLDS, 1)
    validation = planner.job.validation(rows)
    folds = validation.folds(min(len(rows) // size, TUNING_ROWS // size + 1), size)

    def predicted(fold: Array, output: int, plan: Plan) -> Array:
        without = replace(plan, rejected=tuple(fold))
        weights, bias, _ = _solved(planner, output, without, "interior_point")  # by far the quicker
        correction = sum(basis.features(rows.X[fold]) @ p for basis, p in weights.items())
        return rows.Y[fold, output] - planner.unexplained(output, plan)[fold] + correction + bias

    outputs = [np.hstack([predicted(fold, *own) for fold in folds]) for own in enumerate(plans)]
    return validation.of_folds(folds, np.column_stack(outputs))


def _limited(layer: SingleNetwork, rows: Rows, errors: Array) -> SingleNetwork:
    """A correction that levels off beyond the target's rows, and beyond its values at them."""
    own = replace(rows, Y=layer.evaluate(rows.X))
    return within_limits(layer, own, errors / own.y_moments[1], has_range=True, is_exact=True)


def _assembled(
    source: RBFNetwork | None, plans: list[Plan], layers: list[SingleNetwork]
) -> RBFNetwork:
    members: list[RBFNetwork] = list(layers)
    shares = np.ones((len(layers), len(plans)))
    gains = np.array([plan.choice.gain for plan in plans])
    if source is not None and gains.any():
        if plans[0].bounds is not None:
            source = BoundedNetwork(source, *np.array([plan.bounds for plan in plans]).T)
        members, shares = [source, *members], np.vstack([gains, shares])
    return members[0] if len(members) == 1 else SumNetwork(tuple(members), shares)


def _shown(plans: list[Plan]) -> Chosen:
    """One value where all outputs agree, and otherwise one for each."""
    columns: dict[str, list[float]] = {
        "rho": [min(max(plan.choice.gain, 0.0), 1.0) for plan in plans],
        "gain": [plan.choice.gain for plan in plans],
        "C": [float(plan.choice.C) for plan in plans],
        "epsilon": [float(plan.choice.epsilon) for plan in plans],
        "overlap": [plan.choice.overlap for plan in plans],
        "n_outliers": [len(plan.rejected) for plan in plans],
    }
    return cast(
        Chosen,
        {name: own[0] if len(set(own)) == 1 else np.array(own) for name, own in columns.items()},
    )
