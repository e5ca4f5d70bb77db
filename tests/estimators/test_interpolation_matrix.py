import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_rbf import RegularizedRBF
from sklearn_rbf._network import GatedNetwork


@pytest.mark.parametrize("labelled", [False, True])
def test_it_follows_the_linear_part_among_and_far_from_the_batches(rng, labelled):
    batch = np.repeat(np.arange(24), 12)
    X = rng.random((24, 5))[batch] + rng.normal(0, 0.003, (len(batch), 5))
    X[:, 0] += 0.05 * rng.random(len(batch))
    y = 3 * X[:, 1] - 2 * X[:, 2] + rng.normal(0, 0.5, 24)[batch] + rng.normal(0, 0.02, len(batch))
    X[-1], weight = X[-2], rng.integers(3, size=len(batch))
    model = RegularizedRBF().fit(X, y, weight, groups=batch if labelled else None)
    assert isinstance(model.network_, GatedNetwork)
    queries = np.vstack([X[:9], 0.25 + 0.5 * rng.random((20, 5))])
    matrix = model.interpolation_matrix(queries)
    assert_allclose(matrix @ y, model.predict(queries), atol=1e-6)
    assert_allclose(matrix.sum(axis=1), 1)
