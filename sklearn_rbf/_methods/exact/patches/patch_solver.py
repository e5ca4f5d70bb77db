"""The patches' weights, held-out residuals and variances, and the coarse network outside the data.

A site belongs to every patch that has a say at its place, so the blend of those patches' residuals
is exactly that of refitting each without it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rbf._compute.interpolation import precisions_of, unspent
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.solver import ExactSolver, Unsolvable, require_exact
from sklearn_rbf._network import HiddenLayer, PatchNetwork, PatchUnits, Posterior, weighted_means
from sklearn_rbf._output.holdout import HeldGroups, LeftOut, left_out_of_system

# Units of the coarse network, which takes milliseconds. No more rows than this are one patch.
COARSE_UNITS = 500
# The coarse network has no say at the data, so it takes enough noise to be solved safely.
_COARSE_JITTER = 1e-11
# Stacks of patches in a step of the progress bar.
_STEP = 64
# Bytes a row for the tree and the copies of the rows: so many, and so many for each column.
_BYTES, _BYTES_PER_COLUMN = 300, 100
# Numbers in a stack of matrices: 4 MB.
_STACK = 2**19
# Squared sizes: monomials that a patch's sites cannot tell apart to 1e-6 are left out.
_TAIL_RANK = 1e-12
# A row with this much noise, against the kernel, has no say; more could overflow.
_MOST_NOISE = 1e50
# Noise at the level of the kernel's rounding. Among thousands of patches under a flat kernel, some
# would otherwise meet a pivot that is nearly zero by chance.
_JITTER = 4e-15


class PatchSolver(ExactSolver):
    """For more than `COARSE_UNITS` rows."""

    name = "patches"
    network: PatchNetwork

    @staticmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        require_memory(
            len(rows) * (_BYTES + _BYTES_PER_COLUMN * (rows.X.shape[1] + rows.Y.shape[1])),
            f"Fitting patches to {len(rows):,} rows",
            "Use fewer rows, or RegularizedRBF with max_centers.",
        )

    def solve(self) -> PatchNetwork:
        from sklearn_rbf._methods.exact.patches.layout import lay_out

        rows, setting, (sites, tree, _) = self.rows, self.setting, self._sites
        cells, units = lay_out(tree, setting)
        (n_patches, size), n_outputs = units.members.shape, rows.Y.shape[1]
        weights = np.empty((n_patches, n_outputs, size))
        tail_weights = np.empty((n_patches, n_outputs, len(units.tail)))
        noise, layer = setting.alpha / sites.weight, setting.layer(rows.X[:1])

        def solve(patch: Array, jitter: float) -> None:
            systems = PatchSystems(layer, units, noise, patch, jitter)
            weights[patch], tail_weights[patch], misses = systems.fit(sites.Y)
            # A miss reaches the blend only as far as the patch has a say at that site.
            misses *= cells.bumps(systems.points, patch[:, None])
            require_exact(rows, misses.reshape(-1, n_outputs), smoothed=setting.alpha > 0)

        def solve_stack(stack: Array) -> None:
            try:
                solve(stack, _JITTER)
            except Unsolvable:  # rough data need the digits that jitter hides
                if len(stack) == 1:
                    return solve(stack, 0.0)
                for patch in stack[:, None]:
                    solve_stack(patch)

        with serial_blas():
            work = stacks(units)
            for step in self.job.steps(row_blocks(len(work), _STEP), "Patches"):
                thread_map(solve_stack, work[step])
            return PatchNetwork(self._coarse.solve(), cells, units, weights, tail_weights)

    def left_out(self, n_rows: int) -> LeftOut:
        return self._left_out[0]

    def smoother(self, X: Array) -> Array:
        (sites, tree, place), units, cells = self._sites, self.network.units, self.network.cells
        layer, noise = self.network.coarse.layer, self.setting.alpha / sites.weight
        Z, matrix = layer.input_map(X), np.zeros((len(X), len(noise)))
        (point, patch), share = cells.pairs(Z), cells.share(Z)
        bump = cells.bumps(Z[point], patch)
        bump *= share[point] / np.bincount(point, bump[:, 0])[point, None].clip(1e-300)
        for own in np.unique(patch)[:, None]:
            systems, pairs = PatchSystems(layer, units, noise, own), np.flatnonzero(patch == own)
            at, members = Z[None, point[pairs]], systems.members[0]
            terms = units.monomials(at, own) @ systems.to_tail
            local = systems.solve(np.dstack([units.profile(layer, at, own), terms]).mT)
            matrix[point[pairs, None], members] += bump[pairs] * local[0, : len(members)].T
        matrix[:, tree.spread_out(COARSE_UNITS)] += (1 - share) * self._coarse.smoother(X)
        return matrix[:, place] * (self.rows.weight / sites.weight[place])

    def left_out_variances(self, n_rows: int) -> Array:
        return self._left_out[1]

    def posterior(self) -> Posterior:
        return self._posterior(self._sites[0].X, self._sites[0].weight, is_local=True)

    @cached_property
    def _sites(self) -> tuple[Rows, Any, Array]:
        from sklearn_rbf._methods.exact.patches.layout import find_sites

        return find_sites(self.rows, self.setting)

    @cached_property
    def _coarse(self) -> DirectSolver:
        (sites, tree, _), setting = self._sites, self.setting
        sample = sites.take(tree.spread_out(COARSE_UNITS))
        if jitter := _COARSE_JITTER * abs(setting.kernel(np.zeros(1))[0]):
            noise = setting.alpha / sample.weight + jitter
            sample, setting = replace(sample, weight=1 / noise), replace(setting, alpha=1.0)
        return DirectSolver(sample, self.job, setting, len(sample))

    @cached_property
    def _left_out(self) -> tuple[LeftOut, Array]:
        """Also the residuals' variances."""
        rows, (sites, _, place), alpha = self.rows, self._sites, self.setting.alpha
        noise = alpha / sites.weight
        with serial_blas():
            found = thread_map(lambda own: self._leave_out(own, noise), stacks(self.network.units))
        site, bump, values = map(np.concatenate, zip(*found))
        blended = weighted_means(site, bump, values, len(sites))[place]
        residuals, variances, leverage = blended[:, :-2], blended[:, -2], blended[:, -1]
        if rows.is_grouped:  # a bin lies within one group, and goes out with it
            residuals += rows.Y - sites.Y[place]
            variances += alpha / rows.weight - noise[place]
        elif len(sites) < len(rows):  # rows that share a bin each have their share of its leverage
            own = rows.take(shared := np.bincount(place)[place] > 1)
            share = own.weight / sites.weight[place[shared]]
            leverage[shared] = leverage[shared].clip(0, 1) * share
            free = unspent(leverage[shared])
            residuals[shared] = (own.Y - self.network.evaluate(own.X)) / free[:, None]
            variances[shared] = alpha / own.weight / free
        return LeftOut(residuals, leverage), variances

    def _leave_out(self, patch: Array, noise: Array) -> tuple[Array, ...]:
        """For the sites in some supports: site, bump, and residuals, variance and leverage."""
        network, sites, weights = self.network, self._sites[0], self.network.weights[patch].mT
        systems = PatchSystems(network.coarse.layer, network.units, noise, patch)
        members, size = systems.members, systems.members.shape[1]
        inverses = systems.solve(np.eye(systems.matrices.shape[1], size)[None])[:, :size]
        leverage = ((systems.border / systems.scale[:, None]) ** 2).sum(axis=2)
        precisions = precisions_of(np.einsum("pii->pi", inverses), leverage)
        residuals, leverage = left_out_of_system(weights, precisions, noise[members])
        for k, own in enumerate(members if sites.is_grouped else ()):
            groups = HeldGroups(inverses[k], sites.group[own])
            residuals[k], leverage[k] = groups.left_out(weights[k], noise[own])
            precisions[k] = groups.precisions
        values = np.dstack([residuals, np.abs(1 / precisions), leverage])
        bump = network.cells.bumps(systems.points, patch[:, None])
        inside = bump[:, :, 0] > 0
        return members[inside], bump[inside], values[inside]


