"""The input map, spread and penalty for selection, by trial selections on a sample."""

from dataclasses import replace
from functools import partial

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._methods.selection.forward import PICKED, Selection, Stop, best_size
from sklearn_rbf._network import InputMap
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.search import Trial, search_maps, search_scale

# A trial of this size takes some tens of milliseconds, and ranks choices as the whole would.
_CANDIDATES, _UNITS = 500, 250
_SIZE_STEP, _SPARE_UNITS = 1.4, 12
# Penalties are searched as multiples of a candidate's variance. Products resolve the least.
_FIRST_PENALTY, _PENALTIES = 1e-6, (3e-11, 1.0)
_search_penalty = partial(search_scale, step=30.0, refine=False, margin=budget.CHANCE)
# Small weights extrapolate more safely, so a tenth of the penalty must gain 0.7% of the loss.
_CAUTION = 3e-3
# Ranks any trial that misses the goal behind all that meet it.
_MISSED = 1e6


def choose_setting(task: Selection, request: Request, stop: Stop) -> Setting:
    """Whichever of the three the request leaves open."""
    maps, norm = candidate_maps(task.rows, task.job, request.metric), request.kernel.formula.norm
    sample = task.sample(budget.TRIAL_ROWS, may_sketch=stop.goal is None)
    sample, is_free = replace(sample, job=task.job.quiet), request.spread is None
    # Similar settings want similar penalties and sizes, so each trial starts from the last one's.
    share, reach, alpha = _FIRST_PENALTY, _UNITS, request.alpha or 0.0

    def setting_at(input_map: InputMap, scale: float) -> Setting:
        size = extent(sample.mapped(input_map), norm, sample.rows.weight)
        return Setting(input_map, request.kernel, request.length or scale * size, alpha)

    def loss_of(pool: NestedFits) -> float:
        nonlocal reach
        limit = min(stop.max_units, _UNITS, len(pool.candidates), reach)
        basis = stop.basis(pool, limit)
        basis.resize(limit)
        size = stop.size_for_goal(fits := pool.of(basis.chosen or [0]))
        if not size and stop.goal is not None:
            return _MISSED * (1e-6 + float(fits.errors[-1].sum()))
        if not size and (stop.validated or stop.max_units > _UNITS):
            size = best_size(sample, fits, SquaredLoss(), _SIZE_STEP)
            reach = size * 2 + _SPARE_UNITS
        return sample.score(fits, PICKED, size)

    def attempt(input_map: InputMap, scale: float) -> Trial[Setting]:
        nonlocal share
        setting = setting_at(input_map, scale)
        pool = sample.pool(setting.layer(sample.rows.X[:_CANDIDATES]), setting.alpha)
        if request.alpha is not None:
            return Trial(loss_of(pool), setting)
        variance = float(pool.candidates.variances.mean()) or 1.0

        def penalised(share: float) -> Trial[None]:
            return Trial(loss_of(replace(pool, penalty=share * variance)) * share**-_CAUTION, None)

        best = _search_penalty(penalised, share, bounds=_PENALTIES)
        share = best.scale
        return Trial(best.loss, replace(setting, alpha=share * variance * sample.total_weight))

    if len(maps) == 1 and not is_free and request.alpha is not None:
        return setting_at(maps[0], 1.0)
    with serial_blas():  # the products are small, and threads would only wait for each other
        Z = sample.mapped(maps[-1])[:_UNITS]
        finest = 1.5 * spacing(Z, norm, rank=2) / extent(Z, norm)
        return search_maps(attempt, maps, task.job, 1.0, is_free=is_free, finest=finest).detail
