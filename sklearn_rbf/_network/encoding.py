"""From the user's columns to the numbers that a network takes."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, WithoutCaches
from sklearn_rbf._data.table import Table

UNSEEN, GAP = -2, -1
_NONE = partial(np.empty, 0, np.int64)


@dataclass(frozen=True, eq=False)
class Category(WithoutCaches):
    """A column whose levels each stand for a row of numbers."""

    column: Annotated[int, "index"]
    levels: Annotated[tuple[str, ...], "names levels"]
    table: Annotated[Array, "finite rows width"]  # the levels, then `UNSEEN` and `GAP`
    is_text: bool = True  # if not, the levels are numbers written out

    def numbers(self, given: Table) -> Array:
        """The table's row for each of the given rows."""
        names, codes = given.levels[self.column].names, given.values[:, self.column]
        places = np.array([*(self._places.get(name, UNSEEN) for name in names), GAP])
        return self.table[places[np.where(np.isnan(codes), GAP, codes).astype(int)]]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.levels)}


@dataclass(frozen=True, eq=False)
class Encoding(WithoutCaches):
    """The user's columns keep their places, and a category's holds the first of its numbers.

    After them come a flag for each `flagged` column, the cycles' cosines, their sines, and the
    categories' other numbers. Periods are in seconds.
    """

    fills: Annotated[Array, "finite columns"]  # what stands in for a gap
    takes_gaps: bool = True
    gappy: Annotated[Array, "indices gappy"] = field(default_factory=_NONE)  # in the training rows
    dated: Annotated[Array, "indices cycles"] = field(default_factory=_NONE)  # each cycle's column
    periods: Annotated[Array, "positive cycles"] = field(default_factory=partial(np.empty, 0))
    categories: Annotated[tuple[Category, ...], "nothing 0 | category categories"] = ()

    def __call__(self, given: Table) -> Array:
        if self.is_plain and not len(given.gappy):
            return given.values
        require_memory(
            16.0 * len(given.values) * len(self.origins),
            f"Encoding {len(given.values):,} rows as {len(self.origins):,} numbers each",
            "Use fewer rows at a time, or fewer columns.",
        )
        return self.joined(given.values, [own.numbers(given) for own in self.categories])

    def joined(self, values: Array, looked_up: list[Array]) -> Array:
        """The encoded rows, given each category's numbers."""
        is_gap = np.isnan(values)
        X = np.where(is_gap, self.fills, values)
        for category, numbers in zip(self.categories, looked_up):
            X[:, category.column] = numbers[:, 0]
        angles = self._angles(X)
        rest = (numbers[:, 1:] for numbers in looked_up)
        return np.hstack([X, is_gap[:, self.flagged], np.cos(angles), np.sin(angles), *rest])

    def pull_back(self, X: Array, slopes: Array) -> Array:
        """From (n_rows, n_outputs, n_numbers) slopes at encoded rows, those of the user's columns.

        Neither a category nor a gap has a slope, so theirs are zero.
        """
        n_columns, angles = len(self.fills), self._angles(X)
        own, first = slopes[:, :, :n_columns], n_columns + len(self.flagged)
        turns = np.hstack([-np.sin(angles), np.cos(angles)]) * np.tile(2 * np.pi / self.periods, 2)
        for place, turn in enumerate(turns.T, first):
            own[:, :, self.origins[place]] += slopes[:, :, place] * turn[:, None]
        own[:, :, self.flagged] *= 1 - X[:, None, n_columns:first]
        own[:, :, self.categorical] = 0
        return own

    @cached_property
    def categorical(self) -> list[int]:
        return [category.column for category in self.categories]

    @cached_property
    def flagged(self) -> Array:
        """The columns of numbers that had gaps."""
        return self.gappy[[j not in self.categorical for j in self.gappy]]

    @cached_property
    def origins(self) -> Array:
        """The user's column that each number comes from."""
        rest = (np.full(own.table.shape[1] - 1, own.column) for own in self.categories)
        parts = np.arange(len(self.fills)), self.flagged, self.dated, self.dated, *rest
        return np.concatenate(parts)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it leaves rows without gaps as they are."""
        return not (self.categories or len(self.gappy) or len(self.dated))

    def _angles(self, X: Array) -> Array:
        return 2 * np.pi * (X[:, self.dated] % self.periods / self.periods)
