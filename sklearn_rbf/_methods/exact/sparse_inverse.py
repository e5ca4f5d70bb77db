"""A sparse factor of the inverse of a unit on every sample: Vecchia's, by blocks.

Each compact block of rows is conditioned on the nearest rows of earlier blocks, and on a random few
from all over. Its columns are weights of a small system with the same tail, so `P' w = 0`.
"""

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._compute.triangles import divide_rows, square_root
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array
from sklearn_rbf._network import Posterior
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Job

# Rows in a block, near it and from all over. More would cost as much as the steps that they save.
BLOCK, NEAR, FAR = 400, 1000, 200


class SparseInverse:
    def __init__(self, posterior: Posterior, job: Job) -> None:
        Z = posterior.layer.units.centers
        blocks = [np.arange(FAR), *(FAR + own for own in local_blocks(Z[FAR:], BLOCK, 2 * len(Z)))]

        def columns(k: int) -> tuple[Array, Array]:
            own, earlier = blocks[k], np.concatenate([np.arange(0), *blocks[1:k]])
            sites = np.r_[: FAR * bool(k), _nearest(Z, earlier, own), own]
            unit = np.eye(len(sites), len(own), len(own) - len(sites))
            weights = posterior.factored(sites)[0].solve(unit)[0]
            root = square_root(weights[-len(own) :], 1e-14 * weights.max() + 1e-300)
            return sites, divide_rows(weights, root).astype(np.float32)

        self._parts, self.diagonal = [], np.full(len(Z), 1e-300)
        for step in job.steps(row_blocks(len(blocks), 8), "Preparing"):
            self._parts += thread_map(columns, range(len(blocks))[step])
        for sites, own in self._parts:
            self.diagonal[sites] += np.square(own, dtype=float).sum(axis=1)

    def times(self, values: Array) -> Array:
        def product(part: tuple[Array, Array]) -> Array:
            columns = part[1].astype(float)
            return columns @ (columns.T @ values[part[0]])

        result = np.zeros(values.shape)
        for (sites, _), own in zip(self._parts, thread_map(product, self._parts)):
            result[sites] += own
        return result

    def true_diagonal(self, probed: Array) -> Array:
        """The factor's own is too small where far rows matter, and most so where it is least.

        `probed` is right on average (Hutchinson), which corrects each tenth of the rows by size.
        """
        diagonal = self.diagonal.copy()
        for alike in np.array_split(diagonal.argsort(), 10):
            diagonal[alike] *= max(1, probed[alike].sum() / diagonal[alike].sum())
        return diagonal


def _nearest(Z: Array, others: Array, own: Array) -> Array:
    """The others that come nearest to any of the block's own rows."""
    if len(others) <= NEAR:
        return others
    units = Units(Kernel("linear"), Z[own], 1.0, len(others) * len(own))
    nearness = [units.activations(Z[others[b]]).max(axis=1) for b in row_blocks(len(others), 256)]
    return others[np.argpartition(np.concatenate(nearness), -NEAR)[-NEAR:]]
