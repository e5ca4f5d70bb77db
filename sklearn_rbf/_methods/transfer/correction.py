"""Solving each output's programme, and putting the network together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.transfer.averaging import Correction
from sklearn_rbf._methods.transfer.families import (
    TUNING_ROWS,
    Features,
    Repertoire,
    Source,
    is_free,
)
from sklearn_rbf._methods.transfer.guards import robust_deviation
from sklearn_rbf._methods.transfer.planner import Planner
from sklearn_rbf._network import Limits, RBFNetwork, SingleNetwork, SumNetwork
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.robust.epsilon_insensitive import Programme, solve, solve_with_cvxpy
from sklearn_rbf._output.robust.interior_point import solve_by_interior_point
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.safeguard import within_limits
from sklearn_rbf._tuning.validation import HeldOut

PROGRAMME_SOLVERS = {"cvxpy": solve_with_cvxpy, "interior_point": solve_by_interior_point}

# cvxpy takes up to about a second for this many entries, and grows faster than they do.
_CVXPY_ENTRIES = 400 * 400
# Bytes for each entry of the activation matrix; cvxpy and its solver keep many sparse copies.
_BYTES = {"cvxpy": 300, "interior_point": 8}
# Enough of a source's centres to show the range of its outputs.
_HOME_CENTERS = 2000
_FOLDS = 10


def fit_transfer(rows: Rows, request: Request, job: Job, source: Source | None) -> Fit:
    """A correction for each output. The state marks, for each, the rows that were set aside."""
    planners = _planners(rows, request if source else replace(request, rho=0.0), job, source)
    choices, kept, errors = zip(*(planner.plan() for planner in job.steps(planners, "Tuning")))
    n_rows, n_units = len(rows), max(sum(map(len, choice.bases)) for choice in choices)
    entries = n_rows * min(n_units, n_rows)
    solver = request.solver or ("cvxpy" if entries <= _CVXPY_ENTRIES else "interior_point")
    require_memory(
        _BYTES[solver] * entries + 8 * n_rows * n_units,
        f"The programme for {n_rows:,} rows and {n_units:,} units",
        "Use solver='interior_point', fewer units, or a sample of the rows.",
    )
    weights: dict[Features, Array] = {}
    biases = np.zeros(len(choices))
    for k, choice in enumerate(choices):
        p, biases[k], solver = _solved(planners[k], choice, kept[k], solver)
        parts = np.split(p, np.cumsum([len(basis) for basis in choice.bases]))
        for (basis, strength), own in zip(choice.bases.items(), parts):
            weights.setdefault(basis, np.zeros((len(basis), len(choices))))[:, k] = strength * own
    bias = [biases if request.fit_intercept else None] + [None] * len(weights)
    layers = [basis.network(p, own) for (basis, p), own in zip(weights.items(), bias)]

    def held_out() -> HeldOut:
        if request.C is not None and n_rows > 1:  # no ridge fit need be like this programme
            return _refitted(rows, job, planners, choices)
        missed = np.column_stack(list(map(Planner.held_out_errors, planners, choices, kept)))
        return job.validation(rows).held_out(LeftOut(missed, np.zeros(n_rows)))

    assembled = partial(_assembled, source.network if source else None, choices)
    if is_free(request):
        # A light row that the programme gave up on must not stretch the limits.
        misses = np.abs(assembled(layers).evaluate(rows.X) - rows.Y)
        is_met = (misses <= np.ptp(rows.Y, axis=0)).all(axis=1)
        met = rows.take(is_met) if is_met.any() else rows
        deviations = np.array([robust_deviation(own) for own in errors])
        layers = [_limited(layer, met, deviations) for layer in layers]
    outliers = ~np.column_stack(kept)
    chosen = _shown(choices, outliers) | {"solver": solver}
    return Fit(assembled(layers), chosen, held_out, outliers)


def _planners(rows: Rows, request: Request, job: Job, source: Source | None) -> list[Planner]:
    numbers, n_outputs = {}, rows.Y.shape[1]
    for name in ("rho", "C", "epsilon", "overlap"):
        if np.shape(value := getattr(request, name)) not in ((), (n_outputs,)):
            raise ValueError(
                f"{name} has shape {np.shape(value)}, but y has {n_outputs} output(s). Give one "
                "number, or one for each output."
            )
        if value is not None:
            numbers[name] = np.full(n_outputs, value, dtype=float)
    units, (F, network) = Repertoire(rows, request, job, source), source or (0 * rows.Y, None)
    at_home = F[:0]
    if network and len(centers := network.main_layer.centers[:_HOME_CENTERS]):
        at_home = network.evaluate(centers)

    def planner(k: int) -> Planner:
        own = replace(rows, Y=rows.Y[:, [k]], scatter=rows.scatter[:, [k]])
        given = replace(request, **{name: values[k] for name, values in numbers.items()})
        return Planner(own, given, F[:, k], at_home[:, k] if network else None, units)

    return list(map(planner, range(n_outputs)))


def _solved(
    planner: Planner, choice: Correction, kept: Array, solver: str
) -> tuple[Array, float, str]:
    """The features' weights, the bias, and the solver that found them."""
    rows, y = planner.rows.take(kept), planner.unexplained(choice)[kept]
    G, cost = choice.features(rows.X), choice.C * rows.weight
    programme = Programme(G, y, cost, choice.epsilon, planner.given.fit_intercept)
    (other,) = PROGRAMME_SOLVERS.keys() - {solver}
    steps = partial(planner.units.job.steps, label="Solving")
    # Either one may fail under weights of very unlike sizes.
    for name in [solver] if planner.given.solver else [solver, other]:
        if solution := solve(programme, PROGRAMME_SOLVERS[name], steps):
            return *solution, name
    raise ValueError(
        f"The {solver} solver did not converge with C={choice.C:.3g} and "
        f"epsilon={choice.epsilon:.3g}. Use a smaller C, or solver={other!r}."
    )


