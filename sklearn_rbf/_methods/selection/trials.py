"""The input map, spread and penalty for selection, by trial selections on a sample."""

from dataclasses import replace

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._methods.selection.forward import PICKED, Stop, best_size
from sklearn_rbf._methods.selection.pool import Selection
from sklearn_rbf._methods.selection.refinement import resize
from sklearn_rbf._network import InputMap
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.search import Trial, search_maps, search_scale

# A trial of this size takes some tens of milliseconds, and ranks choices as the whole would.
_CANDIDATES, _UNITS = 500, 250
_TYPICAL_TRIALS = 8
_SIZE_STEP, _SPARE_UNITS = 1.4, 12
# Penalties are searched as multiples of a candidate's variance. Products resolve the least.
_FIRST_PENALTY, _PENALTY_STEP, _PENALTIES = 1e-6, 30.0, (3e-11, 1.0)
# Small weights extrapolate more safely, so a tenth of the penalty must gain 0.7% of the loss.
_CAUTION = 3e-3
# Ranks any trial that misses the goal behind all that meet it.
_MISSED = 1e6


def choose_setting(task: Selection, request: Request, stop: Stop) -> Setting:
    """Whichever of the three the request leaves open."""
    maps, n_rows = candidate_maps(task.rows, task.job, request.metric), budget.TRIAL_ROWS
    sample = task.sample(n_rows, _TYPICAL_TRIALS * min(len(task.rows), n_rows) * _CANDIDATES / 2)
    trials, is_free = _Trials(sample, request, stop), request.spread is None
    if len(maps) == 1 and not is_free and request.alpha is not None:
        return trials.setting(maps[0], 1.0)
    with serial_blas():  # the products are small, and threads would only wait for each other
        Z, norm = sample.mapped(maps[-1])[:_UNITS], request.kernel.formula.norm
        finest = 1.5 * spacing(Z, norm, rank=2) / extent(Z, norm)
        return search_maps(
            trials.attempt, maps, task.job, 1.0, is_free=is_free, finest=finest
        ).detail


class _Trials:
    """Scores a map and a spread at their best penalty, which is sought near the last one found."""

    def __init__(self, sample: Selection, request: Request, stop: Stop) -> None:
        self.sample, self.request, self.last_penalty = sample, request, _FIRST_PENALTY
        # Similar settings want similar sizes, so a trial goes only so far beyond the last one's.
        self.reach = _UNITS

        validated = stop.validated or stop.max_units > _UNITS
        self.stop = replace(stop, max_units=min(stop.max_units, _UNITS), validated=validated)

    def setting(self, input_map: InputMap, scale: float) -> Setting:
        request, weight = self.request, self.sample.rows.weight
        size = extent(self.sample.mapped(input_map), request.kernel.formula.norm, weight)
        return Setting(
            input_map, request.kernel, request.length or scale * size, request.alpha or 0.0
        )

    def attempt(self, input_map: InputMap, scale: float) -> Trial[Setting]:
        setting, weight = self.setting(input_map, scale), self.sample.total_weight
        layer = setting.layer(self.sample.rows.X[:_CANDIDATES])
        if self.request.alpha is not None:
            penalty = setting.alpha / weight
            return Trial(self._loss(self.sample.candidates(layer, penalty), penalty), setting)
        candidates = self.sample.candidates(layer)
        variance = float(candidates.norms.mean()) or 1.0
        best = search_scale(
            lambda share: Trial(self._loss(candidates, share * variance) * share**-_CAUTION, None),
            self.last_penalty,
            step=_PENALTY_STEP,
            refine=False,
            margin=budget.CHANCE,
            bounds=_PENALTIES,
        )
        self.last_penalty = best.scale
        return Trial(best.loss, replace(setting, alpha=best.scale * variance * weight))

    def _loss(self, candidates: Candidates, penalty: float) -> float:
        sample, stop = self.sample, self.stop
        limit = min(stop.max_units, len(candidates), self.reach)
        basis = stop.basis(candidates, penalty, limit)
        resize(basis, limit)
        fits = NestedFits(candidates, basis.chosen or [0], penalty)
        size = stop.size_for_goal(fits)
        if size is None and stop.goal is not None:
            return _MISSED * (1e-6 + float(fits.errors()[-1]))
        if size is None and stop.validated:
            best = best_size(sample, fits, SquaredLoss(), step=_SIZE_STEP)
            size = best.detail
            self.reach = size * 2 + _SPARE_UNITS

        return sample.score(fits, PICKED, size or 0)
