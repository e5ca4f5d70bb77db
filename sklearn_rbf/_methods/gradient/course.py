"""How large a network, and how long a run, suit a number of rows."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._methods.gradient.descent import Course

# Fewer rows than this say nothing when held out, and leave too few to train on.
_LEAST_ROWS = 6
# The usual share; some thousands of rows judge a run as well as more would.
_HELD_SHARE, _MOST_HELD = 0.15, 3000
# Members hold out different rows until about this many judge the run.
_WANTED_HELD = 300
# Adam's step at the start, in deviations of a coordinate.
_RATE = 0.03
# More units gain little on real tables. Two, four or eight members share these in whole vectors.
_UNITS = 960
# Small samples want the mean of many narrow members, and large ones a few wide ones.
_ROWS_PER_UNIT, _LEAST_WIDTH = 40, 16
# Large samples are learned in this many passes; smaller ones need more.
_EPOCHS, _STEPS, _MOST_EPOCHS = 50, 5000, 300
# Beyond some 100,000 rows, the units limit the error rather than the steps.
_MOST_STEPS = 40_000


def count_units(n_rows: int, effort: float) -> int:
    """A multiple of eight where possible, so that it divides among any number of members."""
    count = min(n_rows, np.sqrt(effort) * _UNITS)
    return int(count // 8 * 8) or max(1, int(count))


def count_members(n_rows: int, n_units: int) -> int:
    """At least two where there are units enough: they run side by side."""
    wanted = np.clip(n_units / max(n_rows / _ROWS_PER_UNIT, 1), 2, 8)
    fitting = (k for k in (8, 4, 2) if k <= wanted and n_units % k == 0)
    return next((k for k in fitting if n_units // k >= _LEAST_WIDTH), 1)


def batch_size(n_rows: int) -> int:
    return min(n_rows, 64 if n_rows < 16_000 else 128)


def count_steps(n_rows: int, effort: float) -> int:
    per_epoch = n_rows / batch_size(n_rows)
    steps = np.clip(_EPOCHS * per_epoch, min(_STEPS, _MOST_EPOCHS * per_epoch), _MOST_STEPS)
    return max(1, round(np.sqrt(effort) * steps))


def plan_course(
    n_rows: int, n_members: int, n_steps: int, n_held_out: int | None, early_stopping: bool
) -> Course:
    fold, n_folds = n_held_out, 1
    if fold is None:
        fold = min(round(_HELD_SHARE * n_rows), _MOST_HELD) if n_rows >= _LEAST_ROWS else 0
        while fold and n_members % (2 * n_folds) == 0 and fold * n_folds < _WANTED_HELD:
            n_folds *= 2
        fold = min(fold, n_rows // n_folds)
    fold = min(fold, n_rows // 2)
    return Course(n_steps, batch_size(n_rows), _RATE, fold, n_folds, early_stopping)
