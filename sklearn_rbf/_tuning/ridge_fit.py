"""Ridge weights for a given hidden layer, and the choice of their penalty."""

from functools import cache, cached_property, partial

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._network import HiddenLayer, Tail
from sklearn_rbf._output.ridge.equations import Gatherer
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import Penalty, RidgeProblem, RidgeSolution
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale
from sklearn_rbf._tuning.validation import HeldOut

# Held-out outputs of a whole path: 64 MB.
_PATH_NUMBERS = 2**23
# Every so many alphas are tried first, then those around the best.
_STRIDE = 3
# Small weights are safer between and beyond the rows, so each step down the path must gain nats.
_CAUTION = 0.2
# With more units than this, a few solves cost less than the decomposition for all alphas.
_PATH_UNITS = 600
# The error is flat near the best alpha, so steps this large find it.
_ALPHA_STEP = 5.0


class RidgeFitter:
    """The weights of a layer on some rows, or on all that they are a sample of."""

    def __init__(
        self, rows: Rows, job: Job, layer: HiddenLayer, tail: Tail, penalty: Penalty | None = None
    ) -> None:
        self._rows, self._job, self._parts = rows, job, (layer, tail, penalty)
        self._gatherer = Gatherer(rows, layer, tail, partial(job.steps, label="equations"))

    def fit(self, alpha: float | None = None) -> Fit:
        """The same network whether alpha was chosen or given. Its state is its equations."""
        alpha = self.choose_alpha() if alpha is None else alpha
        solution = self.solve(alpha)

        def held_out() -> HeldOut:
            validation = self._job.validation(self._rows.head(budget.SCORED_ROWS))
            judged = self._stand_in.solve(alpha) if self._stand_in else solution
            return validation.held_out(judged.left_out(validation.rows))

        return Fit(solution.network, {"alpha": float(alpha)}, held_out, solution.problem.equations)

    def solve(self, alpha: float) -> RidgeSolution:
        return self._problem(alpha).solve(alpha)

    def trial(self, alpha: float | None = None) -> Trial[float]:
        """The layer's held-out loss and the alpha that gives it, quickly, for use in a search."""
        if self._stand_in:
            return self._stand_in.trial(alpha)
        if alpha is None:
            return self._best_on(RidgePath(self._problem(np.inf)))
        return self._scored(self._problem(alpha), budget.SCORED_ROWS, alpha)

    def choose_alpha(self, hint: float = 0.0) -> float:
        """The best alpha, even one so small that only data without noise want it."""
        if self._stand_in:
            return self._stand_in.choose_alpha(hint)
        problem = self._problem(np.inf)
        if len(self._rows) == 1 and not len(problem.tail):  # nothing speaks for shrinking it
            return 0.0
        if hint and len(problem.layer) > _PATH_UNITS:
            attempt = cache(partial(self._scored, problem, budget.TRIAL_ROWS))
            best = search_scale(attempt, hint, step=_ALPHA_STEP)
            # Far too small an alpha changes nothing, so the walk cannot see which way is down.
            if best.scale <= hint and attempt(_ALPHA_STEP**4 * hint).beats(best):
                best = search_scale(attempt, _ALPHA_STEP**4 * hint, step=_ALPHA_STEP)
            return best.scale
        best = self._best_on(path := RidgePath(problem))
        # A smoothness norm magnifies the rounding of fast sums, enough to decide on many rows.
        if problem.penalty and len(self._rows) > budget.SAMPLED_ROWS:
            best = self._best_on(path := RidgePath(self._problem(best.detail)))
        if path.is_floor(best.detail):
            return self._best_on(RidgePath(self._problem(0.0), precise=True)).detail
        # On a few rows, as in XOR, no row may predict another, yet an exact fit shows no noise.
        no_skill = Trial(self._job.loss(self._rows, self._rows.Y * np.nan), 0.0)
        is_noiseless = problem.is_exact and not best.beats(no_skill, budget.WORTH_IT)
        return 0.0 if is_noiseless else best.detail

    @cached_property
    def _stand_in(self) -> RidgeFitter | None:
        """A group can only be left out whole, so of very many rows a sample is fitted afresh."""
        if not self._rows.is_grouped or len(self._rows) <= budget.SCORED_ROWS:
            return None
        return RidgeFitter(self._rows.head(budget.SCORED_ROWS), self._job.quiet, *self._parts)

    def _problem(self, alpha: float) -> RidgeProblem:
        """Accurate enough for this alpha; infinity asks for the fast way."""
        layer, tail, penalty = self._parts
        if self._rows.population:
            return RidgeProblem(self._rows.population.equations(layer, tail), *self._parts)
        damping = penalty.damping(alpha) if penalty and 0 < alpha < np.inf else alpha
        return RidgeProblem(self._gatherer.equations(damping), *self._parts)

    def _scored(self, problem: RidgeProblem, n_rows: int, alpha: float) -> Trial[float]:
        rows = self._job.validation(self._rows).scored(n_rows)
        return Trial(self._job.validation(rows).score(problem.solve(alpha).left_out(rows)), alpha)

    def _best_on(self, path: RidgePath) -> Trial[float]:
        alphas = path.alphas
        n_rows = _PATH_NUMBERS // (len(alphas) * self._rows.Y.shape[1]) + 1
        rows = self._job.validation(self._rows).scored(min(budget.SCORED_ROWS, n_rows))
        validation, left = self._job.validation(rows), path.left_out(rows, alphas)
        caution = np.exp(2 * _CAUTION / rows.effective_count)

        @cache
        def attempt(place: int) -> Trial[int]:
            return Trial(validation.score(left(place)) * caution**place, place)

        best = attempt(0)
        for place in range(_STRIDE, len(alphas), _STRIDE):
            best = best_trial([best, attempt(place)])
            # For groups each place is dear, and the loss seldom falls again once it has risen.
            if rows.is_grouped and best.beats(attempt(place), 0.1):
                break
        around = range(max(best.detail - _STRIDE + 1, 0), min(best.detail + _STRIDE, len(alphas)))
        best = best_trial(map(attempt, around))
        return Trial(best.loss, float(alphas[best.detail]))
