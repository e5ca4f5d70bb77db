"""Fuzzy c-means.

Memberships are proportional to `distance ** (-2 / (m - 1))`, and centres are the means weighted by
membership to the power `m`, the fuzziness.
"""

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._hidden.nearest import distinct_centers, over_blocks, squared_norms

# Dot products give squared distances to about this share of the squared norms.
_ROUNDING = 1e-15
# Powers below exp(this) count for nothing, and beyond this exponent could be slow subnormals.
_LEAST_LOG = -300.0
_SAFE_EXPONENT = 8
# Centres stop when they move by this share of a cluster's squared radius.
_SETTLED = 2e-4
# Centres within this share of a cluster's radius are collapsing onto each other.
_COLLAPSED = 1e-2


def auto_fuzziness(n_dimensions: int) -> float:
    """The textbook 2 in one or two dimensions, and nearer 1 in more, where 2 collapses centres."""
    return 1.0 + 1.0 / ((n_dimensions + 1) // 2)


def fuzzy_c_means(
    Z: Array,
    weight: Array,
    n_centers: int,
    rng: np.random.Generator,
    *,
    fuzziness: float | None = None,
    max_iter: int = 40,
) -> Array:
    """At most `n_centers` centres, from a k-means start; those that coincide are merged."""
    start = kmeans(Z, weight, n_centers, rng, max_iter=2)
    mean = Z.mean(axis=0)
    size = np.abs(Z - mean).max()
    if n_centers >= len(Z) or size == 0:
        return start[distinct_centers(start)]
    points, centers = (Z - mean) / size, (start - mean) / size
    fuzziness = fuzziness or auto_fuzziness(Z.shape[1])
    for _ in range(max_iter):
        moved, mass, squared_radius = fuzzy_step(points, weight, centers, fuzziness)
        shift, centers = mass @ squared_norms(moved - centers), moved
        if shift <= _SETTLED * (mass @ squared_radius):
            break
    kept = distinct_centers(centers, _COLLAPSED * np.sqrt(squared_radius.min()))
    return mean + size * centers[kept]


def fuzzy_step(
    points: Array, weight: Array, centers: Array, fuzziness: float
) -> tuple[Array, Array, Array]:
    """One update on centred points: the new centres, their masses and their squared radii."""
    padded = np.column_stack([points, np.ones(len(points)), squared_norms(points)])
    planes = np.column_stack([-2 * centers, squared_norms(centers), np.ones(len(centers))])
    least = _ROUNDING * planes[:, -2].max() + np.finfo(float).tiny
    share, exponent = weight / weight.max(), 1 / (fuzziness - 1)

    def block_sums(block: slice) -> Array:
        squared = planes @ padded[block].T
        np.maximum(squared, least, out=squared)
        closeness = np.divide(squared.min(axis=0), squared, out=squared)
        if exponent > _SAFE_EXPONENT:
            np.maximum(closeness, np.exp(_LEAST_LOG / exponent), out=closeness)
        total = (membership := _power(closeness, exponent)).sum(axis=0)
        # One power serves the memberships and their m-th powers: m / (m - 1) = 1 / (m - 1) + 1.
        pull = np.multiply(membership, closeness, out=closeness)
        return pull @ (padded[block] * (share[block] * total**-fuzziness)[:, None])

    sums = np.sum(over_blocks(block_sums, len(points), len(centers)), axis=0)
    mass = sums[:, -2]
    means = np.divide(sums, mass[:, None], out=np.zeros(sums.shape), where=mass[:, None] > 0)
    moved = np.where(mass[:, None] > 0, means[:, :-2], centers)
    return moved, mass, np.maximum(means[:, -1] - squared_norms(moved), 0.0)


def _power(values: Array, exponent: float) -> Array:
    """Whole exponents, which the usual and automatic fuzziness give, go by repeated squaring."""
    whole = round(exponent)
    if not whole or abs(exponent - whole) > 1e-12 * whole:
        return np.exp(np.log(values) * exponent)
    result = values
    for bit in f"{whole:b}"[1:]:
        result = np.square(result, out=None if result is values else result)
        if bit == "1":
            result *= values
    return result
