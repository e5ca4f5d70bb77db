"""Learning an `Encoding` from the training rows.

A category becomes flags, or a short code if its levels are many. It then also gets y's mean in
each level. A training row's mean is of the rows before it alone (Prokhorenkova et al. 2018), or its
own y would flatter every held-out loss. Means of other folds are not enough: beside the code, their
differences give a fold's y away.
"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._data.table import Levels, Table
from sklearn_rbf._network import GAP, Category, Encoding
from sklearn_rbf._tuning import budget

# The numbers that tell a column's levels apart: each is another dimension for every distance, so
# columns of many levels share an allowance.
_WIDTHS, _ALLOWANCE = (8, 24), 120
# Many outputs or classes share this many means.
_MOST_MEANS = 8
# How many rows the overall mean may count as in each level.
_PRIORS = 2.0 ** np.arange(7, -3, -1)
# A day, a week and a year in seconds, each with the parts that y is compared across.
_CYCLES = {86_400.0: 12, 604_800.0: 7, 31_556_952.0: 12}
# The chance that noise passes for a cycle.
_FALSE_CYCLE = 1e-3
# Stands for a gap while rows are sorted: beyond any value that a fit takes.
_LAST = 1e300


def encode(
    given: Table, Y: Array | None, weight: Array, group: Array | None, seed: int
) -> tuple[Encoding, Array, Array]:
    """Also returns the rows as training is to see them (without Y, as predictions do), and ties."""
    marked = np.where(np.isnan(given.values), _LAST, given.values)
    targets = np.zeros((len(marked), 1)) if Y is None else Y
    rows, site = prepare_rows(marked, targets, weight, seed, group=group)
    is_gap = rows.X == _LAST
    # Whatever a column of gaps holds later, it will be a level never seen.
    empty = np.flatnonzero(is_gap.all(axis=0)).tolist()
    levels = dict.fromkeys(empty, Levels((), False)) | given.levels
    fills = np.zeros(marked.shape[1])
    for j in set(range(len(fills))) - levels.keys():
        fills[j] = _median(rows.X[~is_gap[:, j], j], rows.weight[~is_gap[:, j]])
    rows = replace(rows, X=np.where(is_gap, fills, rows.X))
    dated, periods = _cycles(rows, given.times if Y is not None else (), levels)
    codes = {j: np.where(is_gap[:, j], GAP, rows.X[:, j]).astype(int) for j in sorted(levels)}
    n_wide = sum(len(np.unique(own)) > _WIDTHS[0] for own in codes.values())
    width = int(np.clip(_ALLOWANCE // max(n_wide, 1), *_WIDTHS))
    learned = [_category(rows, j, levels[j], codes[j], width, Y is not None) for j in codes]
    categories, numbers, widths = zip(*learned) if learned else ((), (), ())
    encoding = Encoding(fills, True, np.flatnonzero(is_gap.any(axis=0)), dated, periods, categories)
    X = encoding.joined(np.where(is_gap, np.nan, rows.X), list(numbers))
    return encoding, X[site], _ties(encoding, widths)


def _median(values: Array, weight: Array) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weight[order] / weight.max())
    # The margin keeps rounding from choosing between the two middle values.
    return values[order[np.searchsorted(totals, totals[-1] * (0.5 - 1e-9))]]


def _ties(encoding: Encoding, widths: tuple[int, ...]) -> Array:
    """A category's flags or code share a scale; so do its means, and a cycle's cosine and sine."""
    ties = np.arange(len(encoding.origins))
    for category, width in zip(encoding.categories, widths):
        for part in np.split(np.flatnonzero(encoding.origins == category.column), [width]):
            ties[part] = part[:1]
    cosines = len(encoding.fills) + len(encoding.flagged) + np.arange(len(encoding.dated))
    ties[cosines + len(cosines)] = cosines
    return np.unique(ties, return_inverse=True)[1]


def _category(
    rows: Rows, column: int, levels: Levels, codes: Array, width: int, uses_y: bool
) -> tuple[Category, Array, int]:
    """Also returns the rows' numbers, and how many of those only tell the levels apart."""
    present, level = np.unique(codes, return_inverse=True)
    has_gaps, has_means = int(present[0] == GAP), uses_y and len(present) > width
    # A level of one row has nothing to teach about its like, unless the network must meet it.
    table = _apart(np.bincount(level, rows.readings) > has_means, width, column)
    width = table.shape[1]
    if levels.is_ordered and len(present) > 2:
        rank = np.linspace(0, 1, len(present) - has_gaps)
        table = np.column_stack([table, np.r_[[0.5] * has_gaps, rank]])
    numbers = table[level]
    if has_means:
        means, own = _level_means(rows, level)
        table, numbers = np.hstack([table, means]), np.hstack([numbers, own])
    unseen = np.bincount(level, rows.weight / rows.weight.sum()) @ table
    table = np.vstack([table[has_gaps:], unseen, table[0] if has_gaps else unseen])
    names = tuple(levels.names[code] for code in present[has_gaps:])
    return Category(column, names, table, levels.is_text), numbers, width


def _apart(is_placed: Array, width: int, seed: int) -> Array:
    """A point for each level, all about equally far apart; those not placed stay at zero."""
    count = int(is_placed.sum())
    if count > width:
        points = np.random.default_rng(seed).normal(size=(count, width))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    else:  # two levels need one flag
        points = np.eye(count, max(count, 1))[:, int(count == len(is_placed) == 2) :]
    table = np.zeros((len(is_placed), points.shape[1]))
    table[is_placed] = points
    return table


def _level_means(rows: Rows, level: Array) -> tuple[Array, Array]:
    """Each level's shrunken mean of y, and each row's by earlier ones, if those predict it."""
    Y, turn = _targets(rows), np.arange(len(rows))
    if rows.is_grouped:  # a group's rows all take the turn of its first
        _, first, number = np.unique(rows.group, return_index=True, return_inverse=True)
        turn = first[number]
    weight = rows.weight * (rows.readings.sum() / rows.weight.sum())
    order = np.argsort(key := level * len(rows) + turn)
    terms = np.column_stack([weight, weight[:, None] * Y])[order]
    running, key_order = np.vstack([0 * terms[0], terms.cumsum(axis=0)]), key[order]
    starts = running[key_order.searchsorted(np.arange(level.max() + 2) * len(rows))]
    earlier = running[key_order.searchsorted(key)] - starts[level]

    def shrunk(sums: Array, prior: float) -> Array:
        return sums[:, 1:] / (sums[:, :1] + prior)

    def loss(prior: float) -> np.float32:  # so that rounding settles no tie
        return np.float32(weight @ ((Y - shrunk(earlier, prior)) ** 2).sum(axis=1))

    prior = min(_PRIORS, key=loss)
    gain = (loss(np.inf) - loss(prior)) / weight.sum() * rows.effective_count / 2
    kept = slice(None if gain > budget.UNCLEAR else 0)
    return shrunk(np.diff(starts, axis=0), prior)[:, kept], shrunk(earlier, prior)[:, kept]


def _targets(rows: Rows) -> Array:
    """The standardised outputs, along the few directions in which they vary most."""
    Y, share = rows.standardized_outputs().Y, rows.weight / rows.weight.sum()
    sample = (Y * np.sqrt(share)[:, None])[: budget.TRIAL_ROWS]
    _, sizes, directions = np.linalg.svd(sample, full_matrices=False)
    directions = directions[sizes > 1e-6 * sizes[0]][:_MOST_MEANS]
    return Y @ directions.T / np.maximum(sizes[0] / np.sqrt(share[: len(sample)].sum()), 1)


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
