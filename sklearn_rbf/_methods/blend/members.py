"""The few networks that suit the data: full ones, a linear one and a gradient-trained one."""

from dataclasses import replace
from itertools import islice

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.blend.linear import linear_member
from sklearn_rbf._methods.blend.shares import Member, blend, evenness
from sklearn_rbf._methods.blend.surrogate import fit_surrogate
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.iterative import IterativeSolver
from sklearn_rbf._methods.exact.regularization import solve_exact
from sklearn_rbf._methods.exact.solver_choice import choose_solver
from sklearn_rbf._methods.gradient.supervised import fit_gradient
from sklearn_rbf._methods.log_link import LogLink
from sklearn_rbf._network import RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._output.holdout import left_out_of_system
from sklearn_rbf._output.refined import solve_refined
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.kernel_search.stages import KernelSearch, search_kernel
from sklearn_rbf._tuning.kernel_search.tuner import Candidate
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.validation import HeldOut

# From this many rows a solve is dear and the choice of kernel sure, and descent adds something.
_MANY_ROWS = 2_000
_DESCENT_HELD_OUT = 4_000
# Beyond this many, an iterative solve takes a minute.
_ONE_SOLVE_ROWS = 40_000
# A candidate that trails by more nats a row than this would get no share worth its solve.
_HOPELESS = 0.3
# One within the first is as good, and a linear model is cheap enough to try up to the second.
_CLOSE, _OUT_OF_SIGHT = 0.1, 0.7
# The kernels that err most unlike the others come first.
_RIVALS = "laplacian", "matern32", "gaussian"
# With less of y's variance unexplained than this, far rows matter, and small blocks mislead.
_CLEAN = 0.05
# Several members share the budget, so each has fewer capped centres than a network on its own.
_CENTER_SHARE = 0.7
# A y that leans less than this gains nothing from a link. Its shift, in means of y, lets in zeros
# and keeps small values from ruling a fit that is judged in y's own units.
_SKEWED, _SHIFT = 1.0, 0.5
# On a design's few rows, leave-one-out flatters the members that it tuned, so kriging keeps this.
_KRIGED = 0.4


def fit_blend(rows: Rows, request: Request, job: Job) -> Fit:
    with serial_blas():
        kriged, has_rivals = fit_surrogate(rows, job)
    if kriged and not has_rivals:
        return kriged
    crew = _Crew(rows, request, job)
    members, linear = crew.full_and_linear()
    if kriged:
        members.append(Member("kriged", kriged.network, kriged.held_out(), reserved=_KRIGED))
    # Least squares suits noisy classes badly, so there descent pays on fewer rows.
    worth = request.effort * (2 if linear and not isinstance(job.loss, SquaredLoss) else 1)
    # Where a few columns matter, descent would spend its time on the others.
    if len(rows) * min(worth, 4) >= _MANY_ROWS and crew.columns is True:
        crowd = evenness(0) * np.log(len(members + linear) + 1) * rows.is_grouped
        members.append(crew.descended(crowd))
    with serial_blas():
        fit = blend(rows, job.loss, members + linear)
    return replace(fit, misfit=fit.held_out().misfit())


