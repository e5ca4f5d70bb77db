"""BFGS in short steps, for a likelihood with a normal prior on each parameter.

SciPy's line searches leap onto the plateau where units are too narrow to meet, and stay there.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sklearn_rbf._data import Array

# Descent ends after this many steps, or once three gain fewer nats than this.
_MOST_STEPS, _CONVERGED = 60, 0.3


def descent(at: Callable[[Array], Any], best: Any, spreads: Array) -> Iterator[Any]:
    """Ever better models, which have a `point`, `nats` and a `gradient`. No spread, no change."""
    reach, history = np.minimum(spreads.ravel() / 3, 2), [best.nats]
    steps = turns = np.empty((0, len(reach)))

    def times_inverse(vector: Array) -> Array:
        return reach**2 * vector + (turns @ vector) @ steps + (steps @ vector) @ turns

    for _ in range(_MOST_STEPS):
        step = -times_inverse(best.gradient.ravel())
        step /= np.max(np.abs(step) / (2 * reach + 1e-300), initial=1)
        trials = (at(best.point + step.reshape(spreads.shape) / 4**k) for k in range(5))
        if not (trial := next((own for own in trials if own.nats < best.nats), None)):
            return
        step, change = np.ravel(trial.point - best.point), np.ravel(trial.gradient - best.gradient)
        if (curvature := step @ change) > 0:
            expected = times_inverse(change)
            turn = ((1 + change @ expected / curvature) / 2 * step - expected) / curvature
            steps, turns = np.vstack([steps, step]), np.vstack([turns, turn])
        yield (best := trial)
        history.append(best.nats)
        if len(history) > 3 and history[-4] - best.nats < _CONVERGED:
            return
