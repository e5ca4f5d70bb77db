"""A unit on every sample, by one dense factorisation."""

from __future__ import annotations

from functools import partial

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.interpolation import InterpolationSystem
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.setting import Setting, Uncertainty, Unsolvable, require_exact

# Activations in a block of variances: 16 MB, yet enough rows for BLAS to run at speed.
_VARIANCE_BLOCK = 2**21
# With this much noise on every row, relative to the kernel, Cholesky cannot lose six digits.
_WELL_CONDITIONED = 1e-7


def require_matrix(n_rows: int) -> None:
    require_memory(
        8.0 * n_rows**2,
        f"A direct solve on {n_rows:,} rows",
        "Use solver='patches' in a few dimensions, or RegularizedRBF with max_centers.",
    )


def fit_direct(rows: Rows, job: Job, setting: Setting) -> Fit:
    return Fit(_solve(rows, job, setting)[0])


def fit_direct_with_uncertainty(rows: Rows, job: Job, setting: Setting) -> tuple[Fit, Uncertainty]:
    """Both from one factorisation."""
    network, system = _solve(rows, job, setting)
    precisions = system.precisions(partial(job.steps, label="Leaving out"))

    def variances(X: Array) -> Array:
        blocks = row_blocks(len(X), _VARIANCE_BLOCK // len(rows))
        mapped = (setting.input_map(X[block]) for block in blocks)
        return np.concatenate([system.variances(Z, network.tail.matrix(Z)) for Z in mapped])

    residuals = network.weights / precisions[:, None]
    return Fit(network), Uncertainty(residuals, np.abs(1 / precisions), variances)


def _solve(rows: Rows, job: Job, setting: Setting) -> tuple[SingleNetwork, InterpolationSystem]:
    """Cholesky where it is accurate, and otherwise LDL'."""
    require_matrix(len(rows))
    formula = setting.kernel.formula
    if formula.definite and setting.degree >= formula.min_degree:
        try:
            return _solve_checked(rows, job, setting, pivoted=False)
        except Unsolvable:
            pass
    return _solve_checked(rows, job, setting, pivoted=True)


def _solve_checked(
    rows: Rows, job: Job, setting: Setting, *, pivoted: bool
) -> tuple[SingleNetwork, InterpolationSystem]:
    layer = setting.layer(rows.X)
    tail = Tail.spanning(layer.units.centers, setting.degree)
    noise = setting.alpha / rows.weight
    system = InterpolationSystem(
        layer.units,
        tail.matrix(layer.units.centers),
        noise,
        pivoted=pivoted,
        progress=partial(job.steps, label="Solving"),
    )
    if not system.ok:
        raise Unsolvable("has a singular matrix")
    level = rows.y_moments[0] * (setting.degree >= 0)  # kept out of the solve, with its rounding
    weights, tail_weights = system.solve(rows.Y - level)
    tail_weights[:1] += level
    network = SingleNetwork(layer, weights, tail, tail_weights)
    if pivoted or noise.min() < _WELL_CONDITIONED:
        misses = rows.Y - network.evaluate(rows.X) - noise[:, None] * weights
        require_exact(rows, misses, smoothed=setting.alpha > 0)
    return network, system
