"""Learning an `Encoding` from the training rows.

A few levels become flags. Many become a short code, which tells them apart, and y's mean in each.
A training row gets the means of other folds' rows, or its own y would flatter every held-out loss.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._data.table import Levels, Table
from sklearn_rbf._network.encoding import GAP, Category, Encoding
from sklearn_rbf._tuning import budget

# Each flag is another dimension for every distance.
_MOST_FLAGS = 12
_CODE_WIDTH = 8
_FOLDS = 5
# Many outputs or classes share this many means.
_MOST_MEANS = 8
# A day, a week and a year in seconds, each with the parts that y is compared across.
_CYCLES = {86_400.0: 12, 604_800.0: 7, 31_556_952.0: 12}
# The chance that noise passes for a cycle.
_FALSE_CYCLE = 1e-3
# Stands for a gap while rows are sorted: beyond any value that a fit takes.
_LAST = 1e300


class Encoded(NamedTuple):
    encoding: Encoding
    X: Array  # the given rows, as training is to see them
    ties: Array  # for `Rows.ties`


def encode(given: Table, Y: Array | None, weight: Array, group: Array | None, seed: int) -> Encoded:
    """Without Y, every row is encoded just as it will be in a prediction."""
    marked = np.where(np.isnan(given.values), _LAST, given.values)
    targets = np.zeros((len(marked), 1)) if Y is None else Y
    rows, site = prepare_rows(marked, targets, weight, seed, group=group)
    is_gap = rows.X == _LAST
    # Whatever a column of gaps holds later, it will be a level never seen.
    levels = given.levels | {
        j: given.levels.get(j, Levels((), False))
        for j in np.flatnonzero(is_gap.all(axis=0)).tolist()
    }
    fills = np.zeros(marked.shape[1])
    for j in set(range(len(fills))) - levels.keys():
        fills[j] = _median(rows.X[~is_gap[:, j], j], rows.weight[~is_gap[:, j]])
    rows = replace(rows, X=np.where(is_gap, fills, rows.X))
    dated, periods = _cycles(rows, given.times if Y is not None else (), levels)
    learned = [
        _category(rows, j, levels[j], np.where(is_gap[:, j], GAP, rows.X[:, j]), Y is not None)
        for j in sorted(levels)
    ]
    categories, numbers, widths = zip(*learned) if learned else ((), (), ())
    encoding = Encoding(fills, True, np.flatnonzero(is_gap.any(axis=0)), dated, periods, categories)
    X = encoding.joined(np.where(is_gap, np.nan, rows.X), list(numbers))
    return Encoded(encoding, X[site], _ties(encoding, widths))


def _median(values: Array, weight: Array) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weight[order] / weight.max())
    # The margin keeps rounding from choosing between the two middle values.
    return values[order[np.searchsorted(totals, totals[-1] * (0.5 - 1e-9))]]


def _ties(encoding: Encoding, widths: tuple[int, ...]) -> Array:
    """A category's flags or code share a scale, as do a cycle's cosine and sine."""
    ties = np.arange(len(encoding.origins))
    for category, width in zip(encoding.categories, widths):
        ties[np.flatnonzero(encoding.origins == category.column)[:width]] = category.column
    cosines = len(encoding.fills) + len(encoding.flagged) + np.arange(len(encoding.dated))
    ties[cosines + len(cosines)] = cosines
    return np.unique(ties, return_inverse=True)[1]


def _category(
    rows: Rows, column: int, levels: Levels, codes: Array, uses_y: bool
) -> tuple[Category, Array, int]:
    """Also returns the rows' numbers, and how many of those only tell the levels apart."""
    present, level = np.unique(codes.astype(int), return_inverse=True)
    share = np.bincount(level, rows.weight / rows.weight.sum())
    if len(present) <= _MOST_FLAGS:
        table = np.eye(len(present))[:, int(len(present) == 2) :]
    else:
        table = np.random.default_rng(column).normal(size=(len(present), _CODE_WIDTH))
        table /= np.linalg.norm(table, axis=1, keepdims=True) * np.sqrt(2)
        if uses_y:
            table[np.bincount(level, rows.readings) < 2] = 0
    numbers, width = table[level], table.shape[1]
    if uses_y and len(present) > _MOST_FLAGS:
        means, own = _level_means(rows, level)
        table, numbers = np.hstack([table, means]), np.hstack([numbers, own])
    unseen, has_gaps = share @ table, int(present[0] == GAP)
    table = np.vstack([table[has_gaps:], unseen, table[0] if has_gaps else unseen])
    names = tuple(levels.names[code] for code in present[has_gaps:])
    return Category(column, names, table, levels.is_text), numbers, width


