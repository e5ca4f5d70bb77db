"""Local networks blended by a partition of unity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._data import Array, WithoutCaches
from sklearn_rbf._network.cells import Cells
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail

# Activations in a block of queries: enough to hide NumPy's overhead, within the last cache.
_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class PatchUnits(WithoutCaches):
    """Patch p has units at `sites[members[p]]`, and a tail in `(z - shifts[p]) / radii[p]`.

    Sites are in mapped coordinates. The kernel and spread are those of a `layer` that is passed in.
    """

    sites: Annotated[Array, "finite sites mapped"]
    members: Annotated[Array, "indices patches size"]
    shifts: Annotated[Array, "finite patches mapped"]
    radii: Annotated[Array, "positive patches"]
    degree: Annotated[int, "degree"]

    def __post_init__(self) -> None:
        if not 0 <= self.members.min() <= self.members.max() < len(self.sites):
            raise ValueError("A patch names a site that is not there.")

    @property
    def tail(self) -> Tail:
        d = self.sites.shape[1]
        return Tail(self.degree, np.zeros(d), np.eye(d))

    def local(self, Z: Array, patch: Array) -> Array:
        """(n_patches, n_points, n_dimensions) points, in one list in their patches' coordinates."""
        local = (Z - self.shifts[patch, None]) / self.radii[patch, None, None]
        return local.reshape(-1, Z.shape[2])

    def monomials(self, Z: Array, patch: Array) -> Array:
        """The tail's terms, as (n_patches, n_points, n_terms)."""
        tail = self.tail
        return tail.matrix(self.local(Z, patch)).reshape(*Z.shape[:2], len(tail))

    def profile(
        self,
        layer: HiddenLayer,
        Z: Array,
        patch: Array,
        part: str = "value",
        out: Array | None = None,
    ) -> Array:
        """The units' "value" or "slope", as (n_patches, n_points, size), at the start of `out`."""
        from sklearn_rbf._compute.jit import profile_address
        from sklearn_rbf._compute.patch_loops import fill_rows

        kernel, size = layer.kernel, self.members.shape[1]
        out = np.empty((*Z.shape[:2], size)) if out is None else out
        address = 0 if kernel.profile else profile_address(kernel.name, part)
        norm, a = kernel.formula.norm, kernel.parameter(Z.shape[2])
        fill_rows(*self._layout(Z, patch), float(layer.spreads) ** -norm, norm, address, a, out)
        filled = out[:, : Z.shape[1], :size]
        if not address:
            filled[:] = getattr(kernel.formula, part)(filled, a)
        return filled

    def gradient(self, layer: HiddenLayer, Z: Array, patch: Array, weights: Array) -> Array:
        """Of the units' sum with (n_pairs, n_outputs, size) weights, at one point a patch."""
        from sklearn_rbf._compute.patch_loops import pull_rows

        norm, out = layer.kernel.formula.norm, np.empty((*weights.shape[:2], Z.shape[1]))
        force = np.ascontiguousarray(self.profile(layer, Z[:, None], patch, "slope") * weights)
        pull_rows(*self._layout(Z, patch), norm, force, out)
        return out * float(layer.spreads) ** -norm

    def _layout(self, Z: Array, patch: Array) -> tuple[Array, ...]:
        """In the one form that the loops are compiled for."""
        if Z.shape[-1] != self.sites.shape[1]:
            raise ValueError("The points and the patches' sites differ in dimension.")
        return _plain(Z, float), _plain(patch, np.intp), *self._own_arrays

    @cached_property
    def _own_arrays(self) -> tuple[Array, Array]:
        """Copies, if the record was loaded as a read-only memory map."""
        return _plain(self.sites, float), _plain(self.members, np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class PatchNetwork(RBFNetwork):
    """A weighted mean of nearby patches' networks, which gives way to `coarse` outside the data.

    All share the input map, kernel and spread of `coarse`.
    """

    coarse: Annotated[SingleNetwork, "network features outputs"]
    cells: Annotated[Cells, "cells patches mapped"]
    units: Annotated[PatchUnits, "patch_units patches size mapped terms"]
    weights: Annotated[Array, "finite patches outputs size"]
    tail_weights: Annotated[Array, "finite patches outputs terms"]

    def _outputs(self, X: Array) -> Array:
        return self._in_blocks(self._blended, X)

    def _jacobians(self, X: Array) -> Array:
        return self._in_blocks(self._blended_slopes, X)

    def _in_blocks(self, function: Callable[[Array], Array], X: Array) -> Array:
        blocks = row_blocks(len(X), _BLOCK // self.weights[0].size)
        return np.concatenate(thread_map(lambda block: function(X[block]), blocks))

    def _blended(self, X: Array) -> Array:
        Z = self.coarse.layer.input_map(X)
        point, patch = self.cells.pairs(Z)
        at = Z.take(point, axis=0)
        values = weighted_means(point, self.cells.bumps(at, patch), self._local(at, patch), len(Z))
        share = self.cells.share(Z)
        if len(far := np.flatnonzero(share < 1)):
            values[far] = share[far] * values[far] + (1 - share[far]) * self.coarse.outputs(X[far])
        return values

    def _blended_slopes(self, X: Array) -> Array:
        input_map = self.coarse.layer.input_map
        Z = input_map(X)
        point, patch = self.cells.pairs(Z)
        at = Z.take(point, axis=0)
        bumps, local = self.cells.bumps(at, patch, slopes=True), self._local(at, patch)
        bump, values = bumps[:, :1], weighted_means(point, bumps[:, :1], local, len(Z))
        # The quotient rule: a bump's growth pulls the mean towards its own patch's value.
        growth = np.divide(bumps[:, 1:], bump, out=np.zeros(at.shape), where=bump > 0)
        pulls = self._local_gradients(at, patch)
        pulls += (local - values[point])[:, :, None] * growth[:, None]
        flat = pulls.reshape(len(point), self.n_outputs * Z.shape[1])
        gradient = weighted_means(point, bump, flat, len(Z)).reshape(len(Z), self.n_outputs, -1)
        gradient, shares = input_map.pull_back(X, gradient), self.cells.share(Z, slopes=True)
        if len(far := np.flatnonzero(shares[:, 0] < 1)):
            X, share = X[far], shares[far, None, :1]
            lead = (values[far] - self.coarse.outputs(X))[:, :, None]
            gradient[far] = share * gradient[far] + (1 - share) * self.coarse.jacobians(X)
            gradient[far] += lead * input_map.pull_back(X, shares[far, None, 1:])
        return gradient

    def _local(self, Z: Array, patch: Array) -> Array:
        """Each patch's outputs at its point."""
        H = self.units.profile(self.coarse.layer, Z[:, None], patch)
        terms = self.units.monomials(Z[:, None], patch)
        of_tail = np.vecdot(terms, self.tail_weights.take(patch, axis=0))
        return np.vecdot(H, self.weights.take(patch, axis=0)) + of_tail

    def _local_gradients(self, Z: Array, patch: Array) -> Array:
        units, tail = self.units, self.units.tail
        terms = tail.gradient(units.local(Z[:, None], patch), np.eye(len(tail)))
        of_tail = self.tail_weights[patch] @ terms / units.radii[patch, None, None]
        return units.gradient(self.coarse.layer, Z, patch, self.weights[patch]) + of_tail


def _plain(values: Array, kind: type) -> Array:
    return np.require(values, kind, ["C", "W", "E"])


def weighted_means(point: Array, bump: Array, values: Array, n_points: int) -> Array:
    """Each point's mean of the rows of `values`, by the column `bump`; zero if it has none."""
    total = np.bincount(point, bump[:, 0], n_points)
    sums = np.column_stack([np.bincount(point, column, n_points) for column in (bump * values).T])
    return sums / np.where(total > 0, total, 1.0)[:, None]