def _refitted(
    rows: Rows, job: Job, planners: list[Planner], choices: Sequence[Correction]
) -> HeldOut:
    """Outputs at folds of the rows, by the same programmes without each."""
    validation, size = job.validation(rows), max(len(rows) // _FOLDS, 1)
    folds = validation.folds(min(len(rows) // size, TUNING_ROWS // size + 1), size)

    def missed(planner: Planner, choice: Correction, fold: Array) -> Array:
        kept = np.isin(np.arange(len(rows)), fold, invert=True)
        p, bias, _ = _solved(planner, choice, kept, "interior_point")  # by far the quicker
        return planner.unexplained(choice)[fold] - choice.features(rows.X[fold]) @ p - bias

    errors = [np.hstack([missed(*own, fold) for fold in folds]) for own in zip(planners, choices)]
    return validation.of_folds(folds, rows.Y[np.hstack(folds)] - np.column_stack(errors))


def _limited(layer: SingleNetwork, rows: Rows, errors: Array) -> SingleNetwork:
    """A correction that levels off beyond the target's rows, and beyond its values at them."""
    own = replace(rows, Y=layer.evaluate(rows.X))
    return within_limits(layer, own, errors / own.y_moments[1], has_range=True, is_exact=True)


def _assembled(
    source: RBFNetwork | None, choices: Sequence[Correction], layers: list[SingleNetwork]
) -> RBFNetwork:
    shares, gains = np.ones((len(layers), len(choices))), [choice.gain for choice in choices]
    if source is None or not any(gains):
        return layers[0] if len(layers) == 1 else SumNetwork(tuple(layers), shares)
    if choices[0].bounds:
        limits = Limits(*np.transpose([choice.bounds for choice in choices]))
        source = SumNetwork((source,), shares[:1], output_limits=limits)
    return SumNetwork((source, *layers), np.vstack([gains, shares]))


def _shown(choices: Sequence[Correction], outliers: Array) -> Any:
    """One value where all outputs agree, and otherwise one for each."""
    names = "gain", "C", "epsilon", "overlap"
    columns = {name: np.array([getattr(own, name) for own in choices]) for name in names}
    columns |= {"rho": columns["gain"].clip(0, 1), "n_outliers": outliers.sum(axis=0)}
    return {name: own if np.ptp(own) else own[0].item() for name, own in columns.items()}
