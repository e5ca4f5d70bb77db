"""Resolving every "auto" for one output, and which rows to set aside."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._methods.transfer.averaging import Correction, average_choices
from sklearn_rbf._methods.transfer.families import TUNING_ROWS, Family, Repertoire, is_free
from sklearn_rbf._methods.transfer.guards import robust_deviation, source_bounds, suspects
from sklearn_rbf._network import level_off
from sklearn_rbf._output.robust.epsilon_insensitive import weighted_median
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.request import Request

# Rows that were hidden by worse ones show up within a few rounds. The full search is dear, so it
# may revise those verdicts just once.
_MOST_ROUNDS, _ROUNDS_OF_APPEAL = 4, 2
# Rows show noise if their chance of being exact is below this,
_DOUBT = 0.02
# and they are missed by more than this many deviations of y over their count. Less may be detail.
_DETAIL = 0.5
# No slope that the other rows fail to show climbs this many deviations of y.
_ABSURD = 1e3
# A source's outputs are brought within this factor of y's size, so that their squares fit a float.
_LARGEST = 1e50
# New errors exceed those of the rows that tuned the model by this over the root of their count.
_FLATTERY = 0.35


class Plan(NamedTuple):
    choice: Correction
    kept: Array  # which rows it is for
    errors: Array  # at each row, when it is left out


@dataclass(frozen=True, eq=False)
class Planner:
    """All of its fields but `units` hold what belongs to one output."""

    rows: Rows
    given: Request
    f: Array  # the source's outputs at the rows
    at_home: Array | None  # and at its own centres, if it is a network
    units: Repertoire

    def plan(self) -> Plan:
        given, units, kept = self.given, self.units, np.ones(len(self.rows), dtype=bool)
        if None not in (numbers := (given.rho, given.C, given.epsilon, given.overlap)):
            basis = units.plain[0].at(given.overlap)
            return Plan(Correction(*numbers, {basis: 1.0}), kept, 0 * kept)
        if not is_free(given):
            return self._screened(units.plain, kept, _MOST_ROUNDS)._replace(kept=kept)
        # Metric learning uses squared loss, so the suspects have to go first.
        first = units.added(standardized_map(self._sample))
        choice, kept, _ = self._screened([first], kept, _MOST_ROUNDS)
        rows, left = self.rows, self.unexplained(choice)[:, None]
        group = rows.group if rows.is_grouped else None
        sound = prepare_rows(rows.X, left, rows.weight * kept, units.job.seed, group=group)[0]
        maps = candidate_maps(replace(sound, ties=rows.ties), units.job, given.metric)
        families = units.free(maps)
        choice, kept, errors = self._screened(families, kept, _ROUNDS_OF_APPEAL)

        # One row of exact data may be alone on a spike, so only noise makes a suspect wrong.
        deviation = rows.Y[kept].std()
        is_precise = robust_deviation(errors[kept]) <= _DETAIL * deviation / len(rows)
        if is_precise or choice.exactness > _DOUBT:
            spared = ~kept & ((np.abs(errors) < _ABSURD * deviation) | (deviation == 0))
            kept = kept | spared
            # The loss copes with a doubtful row, unless it was tuned to meet every row.
            if spared.any() and (is_precise or choice.interpolates):
                choice = replace(self._tuned(families, kept), epsilon=choice.epsilon)
        return Plan(choice, kept, errors)

    def unexplained(self, choice: Correction) -> Array:
        """What the source's part leaves of each row's y."""
        f = level_off(self.f, *choice.bounds) if choice.bounds else self.f
        return self.rows.Y[:, 0] - choice.gain * f

    def held_out_errors(self, choice: Correction, kept: Array) -> Array:
        """At every row. One that was set aside counts as no worse than the worst of the others."""
        errors = self._left_out(choice, kept, self.rows)[0]
        # Where the other rows predict nothing, all that is known is how far y varies.
        blind = self.rows.y_moments[1] * (-1) ** np.arange(len(errors))
        errors = np.where(np.isnan(errors) | (len(errors) < 3), blind, errors)
        if self.given.fit_intercept:  # the programme aims near the median
            errors -= weighted_median(errors[kept], self.rows.weight[kept])
        luck = _FLATTERY / np.sqrt(self._sample.effective_count)
        # The programme does not care for errors within its tube, however exact the rows are.
        sizes = np.maximum(np.minimum(np.abs(errors), np.abs(errors[kept]).max()), choice.epsilon)
        return np.copysign(sizes, errors) * (1 + luck)

    @cached_property
    def _sample(self) -> Rows:
        return self.rows.head(TUNING_ROWS)

    def _screened(self, families: list[Family], kept: Array, rounds: int) -> Plan:
        """Tune, leave out the rows that the result finds grossly wrong, and tune again."""
        alone = replace(self.rows, group=np.full(len(kept), -1))
        Z, y = families[-1].layer.input_map(alone.X), alone.Y[:, 0]
        for look in range(rounds):
            choice = self._tuned(families, kept)
            errors, variance = self._left_out(choice, kept, alone)
            plan = Plan(choice, kept, np.nan_to_num(errors))
            seen = self.unexplained(choice), plan.errors, np.nan_to_num(variance, nan=np.inf)
            kept = ~suspects(Z, y, *seen, first_look=rounds == _MOST_ROUNDS and not look)
            if (kept == plan.kept).all():
                break
        return plan

    def _left_out(self, choice: Correction, kept: Array, rows: Rows) -> tuple[Array, Array]:
        """The bias and a gain that was chosen are fitted anew without each row."""
        left, bias = self.unexplained(choice), self.given.fit_intercept
        part = rows.Y[:, 0] - left
        part -= np.median(part) * bias
        free = np.column_stack([np.ones(len(rows)), part / (np.abs(part[kept]).max() or 1.0)])
        Y = (left - np.median(left[kept]) * bias)[:, None]
        rows = replace(rows, Y=Y, weight=rows.weight / self._sample.weight.mean())
        return choice.left_out(rows, kept, free[:, [bias, self.given.rho is None]])

    def _tuned(self, families: list[Family], kept: Array) -> Correction:
        """For the kept rows of the sample."""
        given, index, bounds = self.given, np.flatnonzero(kept[:TUNING_ROWS]), None
        rows, y, f = self.rows.take(index), self.rows.Y[index, 0], self.f[index]
        if given.rho is None and self.at_home is not None:
            bounds = source_bounds(self.at_home, f, y, rows.weight)
            f = level_off(f, *bounds)
        level, unit = np.median(y) * given.fit_intercept, self._sample.weight.mean()
        scale = np.abs(y - level).max() or abs(level) or 1.0
        reach = np.abs(f).max() / scale or 1.0
        factor = np.clip(reach, 1 / _LARGEST, _LARGEST) / reach if given.rho is None else 1.0
        Y = (np.column_stack([y - level, factor * f]) / scale).clip(-_LARGEST, _LARGEST)
        # Without a source the result is one plain layer, and with many rows one is all that fits.
        mixes = self.units.source is not None and len(kept) <= TUNING_ROWS
        rows = replace(rows, Y=Y, weight=rows.weight / unit)
        choice = average_choices(rows, given, families, len(families) if mixes else 1)
        C = given.C or choice.C * scale / unit
        epsilon = choice.epsilon * scale if given.epsilon is None else given.epsilon
        return replace(choice, gain=factor * choice.gain, C=C, epsilon=epsilon, bounds=bounds)