def stacks(units: PatchUnits) -> list[Array]:
    count, size = units.members.shape
    return [np.arange(b.start, b.stop) for b in row_blocks(count, _STACK // size**2)]


class PatchSystems:
    """`[[H + diag(noise), Q], [Q', 0]]` for some patches, with `Q = monomials @ to_tail`.

    They have one size, so LAPACK gets a stack. LU with pivoting takes any kernel and degree.
    """

    def __init__(
        self,
        layer: HiddenLayer,
        units: PatchUnits,
        noise: Array,
        patch: Array,
        jitter: float = _JITTER,
    ) -> None:
        self.members = units.members[patch]
        self.points = units.sites.take(self.members, axis=0)
        terms = units.monomials(self.points, patch)
        n_patches, size, n_terms = terms.shape
        self.matrices = np.empty((n_patches, size + n_terms, size + n_terms))
        H = units.profile(layer, self.points, patch, out=self.matrices)
        self.scale = scale = np.abs(H[:, -1]).max(axis=1, keepdims=True)
        scale[scale == 0] = 1.0
        diagonal = np.einsum("pii->pi", self.matrices)
        self._jitter = jitter * abs(H[0, 0, 0])
        diagonal[:, :size] += np.minimum(noise[self.members], _MOST_NOISE * scale) + self._jitter
        squares, directions = np.linalg.eigh(terms.mT @ terms)
        spanned = squares > _TAIL_RANK * squares[:, -1:]
        lengths = scale * spanned / np.sqrt(np.where(spanned, squares, 1))
        self.to_tail = directions * lengths[:, None]
        self.border = terms @ self.to_tail
        self.matrices[:, :size, size:], self.matrices[:, size:, :size] = self.border, self.border.mT
        self.matrices[:, size:, size:] = 0
        diagonal[:, size:] = scale * ~spanned  # an unspanned term gets a weight of zero

    def fit(self, Y: Array) -> tuple[Array, Array, Array]:
        """The units' weights and the tails', by output, and the misses of the true equations."""
        n_patches, size, n_terms = self.border.shape
        targets = np.zeros((n_patches, size + n_terms, Y.shape[1]))
        own = Y.take(self.members, axis=0)
        level = own[:, :1] * (n_terms > 0)  # kept out of the solve, with its rounding
        targets[:, :size] = own - level
        solution = self.solve(targets)
        weights, tail_weights = solution[:, :size], self.to_tail @ solution[:, size:]
        tail_weights[:, :1] += level
        misses = self.matrices[:, :size] @ solution - targets[:, :size] - self._jitter * weights
        return weights.mT, tail_weights.mT, misses

    def solve(self, right: Array) -> Array:
        try:
            return np.linalg.solve(self.matrices.mT, right)  # symmetric, in LAPACK's order
        except np.linalg.LinAlgError:
            raise Unsolvable("has a singular matrix") from None
