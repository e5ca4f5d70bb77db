"""A smooth increasing curve for each feature."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array


@dataclass(frozen=True, eq=False)
class Warp:
    """Curves whose slope runs linearly between nodes, and is constant beyond the ends.

    Each curve is zero at its first node.
    """

    nodes: Annotated[Array, "increasing features nodes"]
    slopes: Annotated[Array, "nonnegative features nodes"]

    def __call__(self, X: Array) -> Array:
        piece, run, bend = self._locate(X, self.nodes)
        return self._heights().take(piece) + run * (self.slopes.take(piece) + 0.5 * bend)

    def derivative(self, X: Array) -> Array:
        piece, _, bend = self._locate(X, self.nodes)
        return self.slopes.take(piece) + bend

    def inverse(self, warped: Array) -> Array:
        heights = self._heights()
        piece, rise, _ = self._locate(warped, heights)
        slope = self.slopes.take(piece)
        # The slope's square is linear in the height, so the run is the rise over the mean slope.
        squared = slope**2 + 2 * self._curvatures().take(piece) * np.maximum(rise, 0)
        return self.nodes.take(piece) + 2 * rise / (slope + np.sqrt(np.maximum(squared, 0)))

    def _locate(self, values: Array, edges: Array) -> tuple[Array, Array, Array]:
        """Each value's piece (a flat index), its distance into it, and the slope gained there."""
        piece = np.empty(values.shape, dtype=np.intp)
        for f, own in enumerate(edges):
            piece[:, f] = own[1:].searchsorted(values[:, f], side="right") + f * len(own)
        run = values - edges.take(piece)
        return piece, run, self._curvatures().take(piece) * np.maximum(run, 0)

    def _curvatures(self) -> Array:
        curvatures = np.zeros(self.nodes.shape)
        curvatures[:, :-1] = np.diff(self.slopes) / np.diff(self.nodes)
        return curvatures

    def _heights(self) -> Array:
        heights = np.zeros(self.nodes.shape)
        rises = np.diff(self.nodes) * (self.slopes[:, 1:] + self.slopes[:, :-1]) / 2
        heights[:, 1:] = rises.cumsum(axis=1)
        return heights