class _Crew:
    """Trains the members. Some go through a log link, if that predicts y as well."""

    def __init__(self, rows: Rows, request: Request, job: Job) -> None:
        self._rows, self._request, self._job = rows, request, job
        self._solver, self._n_centers = choose_solver(rows, request, may_cap=True)
        if self._n_centers < len(rows):
            share = _CENTER_SHARE * min(np.sqrt(request.effort), 2)
            self._n_centers = max(int(self._n_centers * share), 100)
        self._is_hurried = len(rows) >= _MANY_ROWS * request.effort
        self._link: LogLink | None = None
        self.columns: Array | bool = True  # those that the search kept

    def full_and_linear(self) -> tuple[list[Member], list[Member]]:
        """Evenness is to give the linear network as much as all the others together."""
        with serial_blas():
            sample = self._rows.head(2 * self._n_centers)
            search, best = search_kernel(sample, self._request, self._job, self._is_hurried)
            flat, self.columns = search.flat(best), search.columns
            found = self._candidates(search, best, flat)
        crowd = budget.UNCLEAR + evenness(len(self._rows)) * np.log(max(len(found), 1))
        members = [self._solved(*own, crowd) for own in self._job.steps(found, "Members")]
        if members and flat.value > best.value + _OUT_OF_SIGHT * search.tuner.n_rows:
            return members, []
        with serial_blas():
            return members, [linear_member(self._rows, self._job, search.columns)]

    def descended(self, handicap: float) -> Member:
        rows = self._link.rows if self._link else self._rows
        # One fold would hold too few groups to judge it by.
        n_held_out = None if rows.is_grouped else min(len(rows) // 4, _DESCENT_HELD_OUT)
        fit = fit_gradient(rows, self._request, self._job, n_held_out=n_held_out)
        member = Member("gradient-trained", fit.network, fit.held_out(), handicap=handicap)
        return member.through(self._link, self._job)

    def _candidates(
        self, search: KernelSearch, best: Candidate, flat: Candidate
    ) -> list[tuple[Setting, LogLink | None]]:
        """The best network behind a linear map, and warped ones that err differently."""
        effort, n_rows = self._request.effort, search.tuner.n_rows
        if best.value == flat.value:  # the warps cannot start from units that flat
            best = search.begin()
        names = [name for name in _RIVALS if name != best.kernel.name]
        names = names[::2] + names[1::2]  # both ends of smoothness first
        unmixed = replace(best, map=best.map.without("mixing"))
        rivals = (search.switch(unmixed, Kernel(name)) for name in names)
        rivals = (c for c in rivals if c.value < best.value + _HOPELESS * n_rows)
        n_rivals = min(effort * (1 if self._is_hurried else 2), 2)
        is_dear = self._solver is IterativeSolver and len(self._rows) > _ONE_SOLVE_ROWS * effort
        starts = [best, *islice(rivals, 0 if is_dear else int(n_rivals))]
        logged = self._through_link(search, best)
        if logged and self._is_hurried and starts[-1].value < best.value + _CLOSE * n_rows:
            starts = starts[1:] or starts  # the link stands in for its own kernel
        found = [search.learn_warps(c) for c in self._job.steps(starts, "Warping")]
        found += [best] * (not self._is_hurried)
        limit = min(map(_charged, found)) + _HOPELESS * n_rows * (effort >= 0.5)
        found = [c for c in found if c.score and _charged(c) <= limit and _rivals_flat(c, flat)]
        if self._is_hurried and found and found[0].score and found[0].score.mean_loss < _CLEAN:
            found[0] = search.polish(found[0], widening=2, n_steps=6)
        return logged + [(search.setting(c), None) for c in found]

    def _through_link(
        self, search: KernelSearch, best: Candidate
    ) -> list[tuple[Setting, LogLink | None]]:
        rows, (mean, scale) = self._rows, self._rows.y_moments
        is_quantity = isinstance(self._job.loss, SquaredLoss) and len(mean) == 1
        if not is_quantity or rows.Y.min() < 0 or not best.score:
            return []
        if np.average(((rows.Y - mean) / scale)[:, 0] ** 3, weights=rows.weight) < _SKEWED:
            return []
        link = LogLink(rows, _SHIFT * float(mean[0]))
        sample = link.rows.head(2 * self._n_centers)
        own = KernelSearch(sample, self._request, self._job, self._is_hurried, search.columns)
        start = own.polish(own.tuner.scored(best, gradient=False), n_steps=4)
        # The map was tuned for y itself, which flatters that.
        allowed = best.score.unexplained[0] * np.exp(2 * best.optimism / search.tuner.n_rows)
        if not start.score or link.error(start.score.held) > allowed:
            return []
        self._link = link
        return [(own.setting(own.learn_warps(start)), link)]

    def _solved(self, setting: Setting, link: LogLink | None, handicap: float) -> Member:
        rows, job = link.rows if link else self._rows, self._job
        name = setting.kernel.name + ", warped" * (setting.input_map.warp is not None)
        is_large = self._solver is DirectSolver and len(rows) >= _MANY_ROWS
        solved = _refined(rows, job, setting) if is_large and not rows.is_grouped else None
        if solved is None:
            fit = solve_exact(rows, self._request, job, setting, self._solver, self._n_centers)
            solved = fit.network, fit.held_out()
        return Member(name, *solved, setting.optimism, handicap).through(link, job)


def _charged(candidate: Candidate) -> float:
    return candidate.value + candidate.optimism


def _rivals_flat(candidate: Candidate, flat: Candidate) -> bool:
    """If it is only level with a linear model, the shares can split the difference."""
    return candidate.outdoes(flat) or _charged(candidate) + budget.UNCLEAR < flat.value


def _refined(rows: Rows, job: Job, setting: Setting) -> tuple[RBFNetwork, HeldOut] | None:
    """A member needs no error bars, and half of its rows to be judged on, so it can be quicker."""
    if not setting.kernel.formula.decays or setting.degree:
        return None
    layer, noise, level = setting.layer(rows.X), setting.alpha / rows.weight, rows.y_moments[0]
    count = max(len(rows) // 2, _MANY_ROWS)
    for precision in (np.float32, np.float64):
        if solved := solve_refined(layer.units, noise, rows.Y - level, count, precision):
            weights, bias, precisions = solved
            left = left_out_of_system(weights[:count], precisions, noise[:count])
            network = SingleNetwork(layer, weights, Tail.constant(), (level + bias)[None])
            return network, job.validation(rows.head(count)).held_out(left)
    return None
