"""Resolving every "auto" for one output."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._methods.transfer.averaging import Correction, Observed, average_choices
from sklearn_rbf._methods.transfer.families import Family, source_units, target_units
from sklearn_rbf._methods.transfer.guards import Bounds, Screening, source_bounds
from sklearn_rbf._network import InputMap, RBFNetwork, level_off
from sklearn_rbf._output.robust.epsilon_insensitive import weighted_median
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.request import Request

# Each trial decomposes a matrix of this size. More rows hardly change the choices.
TUNING_ROWS = 400
# Beyond this many columns, a full matrix for a map does not repay its cost.
_MOST_WHITENED = 100
# Rows that were hidden by worse ones show up within a few rounds.
_MOST_ROUNDS = 4
# The full search is dear, so it may revise the first verdicts just once.
_ROUNDS_OF_APPEAL = 2
# A source's outputs are brought within this factor of y's size, so that their squares fit a float.
_LARGEST = 1e50
# Enough of a source's centres to show the range of its outputs.
_HOME_CENTERS = 2000
# A map learned from these very rows gains about this much evidence by chance alone.
_NATS_A_FEATURE = 1.5
# New errors exceed those of the rows that tuned the model by this over the root of their count.
_FLATTERY = 0.35
# Simulations are as smooth as Gaussians, and real data often as rough as the last of these.
_KERNELS = Kernel("matern32"), Kernel("gaussian"), Kernel("matern12")


class Source(NamedTuple):
    outputs: Array  # at the prepared rows
    network: RBFNetwork | None  # None for a foreign source, which is known by its outputs alone


@dataclass(frozen=True, eq=False)
class Plan:
    choice: Correction
    bounds: Bounds | None = None
    rejected: tuple[int, ...] = ()  # indices of rows that the programme leaves out
    error: float = 0.0  # the typical size of the held-out errors


class Planner:
    """Holds what the outputs share: the source's outputs, and the units that need no y."""

    def __init__(self, rows: Rows, request: Request, job: Job, source: Source | None) -> None:
        self.rows, self.request, self.job, self.source = rows, request, job, source
        self.sample = rows.head(TUNING_ROWS)
        self._sites = prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0]
        self.source_outputs, self.network = source or Source(np.zeros(rows.Y.shape), None)
        self._plain = None if self.network is None else source_units(self.network, job)

    def plan(self, output: int, given: Request) -> Plan:
        """`given` holds this output's own numbers."""
        if not _is_free(given) and self._plain is None:
            self._plain = self._plain_target_units()
        plain = [] if self._plain is None else [self._plain]
        numbers: tuple[Any, Any, Any, Any] = given.rho, given.C, given.epsilon, given.overlap
        if None not in numbers:
            return Plan(Correction(*numbers, {plain[0].at(numbers[-1]): 1.0}))
        if not _is_free(given):
            return self._screened(output, given, plain)[0]
        # Metric learning uses squared loss, so the wrong rows have to go first.
        _, seen = self._screened(output, given, [self._added(standardized_map(self.sample))])
        families = plain + self._free_families(self._target_maps(seen))
        plan, seen = self._screened(output, given, families, seen.kept[:TUNING_ROWS])
        wrong = seen.wrong_rows()
        kept = np.isin(np.arange(len(self.sample)), wrong, invert=True)
        # The loss copes with a doubtful row, unless it was tuned to meet every row.
        if seen.is_exact and (kept != seen.kept[:TUNING_ROWS]).any():
            plan = self._tuned(output, given, families, kept)
        return replace(plan, rejected=tuple(wrong), error=seen.typical_error)

    def unexplained(self, output: int, plan: Plan) -> Array:
        """What the source's part leaves of each row's y."""
        f = self.source_outputs[:, output]
        f = f if plan.bounds is None else level_off(f, *plan.bounds)
        return self.rows.Y[:, output] - plan.choice.gain * f

    def held_out_errors(self, output: int, given: Request, plan: Plan) -> Array:
        """At every row. One that was set aside counts as no worse than the worst of the others."""
        kept = np.isin(np.arange(len(self.rows)), plan.rejected, invert=True)
        errors = self._left_out(output, given, plan, kept, self.rows)[0]
        # Where the other rows predict nothing, all that is known is how far y varies.
        blind = self.rows.y_moments[1][output] * (-1) ** np.arange(len(errors))
        errors = np.where(np.isnan(errors) | (len(errors) < 3), blind, errors)
        if self.request.fit_intercept:  # the programme aims near the median
            errors -= weighted_median(errors[kept], self.rows.weight[kept])
        most = np.abs(errors[kept]).max()
        luck = _FLATTERY / np.sqrt(self.sample.effective_count)
        # The programme does not care for errors within its tube, however exact the rows are.
        sizes = np.maximum(np.minimum(np.abs(errors), most), plan.choice.epsilon)
        return np.copysign(sizes, errors) * (1 + luck)

    def _screened(
        self, output: int, given: Request, families: list[Family], start: Array | None = None
    ) -> tuple[Plan, Screening]:
        """Tune, leave out the rows that the result finds grossly wrong, and tune again."""
        kept = np.ones(len(self.sample), dtype=bool) if start is None else start
        screen = partial(self._screening, output, given, families[-1].layer.input_map)
        for look in range(_MOST_ROUNDS if start is None else _ROUNDS_OF_APPEAL):
            plan = self._tuned(output, given, families, kept)
            seen = screen(plan, kept)
            kept = seen.plausible(first_look=start is None and not look)
            if (kept == seen.kept).all():
                break
        if len(self.rows) > len(kept) and _is_free(given):
            # The sound tuning rows name suspects among the others, and all but those judge them.
            seen = screen(plan, np.pad(seen.kept, (0, len(self.rows) - len(kept))))
            kept = seen.plausible(first_look=True)
            if not kept.all():
                seen = screen(plan, kept)
                kept = seen.plausible(first_look=False)
            seen = replace(seen, kept=kept)
        return plan, seen

    def _screening(
        self, output: int, given: Request, input_map: InputMap, plan: Plan, kept: Array
    ) -> Screening:
        """Of as many rows as `kept` speaks of, each left out alone."""
        rows = replace(self.rows.head(len(kept)), group=np.full(len(kept), -1))
        error, variance = self._left_out(output, given, plan, kept, rows)
        error, variance = np.nan_to_num(error), np.nan_to_num(variance, nan=np.inf)
        y, left = rows.Y[:, output], self.unexplained(output, plan)[: len(kept)]
        return Screening(input_map(rows.X), y, left, error, variance, kept, plan.choice.exactness)

    def _left_out(
        self, output: int, given: Request, plan: Plan, kept: Array, rows: Rows
    ) -> tuple[Array, Array]:
        """The bias and a gain that was chosen are fitted anew without each row."""
        left, bias = self.unexplained(output, plan)[: len(rows)], self.request.fit_intercept
        part = rows.Y[:, output] - left
        part -= np.median(part) * bias
        free = np.column_stack([np.ones(len(rows)), part / (np.abs(part[kept]).max() or 1.0)])
        Y = (left - np.median(left[kept]) * bias)[:, None]
        rows = replace(rows, Y=Y, weight=rows.weight / self.sample.weight.mean())
        return plan.choice.left_out(rows, kept, free[:, [bias, given.rho is None]])

    def _tuned(self, output: int, given: Request, families: list[Family], kept: Array) -> Plan:
        """The plan for the kept rows of the sample."""
        rows, f = self.sample.take(kept), self.source_outputs[: len(kept), output][kept]
        y, bounds = rows.Y[:, output], None
        if given.rho is None and self.network is not None:
            centers = self.network.main_layer.centers[:_HOME_CENTERS]
            at_home = self.network.evaluate(centers)[:, output] if len(centers) else f[:0]
            bounds = source_bounds(at_home, f, y, rows.weight)
            f = level_off(f, *bounds)
        level = np.median(y) * self.request.fit_intercept
        scale, unit = float(np.abs(y - level).max() or abs(level) or 1.0), self.sample.weight.mean()
        reach = np.abs(f).max() / scale or 1.0
        factor = np.clip(reach, 1 / _LARGEST, _LARGEST) / reach if given.rho is None else 1.0
        Y = (np.column_stack([y - level, factor * f]) / scale).clip(-_LARGEST, _LARGEST)
        task = Observed(
            rows=replace(rows, Y=Y, weight=rows.weight / unit),
            fit_intercept=self.request.fit_intercept,
            gain=given.rho,
            gain_range=(-np.inf, np.inf) if _is_free(given) else (0.0, 1.0),
            C=None if given.C is None else given.C * unit / scale,
            overlap=given.overlap,
        )
        # Without a source the result is one plain layer, and with many rows one is all that fits.
        mixes = self.source is not None and len(self.rows) <= TUNING_ROWS
        choice = average_choices(task, families, len(families) if mixes else 1)
        C = choice.C * scale / unit if given.C is None else given.C
        epsilon = choice.epsilon * scale if given.epsilon is None else given.epsilon
        return Plan(replace(choice, gain=float(factor * choice.gain), C=C, epsilon=epsilon), bounds)

    def _target_maps(self, seen: Screening) -> list[InputMap]:
        """Maps learned from what the source leaves unexplained in the rows that look right."""
        X, weight, seed = self.rows.X, self.rows.weight * seen.kept, self.job.seed
        group = self.rows.group if self.rows.is_grouped else None
        rows = prepare_rows(X, seen.left[:, None], weight, seed, group=group)[0]
        return candidate_maps(replace(rows, ties=self.rows.ties), self.job, self.request.metric)

    def _free_families(self, target_maps: list[InputMap]) -> list[Family]:
        """Units among the target's rows, under the source's map and under each of the target's."""
        simplest, *learned = target_maps
        if self.source and self.request.metric is None and self.rows.X.shape[1] <= _MOST_WHITENED:
            simplest = _half_whitened(self.sample)
        maps = [simplest] if self.network is None else [self.network.main_layer.input_map, simplest]
        handicap = _NATS_A_FEATURE * self.rows.X.shape[1]
        families = [self._added(input_map) for input_map in maps]
        families += [replace(self._added(input_map), log_prior=-handicap) for input_map in learned]
        if not self.request.chooses_kernel:
            return families
        lines = (
            [] if self.source is None else [family.as_line() for family in families[: len(maps)]]
        )
        return lines + [family.with_kernel(kernel) for kernel in _KERNELS for family in families]

    def _added(self, input_map: InputMap) -> Family:
        kernel = _KERNELS[0] if self.request.chooses_kernel else self.request.kernel
        count = self.request.n_centers or TUNING_ROWS
        return target_units(self._sites, self.job, input_map, kernel, count, smooth=True)

    def _plain_target_units(self) -> Family:
        count = self.request.n_centers or min(int(3 * np.sqrt(len(self.rows))), TUNING_ROWS)
        metric = "standardized" if self.request.metric is None else self.request.metric
        input_map = candidate_maps(self.rows, self.job, metric)[0]
        return target_units(
            self._sites, self.job, input_map, self.request.kernel, count, smooth=False
        )


def _half_whitened(rows: Rows) -> InputMap:
    """Standardised columns, with less weight on what several of them repeat."""
    plain = standardized_map(rows)
    Z = plain(rows.X) * np.sqrt(rows.weight / rows.weight.sum())[:, None]
    variances, directions = np.linalg.eigh(Z.T @ Z)
    mixing = directions / np.sqrt(1 + variances) @ directions.T
    return replace(plain, linear=plain.linear[:, None] * mixing)


def _is_free(given: Request) -> bool:
    """C and overlap only have a meaning for the plain units, so either one holds us to them."""
    return given.C is None and given.overlap is None
