"""The one judge: which rows are held out to test a choice, and what their outputs are worth.

A site with one reading is left out whole. Where a site has several, a query is more likely to be
another reading there than a new site, so each is mostly left out alone. Their scatter is then the
floor of the loss, and a model that misses the site's mean by more is seen to be too smooth.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import RBFNetwork
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.blocks import gaps_between_crowds, local_blocks
from sklearn_rbf._tuning.losses import Loss, SquaredLoss

# A site of n readings is left out whole with n to the minus this of its weight: enough to settle
# what happens between sites, and too little to pay for missing them.
_WHOLE_SITE = 1.5
# Columns of no more values than this are levels, which queries will have too.
_MOST_LEVELS = 32
# So few sites, as in XOR, cannot show that they are noise, even without copies.
_TOO_FEW = 4
# With fewer in a block, leaving one out would tell little of leaving it out of the whole.
_GROUPS_A_BLOCK = 8
# Even random points have gaps of about 1.5 spacings; this many mean lines.
_LINES = 4.0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outputs that have not seen their own rows; NaN where there is none."""

    rows: Rows
    outputs: Array
    index: Array  # the prepared row that each stands for; its first is the site as a whole

    @classmethod
    def seen(cls, rows: Rows, network: RBFNetwork) -> Self:
        """The outputs of a network that has seen the rows, where nothing better is at hand."""
        return cls(rows, network.evaluate(rows.X), np.arange(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def filled(self) -> Array:
        """The outputs, with the mean of y where there is none."""
        return np.where(np.isfinite(self.outputs), self.outputs, self.rows.y_moments[0])

    @property
    def errors(self) -> Array:
        return self.rows.Y - self.filled()

    def misfit(self) -> Array:
        """Each output's RMS error over its deviation."""
        errors = self.errors / self.rows.y_moments[1]
        return np.sqrt(np.average(errors**2, axis=0, weights=self.rows.weight))

    def within(self, index: Array) -> HeldOut:
        kept = np.isin(self.index, index)
        return HeldOut(self.rows.take(kept), self.outputs[kept], self.index[kept])


class _Judged(NamedTuple):
    """Sites and single readings, in the order of their sites."""

    rows: Rows
    site: Array
    part: Array  # a reading's share of its site's weight; 0 for the site as a whole


@dataclass(frozen=True, eq=False)
class Validation:
    """Judges fits to these rows by this loss."""

    rows: Rows
    loss: Loss

    def held_out(self, left: LeftOut) -> HeldOut:
        """From a linear fit's closed form for these rows."""
        if self._judged is None:
            return HeldOut(self.rows, self.rows.Y - left.residuals, np.arange(len(self.rows)))
        rows, site, _ = self._judged
        return HeldOut(rows, rows.Y - self._residuals(left)[0], site)

    def pull_back(self, left: LeftOut, to_outputs: Array) -> LeftOut:
        """From a gradient with respect to the held-out outputs, that with respect to `left`."""
        if self._judged is None:
            return LeftOut(-to_outputs, np.zeros(len(self.rows)))
        _, by_residual, by_leverage = self._residuals(left)
        both = -np.column_stack([to_outputs * by_residual, (to_outputs * by_leverage).sum(axis=1)])
        sums = np.add.reduceat(both, np.flatnonzero(np.diff(self._judged.site, prepend=-1)))
        return LeftOut(sums[:, :-1], sums[:, -1])

    def score(self, left: LeftOut) -> float:
        held = self.held_out(left)
        return self.loss(held.rows, held.outputs)

    def folds(self, count: int, size: int) -> list[Array]:
        """Disjoint sets of about `size` rows, for methods that must refit to hold rows out."""
        if not self.rows.is_grouped:
            return list(np.arange(count * size).reshape(count, size))
        # Whole groups, in the order in which the shuffled rows meet them.
        _, first, number, sizes = np.unique_all(self.rows.group)
        order, fold, filled = first.argsort(), np.full(len(sizes), -1), np.zeros(count)
        for group in order:
            own = filled.argmin()
            if filled[own] < size and filled[own] + sizes[group] < len(self.rows):
                fold[group], filled[own] = own, filled[own] + sizes[group]
        return [np.flatnonzero(fold[number] == own) for own in np.flatnonzero(filled)]

    def scored(self, n_rows: int) -> Rows:
        """About this many rows, to score a fit to all of them by. Groups can only go out whole."""
        return self.rows if self.rows.is_grouped else self.rows.head(n_rows)

    def of_folds(self, folds: list[Array], outputs: Array) -> HeldOut:
        """From the outputs at each fold in turn, by a fit that did not see it."""
        order = np.argsort(index := np.concatenate(folds))
        index, outputs = index[order], outputs[order]
        rows = self.rows.take(index)
        held = replace(self, rows=rows).held_out(LeftOut(rows.Y - outputs, np.zeros(len(rows))))
        return replace(held, index=index[held.index])

    @property
    def knows_noise(self) -> bool:
        """Whether repeats are so common that folds of whole sites are no fair test."""
        return bool(self.rows.readings.sum() >= 2 * len(self.rows))

    def is_too_smooth(self, fitted: Array) -> bool:
        """Whether fitted means miss these rows by more than their scatter explains (Morozov)."""
        if not self.knows_noise:
            return False
        rows, scale = self.rows, self.rows.y_moments[1]
        noise = (rows.scatter / scale**2).sum() / (rows.readings - 1).sum()
        misfit = (rows.weight @ ((rows.Y - fitted) / scale) ** 2).sum() / len(rows)
        return bool(misfit > noise + budget.TIE * rows.weight.mean())

    def recounted(
        self, held_out: Callable[[], HeldOut], fitted: Callable[[Array], Array]
    ) -> Rows | None:
        """The rows with copies counted as readings, if most are copies and the fit shows no skill.

        Copies say nothing about noise. But where no site predicts another, a fit loses nothing
        elsewhere by meeting each of them.
        """
        rows, copies = self.rows, self.rows.copies
        if len(rows) <= _TOO_FEW and not rows.scatter.any():
            copies = np.full(len(rows), 1e6)
        if rows.is_grouped or np.median(copies / rows.readings) < 2:
            return None
        # A regressor may meet them already. A classifier's outputs have yet to be calibrated.
        misses = np.abs(fitted(rows.X[: budget.TRIAL_ROWS]) - rows.Y[: budget.TRIAL_ROWS])
        if isinstance(self.loss, SquaredLoss) and (misses <= 1e-9 * rows.y_moments[1]).all():
            return None
        held = held_out()
        if self._is_clearly_better(held, replace(held, outputs=held.outputs * np.nan)):
            return None
        return replace(rows, readings=np.maximum(rows.readings, copies))

    def suffers_from(self, rival: HeldOut, first: HeldOut) -> bool:
        """Whether the rival is clearly worse at new sites, and queries may well be new sites."""
        is_coded = all(len(np.unique(column)) <= _MOST_LEVELS for column in self.rows.X.T)
        return not is_coded and self._is_clearly_better(first, rival)

    def _is_clearly_better(self, first: HeldOut, second: HeldOut) -> bool:
        """At new sites."""

        def nats(held: HeldOut) -> float:
            site, place = np.unique(held.index, return_index=True)
            rows = replace(self.rows.take(site), readings=np.ones(len(site)))
            return rows.effective_count * self.loss.nats(self.loss(rows, held.outputs[place]))[0]

        return nats(first) + budget.UNCLEAR < nats(second)

    def blocks(self, Z: Array, size: int, max_rows: int) -> tuple[list[Array], float]:
        """Sets of rows, each to be validated by a network of its own. `Z` are their points.

        A group needs others in its block, so the rows are thinned until blocks span several.
        Also returns how many rows each then stands for.
        """
        count, group = len(Z), self.rows.group
        blocks = local_blocks(Z, size, max_rows)
        if not self.rows.is_grouped:
            return blocks, 1.0
        wanted = min(_GROUPS_A_BLOCK, _variety(group) / 2)
        while count > size and np.quantile([_variety(group[b]) for b in blocks], 0.25) < wanted:
            blocks = local_blocks(Z[: (count := count // 2)], size, max_rows)
        spanning = np.union1d(
            np.unique(group, return_index=True)[1][:size], np.arange(len(Z))[:size]
        )
        return [b for b in blocks if np.ptp(group[b])] or [spanning], len(Z) / count

    def gaps(
        self, Z: Array, *, anywhere: bool, uneven: float = _LINES
    ) -> tuple[Array, Array] | None:
        """Pairs of points that units must reach across, though no held-out row would show it."""
        return None if self.rows.is_grouped else gaps_between_crowds(Z, uneven, anywhere)

    @cached_property
    def _judged(self) -> _Judged | None:
        rows, repeated = self.rows, np.flatnonzero(self.rows.readings > 1)
        if not len(repeated):
            return None
        own, Y, share = self.loss.readings(rows.take(repeated))
        own, whole = repeated[own], rows.readings**-_WHOLE_SITE
        order = np.argsort(site := np.r_[: len(rows), own], kind="stable")
        share = np.r_[whole, share * (1 - whole[own])][order] + 1e-100
        part = np.r_[0 * whole, 1 / rows.readings[own]][order]
        site, Y = site[order], np.vstack([rows.Y, Y])[order]
        weight, readings = rows.weight[site] * share, rows.readings[site] * share
        judged = Rows(rows.X[site, :0], Y, weight, 0 * Y, readings, rows.group[site])
        return _Judged(judged, site, part)

    def _residuals(self, left: LeftOut) -> tuple[Array, Array, Array]:
        """Of the judged rows, with their derivatives by their site's residual and leverage."""
        assert self._judged is not None
        rows, site, part = self._judged
        is_reading, part = part[:, None] > 0, part[:, None]
        missed = np.where(is_reading, np.nan_to_num(left.residuals[site]), left.residuals[site])
        leverage = is_reading * left.leverage[site, None].clip(0, 1)
        stretch = 1 / np.maximum(1 - part * leverage, 1e-9)
        residuals = (rows.Y - self.rows.Y[site] + (1 - leverage) * missed) * stretch
        by_leverage = is_reading * (part * residuals - missed) * stretch
        return residuals, (1 - leverage) * stretch, by_leverage


def _variety(group: Array) -> float:
    """How many groups of equal size these rows are worth."""
    return len(group) ** 2 / float((np.unique(group, return_counts=True)[1] ** 2).sum())
