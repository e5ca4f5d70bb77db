"""The few networks that suit the data's size, trained and blended."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.exact.regularization import solve_full
from sklearn_rbf._methods.exact.solver_choice import Plan, plan_solve
from sklearn_rbf._methods.gradient.supervised import train_gradient
from sklearn_rbf._methods.shares import Member, blend
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.kernel_search.stages import Search, Wishes
from sklearn_rbf._tuning.kernel_search.tuner import Candidate
from sklearn_rbf._tuning.setting import Setting

# Descent needs this many rows to add anything to the full networks.
_DESCENT_ROWS = 2_000
_DESCENT_HELD_OUT = 4_000
# A candidate that trails by more nats a row than this would get no share worth its solve.
_HOPELESS = 0.25
# Several members share the budget, so each has fewer capped centres than a network on its own.
_CENTER_SHARE = 0.7


def fit_auto(rows: Rows, job: Job, effort: float) -> Fit:
    plan = plan_solve(rows, Wishes(), "auto", "auto", held_out=True)
    tuned_on = rows
    if plan.method == "capped":
        n_centers = int(plan.n_centers * _CENTER_SHARE * min(np.sqrt(effort), 2))
        plan = replace(plan, n_centers=max(n_centers, 100))
        tuned_on = rows.head(2 * plan.n_centers)
    with serial_blas():
        settings = _full_settings(tuned_on, job, effort)
    members = [_solved(rows, job, plan, *pair) for pair in job.steps(settings, "Members")]
    if len(rows) * effort >= _DESCENT_ROWS and len(rows) >= _DESCENT_ROWS / 4:
        n_held_out = min(len(rows) // 4, _DESCENT_HELD_OUT)
        fit = train_gradient(rows, job, n_held_out=n_held_out, effort=effort)
        assert fit.held_out is not None
        members.append(Member("gradient-trained", fit.network, fit.held_out))
    return blend(rows, job.loss, members)


def _full_settings(rows: Rows, job: Job, effort: float) -> list[tuple[Setting, float]]:
    """The best linear network, then warped ones of kernels that err differently."""
    search = Search(rows, job, Wishes(), effort)
    linear = search.run()
    rivals = [name for name in ("laplacian", "matern32", "gaussian") if name != linear.kernel.name]
    unmixed = replace(linear, map=linear.map.without("mixing"))
    starts = [linear]
    # On few rows a kernel is cheap, and the choice among them is least sure.
    n_rivals = int(min(effort * (2 if len(rows) < _DESCENT_ROWS else 1), 2))
    for name in rivals[:n_rivals]:
        starts.append(search.switch(unmixed, Kernel(name)))

    def promising(candidates: list[Candidate], margin: float) -> list[Candidate]:
        limit = min(c.value + c.optimism for c in candidates) + margin * search.tuner.n_rows
        return [c for c in candidates if c.value + c.optimism <= limit]

    warped = [search.learn_warps(c) for c in job.steps(promising(starts, 3 * _HOPELESS), "Warping")]
    found = promising([linear, *(c for c in warped if c.score)], _HOPELESS if effort >= 0.5 else 0)
    return [(search.setting(candidate), candidate.optimism) for candidate in found]


def _solved(rows: Rows, job: Job, plan: Plan, setting: Setting, optimism: float) -> Member:
    fit = solve_full(rows, job, Wishes(), setting, plan).fit
    assert fit.held_out is not None
    shape = "linear" if setting.input_map.warp is None else "warped"
    return Member(f"{fit.chosen['kernel']}, {shape}", fit.network, fit.held_out, optimism)
