import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from sklearn_rbf._hidden.fuzzy import fuzzy_c_means, fuzzy_step
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._hidden.lengths import rule_spreads

GRID = np.indices((40, 40)).reshape(2, -1).T / 39


def seeded():
    return np.random.default_rng(3)


def test_kmeans_is_as_tight_as_scikit_learns(rng):
    Z, weight = rng.normal(size=(1500, 3)) ** 3, rng.uniform(0.1, 5, 1500)
    centers = kmeans(Z, weight, 40, seeded())
    oracle = KMeans(40, random_state=0).fit(Z, sample_weight=weight)
    assert weight @ cdist(Z, centers, "sqeuclidean").min(axis=1) < 1.25 * oracle.inertia_


@pytest.mark.parametrize("cluster", [kmeans, fuzzy_c_means])
def test_centres_are_weighted_means(cluster):
    Z, weight = np.array([[0.0], [1], [1000], [1004]]), np.array([3.0, 1, 1, 3])
    assert_allclose(np.sort(cluster(Z, weight, 2, seeded())[:, 0]), [0.25, 1003], rtol=1e-4)


@pytest.mark.parametrize("cluster", [kmeans, fuzzy_c_means])
def test_neither_threads_nor_units_change_the_centres_of_a_grid(cluster):
    with threadpool_limits(1):
        alone = cluster(GRID, np.ones(1600), 400, seeded(), max_iter=3)
    with threadpool_limits(2):
        assert_array_equal(cluster(GRID, np.ones(1600), 400, seeded(), max_iter=3), alone)
    moved = cluster(GRID * 3.7e100 + 1e101, np.ones(1600), 400, seeded(), max_iter=3)
    assert_allclose((moved - 1e101) / 3.7e100, alone, atol=1e-6)


@pytest.mark.parametrize("fuzziness", [1.05, 1.2, 1.3, 2.0, 3.0])
def test_a_fuzzy_step_is_the_textbook_update(rng, fuzziness):
    Z, weight, centers = rng.normal(size=(200, 4)), rng.random(200), rng.normal(size=(7, 4))
    membership = cdist(Z, centers) ** (-2 / (fuzziness - 1))
    pull = weight[:, None] * (membership / membership.sum(axis=1, keepdims=True)) ** fuzziness
    expected = pull.T @ Z / pull.sum(axis=0)[:, None]
    assert_allclose(fuzzy_step(Z, weight, centers, fuzziness)[0], expected, atol=1e-12)


def test_automatic_fuzziness_keeps_centres_apart_in_many_dimensions(rng):
    Z = rng.normal(size=(600, 12))
    assert pdist(fuzzy_c_means(Z, np.ones(600), 15, seeded())).min() > 0.5
    textbook = fuzzy_c_means(Z, np.ones(600), 15, seeded(), fuzziness=2.0)
    assert len(textbook) < 15 or pdist(textbook).max() < 0.5


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("nearest", [4, 4, 6]), ("dmax", [10 / np.sqrt(3)] * 3), ("cluster", [np.sqrt(0.75), 1, 3])],
)
def test_spread_rules_on_a_line(rule, expected):
    centers, Z = np.array([[0.0], [4], [10]]), np.array([[-1.0], [0], [3], [5], [10]])
    assert_allclose(rule_spreads(rule, centers, Z, np.array([3.0, 1, 1, 1, 1])), expected)
