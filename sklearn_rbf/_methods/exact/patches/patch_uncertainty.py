"""Leave-one-out residuals and kriging variances of the patches, blended as their values are.

A site belongs to every patch that has a say at its place, so the blend of those patches' residuals
is exactly that of refitting each without it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.direct import fit_direct_with_uncertainty
from sklearn_rbf._methods.exact.patches.patch_solver import coarse_problem
from sklearn_rbf._methods.exact.patches.sites import Sites, find_sites
from sklearn_rbf._methods.exact.patches.systems import PatchSystems, stacks
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.patches import PatchNetwork, weighted_means
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.setting import Setting, Uncertainty

# A site that its patch's tail fits to within this has no leave-one-out prediction.
_FULL_LEVERAGE = 1 - 1e-9
# Each block of queries factors the patches that it touches, so blocks are large.
_QUERY_BLOCK, _SOLVED_TOGETHER = 2**17, 4096


def patch_uncertainty(rows: Rows, job: Job, setting: Setting, network: RBFNetwork) -> Uncertainty:
    if not isinstance(network, PatchNetwork):
        return fit_direct_with_uncertainty(rows, job, setting)[1]
    sites = find_sites(rows, setting)
    noise = setting.alpha / sites.rows.weight
    with serial_blas():
        found = thread_map(partial(_leave_out, network, sites.rows.Y, noise), stacks(network.units))
    site, bump, values = (np.concatenate(part) for part in zip(*found))
    blended = weighted_means(site, bump, values, len(noise))[sites.place]
    residuals, variances = blended[:, :-1], blended[:, -1]
    if len(noise) < len(rows):
        _unbin(rows, setting, network, sites, residuals, variances)
    sample, smoothed = coarse_problem(sites, setting)
    outside = fit_direct_with_uncertainty(sample, job, smoothed)[1].variances

    def variances_at(X: Array) -> Array:
        blocks = row_blocks(len(X), _QUERY_BLOCK)
        return np.concatenate([_variances(network, noise, outside, X[b]) for b in blocks])

    return Uncertainty(residuals, variances, variances_at)


def _leave_out(network: PatchNetwork, Y: Array, noise: Array, patch: Array) -> tuple[Array, ...]:
    """For the sites in some patches' supports: site, bump, and residuals with their variance."""
    systems = PatchSystems(network.coarse.layer, network.units, noise, patch)
    size = systems.members.shape[1]
    identity = np.eye(systems.matrices.shape[1])[None, :, :size]
    precisions = np.einsum("pii->pi", systems.solve(identity)[:, :size])
    leverage = ((systems.border / systems.scale[:, None]) ** 2).sum(axis=2)
    variances = 1 / np.where((leverage < _FULL_LEVERAGE) & (precisions != 0), precisions, np.nan)
    residuals = network.weights[patch].mT * variances[:, :, None]  # Rippa's formula
    values = np.concatenate([residuals, np.abs(variances[:, :, None])], axis=2)
    bump = network.cells.bumps(systems.points, patch[:, None])
    inside = bump[:, :, 0] > 0
    return systems.members[inside], bump[inside], values[inside]


def _unbin(
    rows: Rows,
    setting: Setting,
    network: PatchNetwork,
    sites: Sites,
    residuals: Array,
    variances: Array,
) -> None:
    """In place, for rows that share a bin: each has its share of the bin's leverage."""
    shared = np.bincount(sites.place)[sites.place] > 1
    weight, total = rows.weight[shared], sites.rows.weight[sites.place[shared]]
    leverage = np.clip(1 - setting.alpha / total / variances[shared], 0, 1) * weight / total
    free = np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)
    residuals[shared] = (rows.Y[shared] - network.evaluate(rows.X[shared])) / free[:, None]
    variances[shared] = setting.alpha / weight / free


def _variances(
    network: PatchNetwork, noise: Array, outside: Callable[[Array], Array], X: Array
) -> Array:
    layer, units, cells = network.coarse.layer, network.units, network.cells
    Z = layer.input_map(X)
    point, patch = cells.pairs(Z)
    order = patch.argsort(kind="stable")
    point, patch, local = point[order], patch[order], np.empty((len(point), 1))
    peak = layer.units.value_at(np.zeros(1))

    def measure(stack: Array) -> None:
        systems = PatchSystems(layer, units, noise, stack)
        for k, (first, stop) in enumerate(patch.searchsorted(stack[:, None] + [0, 1])):
            for block in row_blocks(stop - first, _SOLVED_TOGETHER):
                at, own = Z[None, point[first:stop][block]], stack[k : k + 1]
                terms = units.monomials(at, own)[0] @ systems.to_tail[k]
                right = np.hstack([units.profile(layer, at, own)[0], terms])
                local[first:stop][block, 0] = peak - np.vecdot(right, systems.solve(right.T, k).T)

    with serial_blas():
        thread_map(measure, stacks(units, np.unique(patch)))
    variances = weighted_means(point, cells.bumps(Z[point], patch), np.abs(local), len(Z))[:, 0]
    share = cells.share(Z)[:, 0]
    if len(far := np.flatnonzero(share < 1)):
        variances[far] += (1 - share[far]) * (outside(X[far]) - variances[far])
    return variances
