"""Resolving every "auto" for one output."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._methods.transfer.averaging import Correction, Observed, average_choices
from sklearn_rbf._methods.transfer.families import Family, source_units, target_units
from sklearn_rbf._methods.transfer.guards import Bounds, plausible_rows, source_bounds
from sklearn_rbf._network import InputMap, RBFNetwork, level_off
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.request import Request

# Each trial decomposes a matrix of this size. More rows hardly change the choices.
TUNING_ROWS = 400
# Rows that were hidden by worse ones show up within a few rounds.
_MOST_ROUNDS = 4
# The full search is dear, so it may revise the first verdicts just once.
_ROUNDS_OF_APPEAL = 2
# A source's outputs are cut off at this many times y's size, so that their squares fit a float.
_LARGEST = 1e50
# Enough of a source's centres to show the range of its outputs.
_HOME_CENTERS = 2000
# A map learned from these very rows gains about this much evidence by chance alone.
_NATS_A_FEATURE = 1.5
# Real data are rougher than Gaussians, and simulations smoother than Matern units.
_ROUGH, _SMOOTH = Kernel("matern32"), Kernel("gaussian")


@dataclass(frozen=True, eq=False)
class Plan:
    choice: Correction
    bounds: Bounds | None = None
    rejected: tuple[int, ...] = ()  # indices of rows that the programme leaves out
    predicted: Array | None = None  # held-out outputs at the tuning rows, under squared loss


class Planner:
    """Holds what the outputs share: the source's outputs, and the units that need no y."""

    def __init__(self, rows: Rows, request: Request, job: Job, source: RBFNetwork | None) -> None:
        self.rows, self.request, self.job, self.source = rows, request, job, source
        self.sample = rows.head(TUNING_ROWS)
        self._sites = prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0]
        self.source_outputs = np.zeros(rows.Y.shape) if source is None else source.evaluate(rows.X)
        self._plain = None if source is None else source_units(source, job)

    def plan(self, output: int, given: Request) -> Plan:
        """`given` holds this output's own numbers."""
        if not _is_free(given) and self._plain is None:
            self._plain = self._plain_target_units()
        plain = [] if self._plain is None else [self._plain]
        numbers: list[Any] = [given.rho, given.C, given.epsilon, given.overlap]
        if None not in numbers:
            return Plan(Correction(*numbers, bases={plain[0].at(numbers[-1]): 1.0}))
        if not _is_free(given):
            return replace(self._screened(output, given, plain), rejected=())
        # Metric learning uses squared loss, so the wrong rows have to go first.
        first = self._screened(output, given, [self._added(standardized_map(self.sample))])
        families = plain + self._free_families(self._target_maps(output, first))
        return self._screened(output, given, families, first.rejected)

    def unexplained(self, output: int, plan: Plan) -> Array:
        """What the source's part leaves of each row's y."""
        f = self.source_outputs[:, output]
        f = f if plan.bounds is None else level_off(f, *plan.bounds)
        return self.rows.Y[:, output] - plan.choice.gain * f

    def _screened(
        self,
        output: int,
        given: Request,
        families: list[Family],
        rejected: tuple[int, ...] | None = None,
    ) -> Plan:
        """Tune, set aside the rows that the result finds grossly wrong, and tune again."""
        Z = families[-1].layer.input_map(self.sample.X)
        kept = ~np.isin(np.arange(len(Z)), rejected or ())
        for look in range(_MOST_ROUNDS if rejected is None else _ROUNDS_OF_APPEAL):
            plan, variance = self._tuned(output, given, families, kept)
            before, first_look = kept, rejected is None and not look
            left = self.unexplained(output, plan)[: len(Z)]
            y = self.sample.Y[:, output]
            kept = plausible_rows(Z, y, left, y - plan.predicted, variance, first_look=first_look)
            if (kept == before).all():
                break
        return self._with_all_screened(output, plan, families[-1]) if _is_free(given) else plan

    def _with_all_screened(self, output: int, plan: Plan, family: Family) -> Plan:
        """The sound tuning rows name suspects among the others, and all but those judge them."""
        rows, n_tuned = self.rows, len(self.sample)
        if len(rows) == n_tuned:
            return plan
        Z, left = family.layer.input_map(rows.X), self.unexplained(output, plan)
        kept = np.isin(np.arange(len(rows)), np.delete(np.arange(n_tuned), list(plan.rejected)))
        weight, bias = rows.weight / self.sample.weight.mean(), self.request.fit_intercept
        y, left = rows.Y[:, output], left - np.median(left) * bias
        for first_look in (True, False):
            error, doubt = plan.choice.left_out(rows.X, left, weight * kept, bias)
            kept = plausible_rows(Z, y, left, error, doubt + 1 / weight, first_look=first_look)
            if kept.all():
                break
        return replace(plan, rejected=tuple(np.flatnonzero(~kept)))

    def _tuned(
        self, output: int, given: Request, families: list[Family], kept: Array
    ) -> tuple[Plan, Array]:
        """The plan for the kept rows, and the variances of its held-out outputs."""
        y, f = self.sample.Y[:, output], self.source_outputs[: len(kept), output]
        bounds = None
        if given.rho is None:
            bounds = source_bounds(
                self._at_home(output), f[kept], y[kept], self.sample.weight[kept]
            )
            f = level_off(f, *bounds)
        level = np.median(y[kept]) * self.request.fit_intercept
        scale = float(np.abs(y[kept] - level).max() or abs(level) or 1.0)
        unit = self.sample.weight.mean()
        task = Observed(
            X=self.sample.X,
            y=np.where(kept, y - level, 0.0) / scale,
            f=(f / scale).clip(-_LARGEST, _LARGEST),
            weight=self.sample.weight / unit,
            kept=kept,
            readings=self.sample.readings,
            group=self.sample.group,
            fit_intercept=self.request.fit_intercept,
            gain=given.rho,
            max_gain=np.inf if _is_free(given) else 1.0,
            C=None if given.C is None else given.C * unit / scale,
            overlap=given.overlap,
        )
        # Without a source the result is one plain layer, and with many rows one is all that fits.
        mixes = self.source is not None and len(self.rows) <= TUNING_ROWS
        choice, predicted, variance = average_choices(task, families, len(families) if mixes else 1)
        C = choice.C * scale / unit if given.C is None else given.C
        epsilon = choice.epsilon * scale if given.epsilon is None else given.epsilon
        plan = Plan(
            replace(choice, C=C, epsilon=epsilon),
            bounds,
            tuple(np.flatnonzero(~kept)),
            level + scale * predicted,
        )
        return plan, variance

    def _at_home(self, output: int) -> Array:
        assert self.source is not None
        centers = self.source.main_layer.centers[:_HOME_CENTERS]
        return self.source.evaluate(centers)[:, output] if len(centers) else np.empty(0)

    def _target_maps(self, output: int, first: Plan) -> list[InputMap]:
        """Maps learned from what the source leaves unexplained in the rows that look right."""
        left, weight = self.unexplained(output, first), self.rows.weight.copy()
        weight[list(first.rejected)] = 0
        rows = prepare_rows(
            self.rows.X,
            left[:, None],
            weight,
            self.job.seed,
            group=self.rows.group if self.rows.is_grouped else None,
        )[0]
        return candidate_maps(rows, self.job, self.request.metric)

    def _free_families(self, target_maps: list[InputMap]) -> list[Family]:
        """Units among the target's rows, under the source's map and under each of the target's."""
        simplest, *learned = target_maps
        maps = [simplest] if self.source is None else [self.source.main_layer.input_map, simplest]
        handicap = _NATS_A_FEATURE * self.rows.X.shape[1]
        families = [self._added(input_map) for input_map in maps]
        families += [replace(self._added(input_map), log_prior=-handicap) for input_map in learned]
        if self.request.chooses_kernel:
            families += [family.with_kernel(_SMOOTH) for family in families]
        return families

    def _added(self, input_map: InputMap) -> Family:
        kernel = _ROUGH if self.request.chooses_kernel else self.request.kernel
        count = self.request.n_centers or TUNING_ROWS
        return target_units(self._sites, self.job, input_map, kernel, count, smooth=True)

    def _plain_target_units(self) -> Family:
        count = self.request.n_centers or min(int(3 * np.sqrt(len(self.rows))), TUNING_ROWS)
        metric = "standardized" if self.request.metric is None else self.request.metric
        input_map = candidate_maps(self.rows, self.job, metric)[0]
        return target_units(
            self._sites, self.job, input_map, self.request.kernel, count, smooth=False
        )


def _is_free(given: Request) -> bool:
    """C and overlap only have a meaning for the plain units, so either one holds us to them."""
    return given.C is None and given.overlap is None
