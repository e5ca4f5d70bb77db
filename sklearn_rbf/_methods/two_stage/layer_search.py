"""Choosing a two-stage network's input map, spread rule, overlap and number of centres.

The map and the rule are chosen on a small pilot network, where trials are cheap. Then the number of
centres doubles or halves while that pays, and the overlap is tuned again at the final size.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._hidden.lengths import SPREAD_RULES
from sklearn_rbf._methods.two_stage.placement import Placement, center_rule, check_layer
from sklearn_rbf._methods.two_stage.stepwise import equivalent_penalty
from sklearn_rbf._network import HiddenLayer, InputMap, Tail
from sklearn_rbf._output.ridge.equations import require_equations
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, best_trial, search_maps
from sklearn_rbf._tuning.sketch import sketched


class _Layout(NamedTuple):
    input_map: InputMap
    n_centers: int
    rule: str
    width: float


# A thousand units solve in a second; more are better spent on `RegularizedRBF`.
_MOST_CENTERS = 1000
# With fewer than this there is little to save, and too few rows for validation to tell.
_FEW_CENTERS = 8
_PILOT_CENTERS = 128
# Widths are in gaps between centres. Narrower units leave holes, and wider ones are all but flat.
_FIRST_WIDTH, _WIDTHS = 3.0, (0.75, 200.0)
# Later steps may penalise heavily, which flat units do not survive. Normalised ones leave no holes.
_UNTUNED_WIDTH, _NORMALIZED_WIDTH = 2.5, 1.0
# Features are held for every row at once: 200,000 rows of this many take half a gigabyte.
_MOST_FEATURES = 300


def most_centers(rows: Rows) -> int:
    """The most that "auto" uses: clusters of two readings at least, unless those are few."""
    count = int(rows.readings.sum())
    halved = min(count // 2, int(8 * np.sqrt(count)), _MOST_CENTERS)
    return min(max(halved, 2 * _FEW_CENTERS), len(rows))


def choose_layer(rows: Rows, request: Request, job: Job) -> tuple[HiddenLayer, Chosen]:
    """Layers are ranked by the held-out loss of the ridge fit that is nearest the solver's."""
    asked = request.n_centers or 0
    require_equations(min(asked, len(rows)) if center_rule(request) else asked)
    check_layer(rows, request)
    maps, is_free = candidate_maps(rows, job, request.metric), request.fixed_overlap is None
    placed = cache(partial(Placement, rows, request, job))
    # A grid's centres need no rows of their own, and its next size is far larger.
    is_grid = center_rule(request) == "grid"
    most = request.n_centers or (min(len(rows), _MOST_CENTERS) if is_grid else most_centers(rows))
    ladder = [most >> halvings for halvings in range(most.bit_length())]
    is_fixed = center_rule(request) is None or isinstance(request.spread, np.ndarray)
    pilot = most if is_fixed else next(count for count in ladder if count <= _PILOT_CENTERS)
    sample_for = cache(lambda n_rows: sketched(rows.head(n_rows), job))
    tail = Tail.constant(request.fit_intercept)

    def sample_size(n_centers: int) -> int:
        return min(len(rows), max(budget.TRIAL_ROWS, budget.ROWS_A_UNIT * n_centers))

    @cache
    def trial(layout: _Layout, n_rows: int) -> Trial[_Layout]:
        sample, layer = sample_for(n_rows), placed(*layout[:2]).layer(*layout[2:])[0]
        alpha = None if request.solver == "logistic" else request.alpha
        if request.solver == "lms":
            alpha = equivalent_penalty(sample, request, layer)
        return Trial(RidgeFitter(sample, job.quiet, layer, tail).trial(alpha).loss, layout)

    def walk(layout: _Layout, counts: list[int], margin: float) -> _Layout:
        """Step through `counts` while the loss falls. More centres may need narrower units."""
        for count in counts:
            if len(placed(layout.input_map, count)) == len(placed(*layout[:2])):
                continue  # grids come in few sizes
            widths = [layout.width]
            if count > layout.n_centers and is_free:
                widths.append(max(layout.width / 2, _WIDTHS[0]))
            current = trial(layout, n_rows)
            rivals = (trial(layout._replace(n_centers=count, width=w), n_rows) for w in widths)
            if not (better := next((t for t in rivals if t.beats(current, margin)), None)):
                break
            layout = better.detail
        return layout

    def tuned(maps: list[InputMap], layout: _Layout) -> _Layout:
        def attempt(input_map: InputMap, width: float) -> Trial[_Layout]:
            return trial(layout._replace(input_map=input_map, width=width), n_rows)

        if len(maps) == 1 and not is_free:
            return layout
        return search_maps(attempt, maps, job, layout.width, is_free=is_free, bounds=_WIDTHS).detail

    n_rows = sample_size(pilot)
    best = tuned(maps, _Layout(maps[0], pilot, SPREAD_RULES[0], _FIRST_WIDTH))
    if request.spread is None:
        by_rule = (trial(best._replace(rule=rule), n_rows) for rule in SPREAD_RULES)
        best = best_trial(by_rule, budget.WORTH_IT).detail
    n_rows = sample_size(most)  # enough for layers of all sizes to be compared
    if request.n_centers:
        best = best._replace(n_centers=most)
    else:
        best = walk(best, [count for count in ladder[::-1] if count > pilot], budget.WORTH_IT)
        if best.n_centers == pilot:
            fewer = [count for count in ladder if _FEW_CENTERS <= count < pilot]
            best = walk(best, fewer, budget.SLIGHT)
    best = tuned([best.input_map], best)
    return placed(*best[:2]).layer(*best[2:])


def untuned_layer(rows: Rows, request: Request, job: Job) -> tuple[HiddenLayer, Chosen]:
    """The layer for when there is no y to validate on."""
    check_layer(rows, request)
    metric = "standardized" if request.metric is None else request.metric
    count = request.n_centers or min(most_centers(rows), _MOST_FEATURES)
    placement = Placement(rows, request, job, candidate_maps(rows, job, metric)[0], count)
    width = _NORMALIZED_WIDTH if request.normalize else _UNTUNED_WIDTH
    return placement.layer(SPREAD_RULES[0], width)
