"""Fitting the patches, and the coarse network that takes over outside the data."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.patches import PatchNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._training.direct import fit_direct
from sklearn_rbf._training.job import Fit, Job
from sklearn_rbf._training.patches.layout import lay_out
from sklearn_rbf._training.patches.sites import Sites, find_sites
from sklearn_rbf._training.patches.systems import PatchSystems, stacks
from sklearn_rbf._training.setting import Setting, require_exact

# Units of the coarse network, which takes milliseconds. No more rows than this are one patch.
COARSE_UNITS = 500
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
    cells, units = lay_out(sites.tree, setting.degree)
    (n_patches, size), n_outputs = units.members.shape, rows.Y.shape[1]
    weights = np.empty((n_patches, n_outputs, size))
    tail_weights = np.empty((n_patches, n_outputs, len(units.tail)))
    noise = setting.alpha / sites.rows.weight

    def solve(patch: Array) -> None:
        systems = PatchSystems(coarse.layer, units, noise, patch)
        targets, level = systems.targets(sites.rows.Y)
        solution = systems.solve(targets)
        misses = (systems.matrices @ solution - targets)[:, :size]
        require_exact(rows, misses.reshape(-1, n_outputs), smoothed=setting.alpha > 0)
        of_tail = systems.to_tail @ solution[:, size:]
        of_tail[:, :1] += level
        weights[patch], tail_weights[patch] = solution[:, :size].mT, of_tail.mT

    with serial_blas():
        coarse = fit_direct(coarse_rows(sites), job, setting).network
        assert isinstance(coarse, SingleNetwork)
        work = stacks(units)
        for step in job.steps(row_blocks(len(work), _STEP), "Patches"):
            thread_map(solve, work[step])
    return Fit(PatchNetwork(coarse, cells, units, weights, tail_weights))


def coarse_rows(sites: Sites) -> Rows:
    return sites.rows.take(sites.tree.spread_out(COARSE_UNITS))
