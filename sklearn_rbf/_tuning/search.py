"""The search that every automatic spread, overlap and penalty goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._tuning.losses import Loss

Detail = TypeVar("Detail")

# Losses closer than this are tied, and the earlier candidate wins, so rounding decides nothing.
_TIE = 1e-6
_PERFECT = 1e-20


@dataclass(frozen=True, eq=False)
class Trial(Generic[Detail]):
    """A candidate's validation loss, infinite if it failed, and whatever the caller keeps of it."""

    loss: float
    detail: Detail

    def beats(self, other: Trial[Detail], margin: float = _TIE) -> bool:
        return self.loss + _PERFECT < other.loss * (1 - margin)


def best_trial(trials: Iterable[Trial[Detail]], margin: float = _TIE) -> Trial[Detail]:
    """The best trial; a later one must win by the relative `margin`. List the safest first."""
    remaining = iter(trials)
    best = next(remaining)
    for trial in remaining:
        if trial.beats(best, margin):
            best = trial
    return best


def best_on_path(rows: Rows, loss: Loss, path: Iterable[Array]) -> Trial[int]:
    """The best place on a path of held-out outputs, such as one per alpha, smoothest first."""
    return best_trial(Trial(loss(rows, outputs), place) for place, outputs in enumerate(path))


def search_scale(
    attempt: Callable[[float], Trial[Detail]],
    start: float,
    *,
    step: float = 2.0,
    max_steps: int = 8,
    margin: float = 1e-3,
    refine: bool = True,
) -> Trial[Detail]:
    """Minimise over a positive scale: walk by factors of `step`, then try the parabola's vertex.

    The walk stops once a step gains less than the relative `margin`; without `refine`, so does
    the search.
    """
    best, place = attempt(start), 0
    losses = {0: best.loss}
    for direction in (-1, 1):
        if not np.isfinite(best.loss):
            place = 0  # nothing worked on the first side
        while abs(place) < max_steps and place + direction not in losses:
            trial = attempt(start * step ** (place + direction))
            losses[place + direction] = trial.loss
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
    return best if vertex in losses else best_trial([best, attempt(start * step**vertex)])
