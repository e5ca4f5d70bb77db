import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rbf._data import moments, prepare_rows


@given(seed=st.integers(0, 10**6), levels=st.integers(1, 6), n_features=st.integers(1, 4))
def test_merging_agrees_with_a_group_by(seed, levels, n_features):
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(80, n_features)).astype(float)
    Y, weight = rng.normal(size=(80, 1)), rng.integers(0, 4, 80).astype(float)
    rows, site = prepare_rows(X, Y, weight, seed=0)
    repeated = pd.DataFrame(np.repeat(np.hstack([X, Y]), weight.astype(int), axis=0))
    groups = repeated.groupby(list(range(n_features)))[n_features]
    ordered = rows.take(np.lexsort(rows.X.T[::-1]))
    assert_allclose(ordered.Y[:, 0], groups.mean())
    assert_allclose(ordered.weight, groups.size())
    assert_allclose(ordered.scatter[:, 0], groups.var(ddof=0) * groups.size(), atol=1e-12)
    assert_array_equal(rows.X[site[weight > 0]], X[weight > 0])
    assert (site[weight == 0] == -1).all()
    assert_array_equal(prepare_rows(X[::-1], Y[::-1], weight[::-1], seed=0)[0].X, rows.X)


def test_moments_see_through_rounding_and_extreme_scales(rng):
    noise = rng.normal(size=50)
    values = np.column_stack([np.where(noise > 0, 0.1 + 0.2, 0.3), noise * 1e200, noise + 1.7e9])
    assert_allclose(moments(values, np.ones(50))[1], noise.std() * np.array([0, 1e200, 1]), 1e-6)
