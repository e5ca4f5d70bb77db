"""Huber's loss, as weights for the solvers of squared error.

A row that is missed by more than a threshold counts for `threshold / miss` of its weight.
"""

from collections.abc import Callable

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._methods.exact.regularization import fit_exact
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.safeguard import safeguarded

# In median misses: about three deviations of normal noise, so that clean rows keep their weight.
_THRESHOLD = 4.5
# Beyond this many thresholds a miss is a wrong value, whose linear loss would still rule tuning.
_WRONG = 3.0
# A weight of zero would drop the row, and its place among the sites.
_LEAST_FACTOR = 1e-30
# The most refits, and the change in any weight that is not worth another: for the user's own
# model, and for a pilot that is tuned each time.
_OWN_STEPS, _PILOT_STEPS = (100, 1e-6), (5, 0.3)
_PILOT = Request(kernel=Kernel("matern32"), chooses_kernel=False, metric="diagonal")
# Of y's deviation: smaller misses are rounding.
_NEGLIGIBLE = 1e-9


def huber_weights(
    X: Array, Y: Array, weight: Array, job: Job, method: Callable[[Rows], Fit] | None = None
) -> Array:
    """The weights under which squared error stands for Huber's loss, by reweighting.

    A `method` with nothing to tune is refitted until it minimises that loss. Any other could bend
    to meet a wrong value, so without one the misses are a pilot network's on held-out rows. The
    weights then do not depend on what is chosen afterwards.
    """
    factor, (n_steps, tolerance) = np.ones(len(X)), _OWN_STEPS if method else _PILOT_STEPS
    for _ in job.steps(range(n_steps), "Reweighting"):
        rows, site = prepare_rows(X, Y, weight * factor, job.seed)
        outputs = method(rows).network.evaluate(rows.X) if method else _piloted(rows, job.quiet)
        misses = np.abs(Y - outputs[site])
        typical = np.quantile(misses, 0.5, axis=0, weights=weight, method="inverted_cdf")
        threshold = _THRESHOLD * typical + _NEGLIGIBLE * rows.y_moments[1]
        excess = np.sqrt(np.mean((misses / threshold) ** 2, axis=1)).clip(1)
        doubt = 1.0 if method else (excess / _WRONG).clip(1) ** 2
        before, factor = factor, np.maximum(1 / excess / doubt, _LEAST_FACTOR)
        if np.abs(np.log(factor / before))[weight > 0].max() < tolerance:
            break
    return weight * factor.astype(np.float32)  # the order of sums then leaves no trace


def _piloted(rows: Rows, job: Job) -> Array:
    """Each row's output from a network that has not seen it, unless repeats check each other."""
    sample = rows.head(budget.TRIAL_ROWS)
    fit = safeguarded(fit_exact(sample, _PILOT, job), sample, _PILOT, job)
    outputs, held = fit.network.evaluate(rows.X), fit.held_out()
    site, first = np.unique(held.index, return_index=True)
    is_alone = rows.readings[site] < 2
    outputs[site[is_alone]] = held.filled()[first[is_alone]]
    return outputs
