"""Solving each output's programme, and putting the network together."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array
from sklearn_rbf._methods.transfer.families import Basis
from sklearn_rbf._methods.transfer.planner import Given, Plan, Planner
from sklearn_rbf._network.bounded import BoundedNetwork
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.robust.epsilon_insensitive import Programme, solve, solve_with_cvxpy
from sklearn_rbf._output.robust.interior_point import solve_by_interior_point
from sklearn_rbf._tuning.job import Fit, is_auto

SOLVERS = {"cvxpy": solve_with_cvxpy, "interior_point": solve_by_interior_point}

# cvxpy takes up to about a second for this many entries, and grows faster than they do.
_CVXPY_ENTRIES = 400 * 400
# Bytes for each entry of the activation matrix; cvxpy and its solver keep many sparse copies.
_BYTES = {"cvxpy": 300, "interior_point": 8}


def fit_transfer(planner: Planner, given: list[Given], solver: str) -> Fit:
    """The network with a correction for each output, whose parameters are `given` in order."""
    outputs = planner.job.steps(range(len(given)), "Tuning")
    plans = [planner.plan(output, given[output]) for output in outputs]
    n_rows = len(planner.rows)
    n_units = max(sum(map(len, plan.choice.bases)) for plan in plans)
    if is_auto(solver):
        solver = "cvxpy" if n_rows * min(n_units, n_rows) <= _CVXPY_ENTRIES else "interior_point"
    require_memory(
        n_rows * (_BYTES[solver] * min(n_units, n_rows) + 8 * n_units),
        f"The programme for {n_rows:,} rows and {n_units:,} units",
        "Use solver='interior_point', fewer units, or a sample of the rows.",
    )
    weights: dict[Basis, Array] = {}
    biases = np.zeros(len(plans))
    for output, plan in enumerate(plans):
        own, biases[output] = _solved(planner, output, plan, solver)
        for basis, values in own.items():
            weights.setdefault(basis, np.zeros((len(basis.layer), len(plans))))[:, output] = values
    layers = [
        SingleNetwork(basis.layer, values, Tail.constant(False), np.empty((0, len(plans))))
        for basis, values in weights.items()
    ]
    if planner.fit_intercept:
        layers[0] = replace(layers[0], tail=Tail.constant(), tail_weights=biases[None])
    chosen = _shown(plans) | {"solver": solver}
    return Fit(_assembled(planner.source, plans, layers), chosen)


def _solved(
    planner: Planner, output: int, plan: Plan, solver: str
) -> tuple[dict[Basis, Array], float]:
    """The weights of each basis's units, and the bias."""
    rows, choice = planner.rows, plan.choice
    kept = np.delete(np.arange(len(rows)), list(plan.rejected))
    ends = np.cumsum([len(basis) for basis in choice.bases])
    G = np.empty((len(kept), ends[-1]), order="F")  # rows are scaled fastest this way
    for (basis, strength), columns in zip(choice.bases.items(), np.hsplit(G, ends[:-1])):
        basis.features(rows.X[kept], out=columns)
        columns *= strength
    y, cost = planner.unexplained(output, plan)[kept], choice.C * rows.weight[kept]
    programme = Programme(G, y, cost, choice.epsilon, planner.fit_intercept)
    solution = solve(programme, SOLVERS[solver], partial(planner.job.steps, label="Solving"))
    if solution is None:
        (other,) = SOLVERS.keys() - {solver}
        raise ValueError(
            f"The {solver} solver did not converge with C={choice.C:.3g} and "
            f"epsilon={choice.epsilon:.3g}. Use a smaller C, or solver={other!r}."
        )
    parts = zip(choice.bases.items(), np.split(solution[0], ends[:-1]))
    return {basis: basis.unit_weights(strength * p) for (basis, strength), p in parts}, solution[1]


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


def _shown(plans: list[Plan]) -> dict[str, Any]:
    """One value where all outputs agree, and otherwise one for each."""
    columns: dict[str, list[float]] = {
        "rho": [min(plan.choice.gain, 1.0) for plan in plans],
        "gain": [plan.choice.gain for plan in plans],
        "C": [float(plan.choice.C) for plan in plans],
        "epsilon": [float(plan.choice.epsilon) for plan in plans],
        "overlap": [plan.choice.overlap for plan in plans],
        "n_outliers": [len(plan.rejected) for plan in plans],
    }
    return {
        name: values[0] if len(set(values)) == 1 else np.array(values)
        for name, values in columns.items()
    }
