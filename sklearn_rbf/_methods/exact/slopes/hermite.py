"""One dense solve for values and slopes."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.regularization import solve_exact
from sklearn_rbf._methods.exact.slopes.likelihood import tune_on_slopes
from sklearn_rbf._methods.exact.slopes.observations import Observations, SlopedRows
from sklearn_rbf._methods.exact.solver import ExactSolver, Unsolvable, require_exact, steadied
from sklearn_rbf._network import Posterior, SingleNetwork, Tail
from sklearn_rbf._output.holdout import HeldGroups, LeftOut
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


def fit_slopes(rows: SlopedRows, request: Request, job: Job, weight: ArrayLike | None) -> Fit:
    """`weight` multiplies the slopes' squared errors, for all features or for each."""
    _refuse_unfit(rows, request)
    if weight is not None and np.shape(weight) not in ((), rows.lengths.shape):
        raise ValueError(
            f"gradient_weight must be one number, or {len(rows.lengths)}: one a feature."
        )
    weight = 1.0 if weight is None and request.alpha is not None else weight
    given = None if weight is None else np.full(len(rows.lengths), weight, dtype=float)
    setting, factors = tune_on_slopes(rows, request, job, given)
    rows = replace(rows, slope_weight=rows.slope_weight * factors)
    request = replace(request, chooses_kernel=False)  # a rougher one might have no slopes
    fit = solve_exact(rows, request, job, setting, HermiteSolver, len(rows))
    fit.chosen["gradient_weight"] = factors
    return replace(fit, misfit=fit.held_out().misfit())


def _refuse_unfit(rows: SlopedRows, request: Request) -> None:
    if request.kernel.formula.bend is None:
        smooth = ", ".join(repr(name) for name in PROFILES if PROFILES[name].bend)
        raise ValueError(
            f"The {request.kernel.name!r} kernel is too rough for gradients, or not known to be "
            f"definite and twice differentiable. Use kernel='auto' or one of {smooth}."
        )
    is_warped = isinstance(request.metric, str) and request.metric == "warped"
    is_capped = (request.max_centers or np.inf) < len(rows)
    if is_warped or is_capped or request.solver not in (None, "direct"):
        raise ValueError(
            "A fit to gradients is one dense solve with a unit on every sample, and cannot learn a "
            "warped metric. Leave solver, max_centers and metric at 'auto'."
        )
    HermiteSolver.require_room(rows, len(rows))


@dataclass(eq=False)
class HermiteSolver(ExactSolver):
    """A site is left out with its slopes. The posterior has the shape of the values' alone."""

    name = "direct"
    rows: SlopedRows
    left: LeftOut = field(init=False)

    @staticmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        assert isinstance(rows, SlopedRows)
        count = len(rows) + np.count_nonzero(rows.slope_weight, axis=(0, 2)).max()
        require_memory(
            8.0 * count * (count + 4 * len(rows)),
            f"Fitting {count:,} values and gradients",
            "Use fewer rows, set some gradients to NaN, or fit without gradients.",
        )

    def solve(self) -> SingleNetwork:
        network, self.left = steadied(self._attempt, self.setting, self.rows.slopes[:, 0].size)
        return network

    def left_out(self, n_rows: int) -> LeftOut:
        return self.left

    def left_out_variances(self, n_rows: int) -> Array:
        return self._without_slopes.left_out_variances(n_rows)

    def posterior(self) -> Posterior:
        return self._posterior(self.rows.X, self.rows.weight, is_local=False)

    def smoother(self, X: Array) -> Array:
        raise ValueError(
            "This model's predictions depend on gradients as well as on y, so it has no "
            "interpolation matrix. Fit without gradients."
        )

    @cached_property
    def _without_slopes(self) -> DirectSolver:
        rows = replace(self.rows, Y=0 * self.rows.Y)
        return DirectSolver(rows, self.job, self.setting, len(rows))

    def _attempt(self, jitter: float | None) -> tuple[SingleNetwork, LeftOut]:
        rows, setting, n = self.rows, self.setting, len(self.rows)
        layer, level = setting.layer(rows.X), self.level
        centred = replace(rows, Y=rows.Y - level)
        patterns = list(Observations.of(centred, layer.input_map, rows.lengths))
        tail = Tail.spanning(np.vstack([own.reach for own in patterns]), setting.degree)
        weights, residuals = np.empty((2, *rows.Y.shape))
        tail_weights, leverage = np.empty((len(tail), len(level))), np.zeros(n)
        slope_weights = np.zeros((*rows.Y.shape, layer.units.centers.shape[1]))
        expected = np.zeros((*rows.Y.shape, 1 + len(rows.lengths)))
        group = rows.group if rows.is_grouped else np.arange(n)
        for own in patterns:
            noise, outputs = setting.alpha / own.weight, own.outputs
            system = InterpolationSystem(
                own.mapped(np.eye(slope_weights.shape[2]) / setting.spread).matrix(setting.kernel),
                own.terms(tail),
                noise + (jitter or 0) + ~own.directions.any(axis=1) * (own.feature >= 0),
                pivoted=jitter is None,
                progress=partial(self.job.steps, label="Solving"),
            )
            if not system.ok:
                raise Unsolvable("has a singular matrix")
            found, tail_weights[:, outputs] = system.solve(own.targets)
            weights[:, outputs], places = found[:n], (own.site[:, None], outputs)
            np.add.at(slope_weights, places, found[:, :, None] * own.directions[:, None])
            expected[*places, own.feature[:, None]] = own.targets - noise[:, None] * found
            left = HeldGroups(system.into_inverse()[0], group[own.site]).left_out(found, noise)
            residuals[:, outputs] = left.residuals[:n]
            leverage += left.leverage[:n] / len(patterns)
        tail_weights[:1] += level
        network = SingleNetwork(layer, weights, tail, tail_weights, slope_weights)
        rises = network.jacobians(rows.X) * rows.lengths * (rows.slope_weight > 0)
        misses = expected - np.dstack([rises, network.evaluate(rows.X) - level])
        require_exact(rows, np.abs(misses).max(axis=2), smoothed=setting.alpha > 0)
        return network, LeftOut(residuals, leverage)
