"""The first stage: centres by a rule, then spreads by a rule, and the choices among them.

The map and the rule are chosen on a small pilot network, where trials are cheap. Then the number of
centres doubles or halves while that pays, and the overlap is tuned again at the final size.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.centers import center_sample_size, grid_centers, grid_side, place_centers
from sklearn_rbf._hidden.fuzzy import auto_fuzziness, fuzzy_c_means
from sklearn_rbf._hidden.kmeans import competitive_learning, kmeans
from sklearn_rbf._hidden.lengths import SPREAD_RULES, extent, rule_spreads
from sklearn_rbf._methods.two_stage.stepwise import equivalent_penalty
from sklearn_rbf._network import HiddenLayer, InputMap, Tail
from sklearn_rbf._output.ridge.equations import require_equations
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import sketched
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import EXTENT, Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, best_trial, search_maps

CENTER_RULES = ("kmeans", "competitive", "fcm", "random", "grid")


def check_layer(rows: Rows, request: Request) -> None:
    """Refuse at once what cannot be built on these rows."""
    n_features, centers = rows.X.shape[1], request.centers
    if not isinstance(centers, str) and centers.shape[1:] != (n_features,):
        raise ValueError(
            f"centers has shape {centers.shape}, but X has {n_features} features. "
            f"Give an array of shape (n_centers, {n_features})."
        )
    if request.normalize and not request.kernel.formula.decays:
        raise ValueError(
            f"Normalised units must fade with distance, and {request.kernel.name!r} grows. Use "
            "normalize=False, or a kernel such as 'gaussian'."
        )
    if center_rule(request) == "grid":
        grid_side(request.n_centers or 1, int(np.count_nonzero(rows.x_moments[1])))


def center_rule(request: Request) -> str | None:
    return request.centers if isinstance(request.centers, str) else None


class Placement:
    """About `count` centres behind an input map, ready to be given spreads."""

    def __init__(self, rows: Rows, request: Request, job: Job, input_map: InputMap, count: int):
        self._request, self._input_map, rule = request, input_map, center_rule(request)
        self._fuzziness = request.fuzziness or auto_fuzziness(input_map.linear.shape[-1])
        methods: dict[str | None, Any] = {
            "kmeans": kmeans,
            "competitive": competitive_learning,
            "fcm": partial(fuzzy_c_means, fuzziness=self._fuzziness),
        }

        def cluster(sample: Rows, Z: Array, count: int) -> Array:
            return methods[rule](Z, sample.weight, count, job.rng("centers"))

        if not isinstance(request.centers, str):
            self.centers = request.centers
        elif rule == "grid":
            sample = rows.head(budget.SAMPLED_ROWS)
            self.centers = grid_centers(sample.X, sample.x_moments[1] > 0, min(count, len(rows)))
        else:
            clustering = cluster if rule in methods else None
            self.centers = place_centers(rows, input_map, count, clustering)
        self._sample = rows.head(center_sample_size(len(self)))
        self._by_rule = cache(self._rule_spreads)

    def __len__(self) -> int:
        return len(self.centers)

    def layer(self, rule: str, width: float) -> tuple[HiddenLayer, Chosen]:
        """Unless the user has said otherwise, units are typically `width` gaps wide, by `rule`."""
        request = self._request
        spread = rule if request.spread is None else request.spread
        if isinstance(spread, np.ndarray) and spread.shape != (len(self),):
            raise ValueError(
                f"spread has shape {spread.shape}, but there are {len(self)} centres. Give "
                "one number, or one for each centre."
            )
        spreads = self._by_rule(spread) if isinstance(spread, str) else np.full(len(self), spread)
        if (overlap := request.fixed_overlap) is None:
            overlap = float(width * np.median(self._by_rule("nearest")) / np.median(spreads))
        chosen: Chosen = {"spread": spread, "overlap": overlap}
        if center_rule(request) == "fcm":
            chosen["fuzziness"] = self._fuzziness
        mass = np.ones(len(self)) if request.normalize else None
        layer = HiddenLayer(self._input_map, request.kernel, self.centers, spreads * overlap, mass)
        return layer, chosen

    def _rule_spreads(self, rule: str) -> Array:
        Z, norm = self._input_map(self._sample.X), self._request.kernel.formula.norm
        if rule == EXTENT:
            return np.full(len(self), extent(Z, norm))
        return rule_spreads(rule, self._input_map(self.centers), Z, self._sample.weight, norm)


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