def _level_means(rows: Rows, level: Array) -> tuple[Array, Array]:
    """Each level's shrunken mean of y, and each row's by other folds, if they predict it."""
    Y, weight = _targets(rows), rows.weight / rows.weight.mean()
    number = np.unique(rows.group, return_inverse=True)[1] if rows.is_grouped else np.arange(len(Y))
    n_levels, fold = level.max() + 1, number % _FOLDS
    cell = level * _FOLDS + fold
    sums = [np.bincount(cell, weight * own, n_levels * _FOLDS) for own in (1.0, *Y.T)]
    sums = np.stack(sums, axis=1).reshape(n_levels, _FOLDS, -1)
    total = sums.sum(axis=1)
    others = total[level] - sums[level, fold]

    def shrunk(sums: Array, prior: float) -> Array:
        return sums[:, 1:] / (sums[:, :1] + prior)

    priors = np.r_[np.inf, 2.0 ** np.arange(7, -2, -1)]
    losses = [weight @ ((Y - shrunk(others, prior)) ** 2).sum(axis=1) for prior in priors]
    prior = priors[np.argmin(np.float32(losses))]
    kept = slice(None if prior < np.inf else 0)
    return shrunk(total, prior)[:, kept], shrunk(others, prior)[:, kept]


def _targets(rows: Rows) -> Array:
    """The few directions in which the standardised outputs vary most."""
    Y, share = rows.standardized_outputs().Y, rows.weight / rows.weight.sum()
    sample = (Y * np.sqrt(share)[:, None])[: budget.TRIAL_ROWS]
    _, sizes, directions = np.linalg.svd(sample, full_matrices=False)
    directions = directions[sizes > 1e-6 * sizes[0]][:_MOST_MEANS]
    return Y @ directions.T


def _cycles(rows: Rows, times: tuple[int, ...], levels: dict[int, Levels]) -> tuple[Array, Array]:
    """The columns and periods by which y varies, beyond what is linear in the numbers."""
    found: list[tuple[int, float]] = []
    if times := tuple(j for j in times if j not in levels):
        rows = rows.head(budget.SCORED_ROWS)
        mean, deviation = rows.x_moments
        A = np.delete((rows.X - mean) / np.where(deviation > 0, deviation, 1), list(levels), axis=1)
        A, Y = np.column_stack([np.ones(len(A)), A]), _targets(rows)
    for j in times:
        for period, n_parts in _CYCLES.items():
            if np.ptp(rows.X[:, j]) > 1.5 * period:
                part = rows.X[:, j] % period * n_parts // period
                if _chance(A, part[:, None] == np.arange(n_parts), Y) < _FALSE_CYCLE:
                    found.append((j, period))
    dated, periods = np.reshape(found, (-1, 2)).T
    return dated.astype(np.int64), periods.copy()


def _chance(A: Array, B: Array, Y: Array) -> float:
    """The F-test of what the columns B add to the columns A."""
    errors, ranks = [], []
    for columns in (A, np.hstack([A, B])):
        slopes, _, rank, _ = np.linalg.lstsq(columns, Y, rcond=1e-9)
        errors.append(((Y - columns @ slopes) ** 2).sum() + 1e-12 * len(Y))
        ranks.append(rank)
    added, left = ranks[1] - ranks[0], len(Y) - ranks[1]
    if not (added and left):
        return 1.0
    return float(fdtrc(added, left, max(errors[0] / errors[1] - 1, 0) * left / added))
