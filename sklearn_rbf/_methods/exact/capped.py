"""The regularization network on fewer centres than rows.

The penalty is still the smoothness norm, `w' H_cc w` with `P_c' w = 0` at the centres, so alpha
keeps its meaning, and a centre on every row gives the full network. An indefinite kernel has no
such norm, and takes `||w||**2`.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sklearn_rbf._compute.interpolation import InterpolationSystem, unspent
from sklearn_rbf._compute.lapack import add_gram
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.centers import place_centers
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._hidden.nearest import nearest_center, squared_norms
from sklearn_rbf._methods.exact.solver import ExactSolver
from sklearn_rbf._network import HiddenLayer, Posterior, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.ridge.equations import require_equations
from sklearn_rbf._output.ridge.problem import Penalty, RidgeSolution, anchors_first
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.ridge_fit import RidgeFitter

# Weighting rows by a small pilot network's squared error gave 1 to 10% lower test errors than plain
# k-means. The pilot has a quarter of the units, up to this many, and this many rows for each.
_PILOT_UNITS, _PILOT_ROWS = 400, 15
# A row's weight, in mean squared errors: easy regions keep some centres, and outliers get few.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 30.0
# Errors below this share of y's variance are rounding, which must not move centres.
_NEGLIGIBLE = 1e-10
# Further steps of k-means change the network's error by nothing that shows.
_STEPS = 4
# With this much noise against the products of activations, squaring loses no digit that matters.
_SQUARABLE = 1e-6


class CappedSolver(ExactSolver):
    """Rows are left out with the centres held fixed."""

    name = "capped"
    network: SingleNetwork

    @staticmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        require_equations(min(n_centers, len(rows)), "max_centers")

    def solve(self) -> SingleNetwork:
        rows, setting = self.rows, self.setting
        centers = rows.X
        if self.n_centers < len(rows):
            centers = place_centers(rows, setting.input_map, self.n_centers, self._cluster)
        Z = setting.input_map(centers)
        order = anchors_first(Tail.spanning(Z, setting.kernel.formula.min_degree).matrix(Z))
        layer = setting.layer(centers[order])
        tail = Tail.spanning(setting.input_map(rows.X[: budget.SAMPLED_ROWS]), setting.degree)
        is_square = len(layer) == len(rows) and not (rows.population or self.tunes_alpha)
        if is_square and (network := self._by_rows(layer, tail)):
            return network
        fitter = self._fitter(layer, tail)
        if self.tunes_alpha:
            self.setting = replace(setting, alpha=fitter.choose_alpha(setting.alpha))
        self._solution = fitter.solve(self.setting.alpha)
        return self._solution.network

    @property
    def keeps_rows(self) -> bool:
        return not self.rows.population and 8 * self.rows.X.size < len(self.network.layer) ** 2

    def left_out(self, n_rows: int) -> LeftOut:
        return self._solution.left_out(self.rows.head(n_rows))

    def smoother(self, X: Array) -> Array:
        rows, fitted = self.rows, self._solution.outputs_and_root
        at_queries, blocks = fitted(X)[1], row_blocks(len(rows), budget.TRIAL_ROWS)
        return np.hstack([at_queries @ fitted(rows.X[b])[1].T for b in blocks]) * rows.weight

    def left_out_variances(self, n_rows: int) -> Array:
        """What the centres cannot represent adds to what the weights leave in doubt."""
        rows, free = self.rows.head(n_rows), unspent(self.left_out(n_rows).leverage)
        noise = self.setting.alpha / rows.weight if self.setting.alpha else self.typical_noise()
        return np.maximum(noise / free, noise + self._at_centers.variances(rows.X))

    def posterior(self) -> Posterior:
        return replace(self._at_centers)

    def typical_noise(self) -> float:
        """Without a penalty, what the centres cannot represent is the only noise that there is."""
        sample = self.rows.X[: budget.TRIAL_ROWS]
        return super().typical_noise() or float(self._at_centers.variances(sample).mean())

    @cached_property
    def _at_centers(self) -> Posterior:
        """Where rows are many more than centres, each counts as observed at its nearest one."""
        layer, rows = self.network.layer, self.rows.head(budget.SAMPLED_ROWS)
        if len(rows) <= 2 * len(layer):
            return self._posterior(rows.X, rows.weight, is_local=False)
        nearest = nearest_center(layer.input_map(rows.X), layer.units.centers)
        weight = np.bincount(nearest, rows.weight, len(layer)).clip(rows.weight.min())
        weight *= self.rows.weight.sum() / rows.weight.sum()
        return self._posterior(layer.centers, weight, is_local=False)

    def _fitter(self, layer: HiddenLayer, tail: Tail) -> RidgeFitter:
        formula, centers = layer.kernel.formula, layer.units.centers
        constraints = Tail.spanning(centers, formula.min_degree).matrix(centers)
        penalty = Penalty.of(layer.activations(centers), constraints) if formula.definite else None
        return RidgeFitter(self.rows, self.job, layer, tail, penalty)

    @cached_property
    def _solution(self) -> RidgeSolution:
        return self._fitter(self.network.layer, self.network.tail).solve(self.setting.alpha)

    def _by_rows(self, layer: HiddenLayer, tail: Tail) -> SingleNetwork | None:
        """Ridge on the weights is kriging with the matrix `H H'`: quicker, where it is safe."""
        noise = self.setting.alpha / self.rows.weight
        if layer.kernel.formula.definite or not noise.min():
            return None
        H = layer.activations(Z := layer.input_map(self.rows.X))
        if noise.min() < _SQUARABLE * squared_norms(H).max():
            return None
        system = InterpolationSystem(add_gram(np.zeros(H.shape).T, H.T).T, tail.matrix(Z), noise)
        pulls, tail_weights = system.solve(self.rows.Y - self.level)
        tail_weights[:1] += self.level
        return SingleNetwork(layer, H.T @ pulls, tail, tail_weights)

    def _cluster(self, rows: Rows, Z: Array, count: int) -> Array:
        """The pilot chooses its own alpha, so passing the network's back gives these centres."""
        n_units = min(count // 4 + 1, _PILOT_UNITS)
        job = replace(self.job.quiet, loss=SquaredLoss())
        layer, taught = self.setting.layer(rows.X[:n_units]), rows.head(_PILOT_ROWS * n_units + 200)
        pilot = RidgeFitter(taught, job, layer, Tail.constant()).fit().network
        errors = job.loss.by_row(rows, pilot.evaluate(rows.X))[0]
        typical = np.average(errors, weights=rows.weight) + _NEGLIGIBLE
        weight = rows.weight * (_LEAST_WEIGHT + np.minimum(errors / typical, _MOST_WEIGHT))
        return kmeans(Z, weight, count, job.rng("centers"), max_iter=_STEPS)
