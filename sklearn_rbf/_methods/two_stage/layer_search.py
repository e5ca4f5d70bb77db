"""Choosing a two-stage network's input map, spread rule, overlap and number of centres.

The map and the rule are chosen on a small pilot network, where trials are cheap. Then the number of
centres doubles or halves while that pays, and the overlap is tuned again at the final size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._hidden.spreads import SPREAD_RULES
from sklearn_rbf._methods.two_stage.placement import LayerSpec, Placement
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._tuning.job import Job, is_auto
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

Score = Callable[[Rows, HiddenLayer], float]

# A thousand units solve in a second; more are better spent on `RegularizedRBF`.
_MOST_CENTERS = 1000
# With fewer than this there is little to save, and too few rows for validation to tell.
_FEW_CENTERS = 8
_PILOT_CENTERS, _PILOT_ROWS = 128, 2000
# Enough rows to rank layers, for each unit of the largest one compared.
_ROWS_A_UNIT = 12
# Widths are in gaps between centres. Narrower units leave holes, and wider ones are all but flat.
_FIRST_WIDTH, _LEAST_WIDTH, _MOST_WIDTH = 3.0, 0.75, 200.0
# Later steps may penalise heavily, which flat units do not survive. Normalised ones leave no holes.
_UNTUNED_WIDTH, _NORMALIZED_WIDTH = 2.5, 1.0
# Features are held for every row at once: 200,000 rows of this many take half a gigabyte.
_MOST_FEATURES = 300
# Twice the units, or a less plain map or rule, must lower the loss by this share.
_WORTH_IT = 0.01


@dataclass(frozen=True)
class _Choice:
    map_index: int
    count: int
    rule: str
    width: float


def most_centers(n_rows: int) -> int:
    """The most centres that "auto" uses: clusters of two rows at least, unless rows are few."""
    halved = min(n_rows // 2, int(8 * np.sqrt(n_rows)), _MOST_CENTERS)
    return max(halved, min(n_rows, 2 * _FEW_CENTERS))


def choose_layer(
    rows: Rows, job: Job, spec: LayerSpec, score: Score
) -> tuple[HiddenLayer, dict[str, Any]]:
    """The layer with the least `score` among those that `spec` allows, and the choices to show."""
    spec.check(rows)
    search = _Search(rows, job, spec, candidate_maps(rows, job, spec.metric), score)
    choice = search.first
    for stage in job.steps((search.map, search.rule, search.count, search.last_width), "tuning"):
        choice = stage(choice)
    placement, spread, overlap = search.resolve(choice)
    return placement.layer(spread, overlap), placement.shown(spread, overlap)


def untuned_layer(rows: Rows, job: Job, spec: LayerSpec) -> tuple[HiddenLayer, dict[str, Any]]:
    """The layer for when there is no y to validate on, and the choices to show."""
    spec.check(rows)
    input_map = candidate_maps(rows, job, "standardized" if is_auto(spec.metric) else spec.metric)
    count = spec.given_count or min(most_centers(len(rows)), _MOST_FEATURES)
    placement = Placement(rows, job, spec, input_map[0], count)
    spread = SPREAD_RULES[0] if is_auto(spec.spread) else spec.spread
    width = _NORMALIZED_WIDTH if spec.normalize else _UNTUNED_WIDTH
    overlap = spec.given_overlap or placement.overlap_for(spread, width)
    return placement.layer(spread, overlap), placement.shown(spread, overlap)


class _Search:
    """Each stage improves one part of a choice, and does nothing if the user has fixed that."""

    def __init__(self, rows: Rows, job: Job, spec: LayerSpec, maps: list[InputMap], score: Score):
        self._rows, self._job, self._spec, self._maps, self._score = rows, job, spec, maps, score
        self._placements: dict[tuple[int, int], Placement] = {}
        self._losses: dict[tuple[_Choice, int], float] = {}
        # A grid's centres need no rows of their own, and its next size is far larger.
        most = min(len(rows), _MOST_CENTERS) if spec.is_rule("grid") else most_centers(len(rows))
        self._most = spec.given_count or most
        self._is_count_fixed = not isinstance(spec.centers, str) or np.ndim(spec.spread) > 0

    @property
    def first(self) -> _Choice:
        halvings = 0 if self._is_count_fixed else np.ceil(np.log2(self._most / _PILOT_CENTERS))
        spread = self._spec.spread
        rule = spread if isinstance(spread, str) and not is_auto(spread) else SPREAD_RULES[0]
        return _Choice(0, self._most >> max(int(halvings), 0), rule, _FIRST_WIDTH)

    def map(self, choice: _Choice) -> _Choice:
        if len(self._maps) == 1:
            return self.width(choice)
        trials = []
        for index in range(len(self._maps)):
            choice = self.width(replace(choice, map_index=index))
            trials.append(self._trial(choice))
        return best_trial(trials, _WORTH_IT).detail

    def rule(self, choice: _Choice) -> _Choice:
        if not (is_auto(self._spec.spread) and self._spec.has_width):
            return choice
        trials = (self._trial(replace(choice, rule=rule)) for rule in SPREAD_RULES)
        return best_trial(trials, _WORTH_IT).detail

    def count(self, choice: _Choice) -> _Choice:
        if self._spec.given_count is not None:
            return replace(choice, count=self._most)
        ladder = [self._most >> halvings for halvings in range(self._most.bit_length())]
        start = ladder.index(choice.count)
        more = ladder[:start][::-1]
        fewer = [count for count in ladder[start + 1 :] if count >= _FEW_CENTERS]
        grown = self._walk(choice, more, _WORTH_IT)
        return self._walk(choice, fewer, _WORTH_IT / 10) if grown == choice else grown

    def width(self, choice: _Choice, size: int = 0) -> _Choice:
        if self._spec.given_overlap is not None:
            return choice

        def attempt(width: float) -> Trial[_Choice]:
            width = min(max(width, _LEAST_WIDTH), _MOST_WIDTH)
            return self._trial(replace(choice, width=width), size)

        return search_scale(attempt, choice.width, margin=_WORTH_IT / 2).detail

    def last_width(self, choice: _Choice) -> _Choice:
        return self.width(choice, self._most)

    def resolve(self, choice: _Choice) -> tuple[Placement, Any, float]:
        """The centres, and the values of `spread` and `overlap`, that a choice stands for."""
        key, spec = (choice.map_index, choice.count), self._spec
        if key not in self._placements:
            input_map = self._maps[choice.map_index]
            self._placements[key] = Placement(self._rows, self._job, spec, input_map, choice.count)
        placement = self._placements[key]
        overlap = spec.given_overlap or placement.overlap_for(choice.rule, choice.width)
        return placement, choice.rule if is_auto(spec.spread) else spec.spread, overlap

    def _walk(self, choice: _Choice, counts: list[int], margin: float) -> _Choice:
        """Step through `counts` while the loss falls. More centres may need a width retuned."""
        for count in counts:
            following = replace(choice, count=count)
            if len(self.resolve(following)[0]) == len(self.resolve(choice)[0]):
                continue  # grids come in few sizes
            widths = [choice.width]
            if count > choice.count and self._spec.given_overlap is None:
                widths.append(max(choice.width / 2, _LEAST_WIDTH))
            trials = (self._trial(replace(following, width=width), self._most) for width in widths)
            current = self._trial(choice, self._most)
            better = next((trial for trial in trials if trial.beats(current, margin)), None)
            if better is None:
                break
            choice = better.detail
        return choice

    def _trial(self, choice: _Choice, size: int = 0) -> Trial[_Choice]:
        """Scored on enough rows for `size` units, so that layers of all sizes can be compared."""
        rows = self._rows.head(max(_PILOT_ROWS, _ROWS_A_UNIT * (size or choice.count)))
        if (key := (choice, len(rows))) not in self._losses:
            placement, spread, overlap = self.resolve(choice)
            self._losses[key] = self._score(rows, placement.layer(spread, overlap))
        return Trial(self._losses[key], choice)
