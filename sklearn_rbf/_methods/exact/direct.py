"""A unit on every sample, by one dense factorisation."""

from contextlib import nullcontext
from functools import cached_property, partial

import numpy as np

from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.solver import ExactSolver, Unsolvable, require_exact, steadied
from sklearn_rbf._network import Posterior, SingleNetwork, Tail
from sklearn_rbf._output.holdout import HeldGroups, LeftOut, left_out_of_system

# With this much noise on every row, relative to the kernel, Cholesky cannot lose six digits.
_WELL_CONDITIONED = 1e-7
# On fewer rows, the threads of NumPy's BLAS and of SciPy's only wait for each other.
_THREADED_ROWS = 1200


class DirectSolver(ExactSolver):
    name = "direct"

    @staticmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        require_memory(
            8.0 * len(rows) ** 2,
            f"A direct solve on {len(rows):,} rows",
            "Use solver='patches' in a few dimensions, solver='iterative' in any, or "
            "RegularizedRBF with max_centers.",
        )

    def solve(self) -> SingleNetwork:
        return self._solved[0]

    def left_out(self, n_rows: int) -> LeftOut:
        return self._left_out[0]

    def smoother(self, X: Array) -> Array:
        network, system = self._solved
        Z = network.layer.input_map(X)
        return system.smoother(Z, network.tail.matrix(Z))

    def left_out_variances(self, n_rows: int) -> Array:
        return np.abs(1 / self._left_out[1])

    def posterior(self) -> Posterior:
        return self._posterior(self.rows.X, self.rows.weight, is_local=False)

    @cached_property
    def _left_out(self) -> tuple[LeftOut, Array]:
        """With the residuals' precisions."""
        (network, system), noise = self._solved, self.setting.alpha / self.rows.weight
        del self._solved  # the inverse takes the factor's memory
        if not self.rows.is_grouped:
            precisions = system.precisions(partial(self.job.steps, label="Leaving out"))
            return left_out_of_system(network.weights, precisions, noise), precisions
        groups = HeldGroups(system.into_inverse()[0], self.rows.group)
        return groups.left_out(network.weights, noise), groups.precisions

    @cached_property
    def _solved(self) -> tuple[SingleNetwork, InterpolationSystem]:
        self.require_room(self.rows, self.n_centers)
        with serial_blas() if len(self.rows) < _THREADED_ROWS else nullcontext():
            return steadied(self._attempt, self.setting, len(self.rows))

    def _attempt(self, jitter: float | None) -> tuple[SingleNetwork, InterpolationSystem]:
        """With no `jitter` at all, by LDL'."""
        rows, setting, layer = self.rows, self.setting, self.setting.layer(self.rows.X)
        tail = Tail.spanning(layer.units.centers, setting.degree)
        noise = setting.alpha / rows.weight
        terms, steps = tail.matrix(layer.units.centers), partial(self.job.steps, label="Solving")
        system = InterpolationSystem(
            layer.units, terms, noise + (jitter or 0), pivoted=jitter is None, progress=steps
        )
        if not system.ok:
            raise Unsolvable("has a singular matrix")
        weights, tail_weights = system.solve(rows.Y - self.level)
        tail_weights[:1] += self.level
        network = SingleNetwork(layer, weights, tail, tail_weights)
        if jitter != 0 or noise.min() < _WELL_CONDITIONED:
            misses = rows.Y - network.evaluate(rows.X) - noise[:, None] * weights
            require_exact(rows, misses, smoothed=setting.alpha > 0)
        return network, system
