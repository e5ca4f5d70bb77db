"""The walk that every automatic map, spread, overlap and penalty of few units goes through."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Self

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network import InputMap
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.validation import HeldOut

# Losses below this are all rounding.
_PERFECT = 1e-20


@dataclass(frozen=True, eq=False)
class Trial[Detail]:
    """A candidate's validation loss, infinite if it failed, and whatever the caller keeps of it."""

    loss: float
    detail: Detail
    scale: float = 1.0  # where a search found it

    def beats(self, other: Self, margin: float = budget.TIE) -> bool:
        return self.loss + _PERFECT < other.loss * (1 - margin)


def best_trial[Detail](
    trials: Iterable[Trial[Detail]], margin: float = budget.TIE
) -> Trial[Detail]:
    """The best trial; a later one must win by the relative `margin`. List the safest first."""
    return reduce(lambda best, trial: trial if trial.beats(best, margin) else best, trials)


def search_maps[Detail](
    attempt: Callable[[InputMap, float], Trial[Detail]],
    maps: list[InputMap],
    job: Job,
    start: float,
    *,
    is_free: bool,
    finest: float = 0.0,
    margin: float = budget.CHANCE,
    bounds: tuple[float, float] = (0, np.inf),
) -> Trial[Detail]:
    """The best of the maps, which are listed simplest first, and the best scale if that is free.

    The scale is relative to the mapped data, so one map's best is a good start for the next.
    Detail that units miss looks like noise from anywhere near the start, so the `finest` scale
    that makes sense is tried too.
    """
    attempt = cache(attempt)

    def walk(input_map: InputMap, start: float) -> Trial[Detail]:
        own, steps = partial(attempt, input_map), 8 * is_free
        return search_scale(own, start, max_steps=steps, margin=margin, bounds=bounds)

    for place, input_map in enumerate(job.steps(maps[::-1], "Tuning")):
        if not place:
            best = walk(input_map, start)
            is_finer = is_free and 0 < finest < best.scale / 3
            if is_finer and attempt(input_map, finest).beats(best, 20 * budget.WORTH_IT):
                best = walk(input_map, finest)
        elif not best.beats(attempt(input_map, best.scale), 3 * budget.WORTH_IT):
            best = best_trial([walk(input_map, best.scale), best], budget.WORTH_IT)
    return best


def search_scale[Detail](
    attempt: Callable[[float], Trial[Detail]],
    start: float,
    *,
    step: float = 2.0,
    max_steps: int = 8,
    margin: float = budget.SLIGHT,
    refine: bool = True,
    bounds: tuple[float, float] = (0, np.inf),
) -> Trial[Detail]:
    """Minimise over a positive scale: walk by factors of `step`, then try the parabola's vertex.

    The walk stops once a step gains less than the relative `margin`; without `refine`, so does
    the search.
    """
    losses: dict[float, float] = {}

    def at(place: float, best: Trial[Detail] | None = None) -> Trial[Detail]:
        scale = min(max(start * step**place, bounds[0]), bounds[1])
        trial = best if best and best.scale == scale else replace(attempt(scale), scale=scale)
        losses[place] = trial.loss
        return trial

    best, place = at(0), 0
    for direction in (-1, 1):
        if not np.isfinite(best.loss):
            place = 0  # nothing worked on the first side
        while abs(place) < max_steps and place + direction not in losses:
            trial = at(place + direction, best)
            # A failed start says nothing about the way down, so walk on through it.
            if not trial.beats(best, margin) and np.isfinite(best.loss):
                break
            best, place = trial, place + direction
    around = np.array([losses.get(place + offset, np.inf) for offset in (-1, 0, 1)])
    if not refine or not np.isfinite(around).all():
        return best
    below, middle, above = np.log(around + _PERFECT)
    if (curvature := below - 2 * middle + above) < margin:
        return best
    vertex = place + np.clip((below - above) / (2 * curvature), -1, 1)
    # A rounded vertex does not carry the losses' rounding errors into the model.
    vertex = round(8 * vertex) / 8
    return best if vertex in losses else best_trial([best, at(vertex, best)])


def gains_beyond_chance(gains: Array, n_errors: float = 1.0) -> bool:
    """Whether the gains add up to more than so many standard errors, which one alone cannot."""
    return bool(gains.sum() > n_errors * gains.std() * np.sqrt(len(gains)))


def luck(count: float) -> float:
    """How many times more a search gains by chance on this few rows than it would on many."""
    return 1 + 10 / max(count - 4, 1)


def luck_on(held: HeldOut, n_rows: int, optimism: float = 0.0) -> float:
    """The nats that tuning on `n_rows` gains by chance on those of them that were held out."""
    seen = len(np.unique(held.index)) / n_rows
    return seen * (budget.UNCLEAR * luck(held.rows.effective_count) + optimism)
