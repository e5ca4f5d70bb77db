"""Fitting the patches, and the coarse network that takes over outside the data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.direct import fit_direct
from sklearn_rbf._methods.exact.patches.layout import lay_out
from sklearn_rbf._methods.exact.patches.sites import Sites, find_sites
from sklearn_rbf._methods.exact.patches.systems import JITTER, PatchSystems, stacks
from sklearn_rbf._network.patches import PatchNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.setting import Setting, Unsolvable, require_exact

# Units of the coarse network, which takes milliseconds. No more rows than this are one patch.
COARSE_UNITS = 500
# The coarse network has no say at the data, so it takes enough noise to be solved safely.
_COARSE_JITTER = 1e-11
# Stacks of patches in a step of the progress bar.
_STEP = 64
# Bytes a row for the tree and the copies of the rows: so many, and so many for each column.
_BYTES, _BYTES_PER_COLUMN = 300, 100


def fit_patches(rows: Rows, job: Job, setting: Setting) -> Fit:
    if len(rows) <= COARSE_UNITS:
        return fit_direct(rows, job, setting)
    require_memory(
        len(rows) * (_BYTES + _BYTES_PER_COLUMN * (rows.X.shape[1] + rows.Y.shape[1])),
        f"Fitting patches to {len(rows):,} rows",
        "Use fewer rows, or RegularizedRBF with max_centers.",
    )
    sites = find_sites(rows, setting)
    cells, units = lay_out(sites.tree, setting)
    (n_patches, size), n_outputs = units.members.shape, rows.Y.shape[1]
    weights = np.empty((n_patches, n_outputs, size))
    tail_weights = np.empty((n_patches, n_outputs, len(units.tail)))
    noise, layer = setting.alpha / sites.rows.weight, setting.layer(rows.X[:1])

    def solve(patch: Array, jitter: float) -> None:
        systems = PatchSystems(layer, units, noise, patch, jitter)
        weights[patch], tail_weights[patch], misses = systems.fit(sites.rows.Y)
        # A miss reaches the blend only as far as the patch has a say at that site.
        misses *= cells.bumps(systems.points, patch[:, None])
        require_exact(rows, misses.reshape(-1, n_outputs), smoothed=setting.alpha > 0)

    def solve_stack(stack: Array) -> None:
        try:
            solve(stack, JITTER)
        except Unsolvable:  # rough data need the digits that jitter hides
            if len(stack) == 1:
                return solve(stack, 0.0)
            for patch in stack[:, None]:
                solve_stack(patch)

    with serial_blas():
        work = stacks(units)
        for step in job.steps(row_blocks(len(work), _STEP), "Patches"):
            thread_map(solve_stack, work[step])
        sample, smoothed = coarse_problem(sites, setting)
        coarse = fit_direct(sample, job, smoothed).network
    assert isinstance(coarse, SingleNetwork)
    return Fit(PatchNetwork(coarse, cells, units, weights, tail_weights))


def coarse_problem(sites: Sites, setting: Setting) -> tuple[Rows, Setting]:
    sample = sites.rows.take(sites.tree.spread_out(COARSE_UNITS))
    jitter = _COARSE_JITTER * abs(setting.kernel(np.zeros(1))[0])
    if jitter == 0 or setting.kernel.formula.power:
        return sample, setting
    noise = setting.alpha / sample.weight + jitter
    return replace(sample, weight=1 / noise), replace(setting, alpha=1.0)
