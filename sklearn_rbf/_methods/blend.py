"""The few networks that suit the data's size, weighted by their out-of-sample outputs."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.regularization import solve_exact
from sklearn_rbf._methods.exact.solver_choice import choose_solver
from sklearn_rbf._methods.gradient.supervised import fit_gradient
from sklearn_rbf._network import RBFNetwork, SumNetwork
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.kernel_search.stages import search_kernel
from sklearn_rbf._tuning.kernel_search.tuner import Candidate
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.validation import HeldOut

# Descent needs this many rows to add anything to the full networks.
_DESCENT_ROWS = 2_000
_DESCENT_HELD_OUT = 4_000
# A candidate that trails by more nats a row than this would get no share worth its solve.
_HOPELESS = 0.25
# Several members share the budget, so each has fewer capped centres than a network on its own.
_CENTER_SHARE = 0.7
# Nats that draw the shares towards equal, which is steadier than trusting small differences.
_EVENNESS = 10.0
# A member below this share is not worth its prediction time.
_LEAST_SHARE = 0.03


def fit_blend(rows: Rows, request: Request, job: Job) -> Fit:
    (solver, n_centers), effort = choose_solver(rows, request, may_cap=True), request.effort
    if n_centers < len(rows):
        n_centers = max(int(n_centers * _CENTER_SHARE * min(np.sqrt(effort), 2)), 100)
    with serial_blas():
        settings = _exact_settings(rows.head(2 * n_centers), request, job)

    def solved(setting: Setting, optimism: float) -> Member:
        fit = solve_exact(rows, request, job, setting, solver, n_centers)
        shape = "linear" if setting.input_map.warp is None else "warped"
        return Member(f"{fit.chosen['kernel']}, {shape}", fit.network, fit.held_out(), optimism)

    members = [solved(*pair) for pair in job.steps(settings, "Members")]
    if len(rows) * effort >= _DESCENT_ROWS and len(rows) >= _DESCENT_ROWS / 4:
        # One fold would hold too few groups to judge it by.
        n_held_out = None if rows.is_grouped else min(len(rows) // 4, _DESCENT_HELD_OUT)
        fit = fit_gradient(rows, request, job, n_held_out=n_held_out)
        crowd = _EVENNESS * np.log(len(members) + 1) * rows.is_grouped
        members.append(Member("gradient-trained", fit.network, fit.held_out(), crowd))
    fit = blend(rows, job.loss, members)
    return replace(fit, misfit=fit.held_out().misfit())


def _exact_settings(rows: Rows, request: Request, job: Job) -> list[tuple[Setting, float]]:
    """The best network behind a linear map, warped ones that err differently, and the flat one."""
    (search, linear), effort = search_kernel(rows, request, job), request.effort
    flat = search.flat(linear)
    if linear.value == flat.value:  # the warps cannot start from units that flat
        linear = search.begin()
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
    found = [c for c in (linear, *warped) if c.score and c.outdoes(flat)] + [flat] * bool(
        flat.score
    )
    found = promising(found or [linear], _HOPELESS if effort >= 0.5 else 0)
    # Evenness is to give the flat network as much as all the others together.
    crowd = budget.UNCLEAR + _EVENNESS * np.log(max(len(found) - 1, 1))
    return [(search.setting(c), c.optimism + crowd * (c is not flat)) for c in found]


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    network: RBFNetwork
    held_out: HeldOut
    optimism: float = 0.0  # the nats by which tuning on the same rows flatters `held_out`


def blend(rows: Rows, loss: Loss, members: list[Member]) -> Fit:
    """Members that were judged on the most rows are weighed first; the others then join them."""
    judged = [member.held_out for member in members]
    scales = np.array([loss.output_scale(held.rows, held.outputs) for held in judged])
    judged = [
        replace(
            held,
            outputs=scale * held.filled(),
        )
        for held, scale in zip(judged, scales)
    ]
    optimism, shares = np.array([member.optimism for member in members]), np.zeros(len(members))
    sizes = np.array([len(np.unique(held.index)) for held in judged])
    for n_rows in np.unique(sizes)[::-1]:
        joining = sizes == n_rows
        last = reduce(
            lambda held, i: held.within(judged[i].index),
            np.flatnonzero(sizes >= n_rows),
            judged[joining.argmax()],
        )
        # Each row mixes the members: the blend so far, if there is one, and each that joins.
        mixes = np.vstack([shares, np.eye(len(members))[joining]])[int(not shares.any()) :]
        present = np.flatnonzero(mixes.any(axis=0))
        outputs = np.tensordot(
            mixes[:, present], [judged[i].within(last.index).outputs for i in present], 1
        )
        # Optimism is spread over all the rows that were tuned on.
        own = _shares(last.rows, loss, outputs, mixes @ optimism * n_rows / len(rows))
        shares, blended = own @ mixes, replace(last, outputs=np.tensordot(own, outputs, 1))
    kept = np.flatnonzero(shares)
    # A head would sharpen a small share again, so each member counts by how far it moves outputs.
    sway = np.array([held.outputs.std(axis=0).sum() for held in judged])
    factors = np.repeat((shares * scales)[kept, None], rows.Y.shape[1], axis=1)
    network = SumNetwork(tuple(members[i].network for i in kept), factors)
    return Fit(
        network,
        {"members": [members[i].name for i in kept], "shares": shares[kept]},
        lambda: blended,
        optimism=float(np.average(optimism, weights=shares * sway + 1e-300)),
    )


def _shares(rows: Rows, loss: Loss, outputs: Array, optimism: Array) -> Array:
    """Shares that sum to one, for (n_members, n_rows, n_outputs) out-of-sample outputs."""
    weight = rows.weight / rows.weight.sum()
    evenness, cost = _EVENNESS / rows.effective_count, optimism / rows.effective_count
    differences = outputs - outputs[0]  # so that y's level costs no digits

    def objective(logits: Array) -> tuple[float, Array]:
        logs = log_softmax(logits)
        shares = np.exp(logs)
        losses, to_outputs = loss.by_row(rows, outputs[0] + np.tensordot(shares, differences, 1))
        nats, slope = loss.nats(weight @ losses)
        penalties = evenness * logs + cost
        to_shares = slope * np.tensordot(differences, to_outputs * weight[:, None], 2) + penalties
        return nats + shares @ penalties, shares * (to_shares - shares @ to_shares)

    best = minimize(objective, np.zeros(len(outputs)), jac=True, method="L-BFGS-B", tol=1e-9)
    shares = np.exp(log_softmax(best.x)).round(3)  # rounding errors then leave no trace
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum()
