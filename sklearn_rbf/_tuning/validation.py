"""The one judge: which rows are held out to test a choice, and what their outputs are worth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._tuning.blocks import local_blocks, rows_that_cover
from sklearn_rbf._tuning.losses import Loss


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outputs that have not seen their own rows; NaN where there is none."""

    rows: Rows
    outputs: Array
    index: Array  # the prepared row that each stands for

    def __len__(self) -> int:
        return len(self.rows)

    def within(self, index: Array) -> Self:
        kept = np.isin(self.index, index)
        return replace(
            self, rows=self.rows.take(kept), outputs=self.outputs[kept], index=self.index[kept]
        )


@dataclass(frozen=True, eq=False)
class Validation:
    """Each site is left out in turn."""

    rows: Rows
    loss: Loss

    def held_out(self, left: LeftOut) -> HeldOut:
        """From a linear fit's closed form for these rows."""
        return HeldOut(self.rows, self.rows.Y - left.residuals, np.arange(len(self.rows)))

    def score(self, left: LeftOut) -> float:
        held = self.held_out(left)
        return self.loss(held.rows, held.outputs)

    def folds(self, count: int, size: int) -> list[Array]:
        """Disjoint sets of about `size` rows, for methods that must refit to hold rows out."""
        return list(np.arange(count * size).reshape(count, size))

    def of_folds(self, folds: list[Array], outputs: Array) -> HeldOut:
        """From the outputs at each fold in turn, by a fit that did not see it."""
        index = np.concatenate(folds)
        return HeldOut(self.rows.take(index), outputs, index)

    def blocks(self, Z: Array, size: int, max_rows: int) -> list[Array]:
        """Sets of rows, each to be validated by a network of its own. `Z` are their points."""
        return local_blocks(Z, size, max_rows)

    def spanning(self, Z: Array) -> int:
        """How many of the rows to validate on, so that it must cross the gaps that queries meet."""
        return rows_that_cover(Z)
