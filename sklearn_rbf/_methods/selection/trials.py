"""The input map, spread and penalty for selection, by trial selections on a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._hidden.extent import typical_distance
from sklearn_rbf._methods.selection.forward import PICKED, Stop, best_size
from sklearn_rbf._methods.selection.pool import Task
from sklearn_rbf._methods.selection.refinement import resize, shake
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning.job import is_auto
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# A trial of this size takes some tens of milliseconds, and ranks choices as the whole would.
_ROWS, _CANDIDATES, _UNITS = 2000, 500, 250
# Trials of up to this many units are cheap enough to include one round of refinement.
_REFINED_UNITS, _OVERSHOOT = 120, 1.5
_TYPICAL_TRIALS = 8
_SIZE_STEP, _SPARE_UNITS = 1.4, 12
# Penalties are searched as multiples of a candidate's variance. Products resolve the least.
_FIRST_PENALTY, _PENALTY_STEP, _LEAST_PENALTY, _MOST_PENALTY = 1e-6, 30.0, 3e-11, 1.0
# Small weights extrapolate more safely, so a tenth of the penalty must gain 0.7% of the loss.
_CAUTION = 3e-3
# Greedy paths make losses jump by about this much, so a smaller gain is no reason to go on.
_NOISE = 5e-3
# Ranks any trial that misses the goal behind all that meet it.
_MISSED = 1e6


@dataclass(frozen=True, eq=False)
class Choice:
    input_map: InputMap
    spread: float
    alpha: float

    def shown(self, task: Task) -> dict[str, Any]:
        return {"spread": "auto" if task.kernel.formula.power else self.spread, "alpha": self.alpha}


def choose(
    task: Task, stop: Stop, *, metric: Any, spread: Any, alpha: Any, refined: bool
) -> Choice:
    """Resolve whichever of the three are "auto", for units that will be `refined` or not."""
    maps = candidate_maps(task.rows, task.job, metric)
    sample = task.sample(_ROWS, _TYPICAL_TRIALS * min(len(task.rows), _ROWS) * _CANDIDATES / 2)
    is_given = not is_auto(spread) and not task.kernel.formula.power
    starts = [
        float(spread) if is_given else typical_distance(sample.rows, own, task.kernel)
        for own in maps
    ]
    is_searched = not is_given and not task.kernel.formula.power
    if len(maps) == 1 and not is_searched and not is_auto(alpha):
        return Choice(maps[0], starts[0], float(alpha))
    attempt = cache(_Trials(sample, stop, alpha, refined).attempt)
    with serial_blas():  # the products are small, and threads would only wait for each other
        best = best_trial(map(attempt, task.job.steps(maps, "Tuning"), starts), _NOISE).detail
        if not is_searched:
            return best
        return search_scale(
            lambda spread: attempt(best.input_map, spread), best.spread, margin=_NOISE
        ).detail


class _Trials:
    """Scores a map and a spread at their best penalty, which is sought near the last one found."""

    def __init__(self, sample: Task, stop: Stop, alpha: Any, refined: bool) -> None:
        self.sample, self.alpha, self.last_penalty = sample, alpha, _FIRST_PENALTY
        # Similar settings want similar sizes, so a trial goes only so far beyond the last one's.
        self.reach = _UNITS
        self.is_refined = refined and stop.max_units <= _REFINED_UNITS
        validated = stop.validated or stop.max_units > _UNITS
        self.stop = replace(stop, max_units=min(stop.max_units, _UNITS), validated=validated)

    def attempt(self, input_map: InputMap, spread: float) -> Trial[Choice]:
        layer, weight = self.sample.layer(input_map, spread, _CANDIDATES), self.sample.total_weight
        if not is_auto(self.alpha):
            penalty = self.alpha / weight
            loss = self._loss(self.sample.candidates(layer, penalty), penalty)
            return Trial(loss, Choice(input_map, spread, float(self.alpha)))
        candidates = self.sample.candidates(layer)
        variance = float(candidates.norms.mean()) or 1.0

        @cache
        def score(relative: float) -> Trial[float]:
            loss = self._loss(candidates, relative * variance)
            return Trial(loss * relative**-_CAUTION, relative)

        best = search_scale(
            lambda relative: score(min(max(relative, _LEAST_PENALTY), _MOST_PENALTY)),
            self.last_penalty,
            step=_PENALTY_STEP,
            refine=False,
            margin=_NOISE,
        )
        self.last_penalty = best.detail
        return Trial(best.loss, Choice(input_map, spread, best.detail * variance * weight))

    def _loss(self, candidates: Candidates, penalty: float) -> float:
        sample, stop = self.sample, self.stop
        limit = min(stop.max_units, len(candidates), self.reach)
        room = int(_OVERSHOOT * limit) + 1 if self.is_refined else limit
        basis = candidates.basis(penalty, room, bias=not stop.like_newrb)
        resize(basis, limit)
        fits = NestedFits(candidates, basis.chosen or [0], penalty)
        size = stop.size_for_goal(fits)
        if size is None and stop.goal is not None:
            return _MISSED * (1e-6 + float(fits.errors()[-1]))
        if size is None and stop.validated:
            best = best_size(sample, fits, SquaredLoss(), step=_SIZE_STEP)
            size = best.detail
            self.reach = size * 2 + _SPARE_UNITS
        if self.is_refined and len(basis) == stop.max_units and size in (None, len(basis)):
            # Where units are scarce, swaps do most for the flat ones that forward steps misplace.
            shake(basis, _OVERSHOOT, fits.penalised_error)
            fits = NestedFits(candidates, basis.chosen, penalty)
        outputs = next(fits.held_out([size or len(fits)], len(sample.rows), PICKED))
        return sample.job.loss(sample.rows, sample.validated_outputs(outputs))
