"""A stream that is merely sorted is learned about as well as the same rows shuffled."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rbf import KMeansRBFRegressor, ResourceAllocatingRBF

X = np.random.default_rng(2).uniform(-3, 3, (1500, 2))
TRUTH = np.sin(X[:, 0]) * np.cos(X[:, 1])
Y = TRUTH + np.random.default_rng(3).normal(0, 0.05, len(X))
ORDERS = {"column": X[:, 0], "diagonal": -X.sum(axis=1), "y": Y}


def streamed(model, key, size):
    order = np.argsort(key)
    for part in np.split(order, range(size, len(order), size)):
        model.partial_fit(X[part], Y[part])
    return model


@pytest.mark.parametrize("kind", [KMeansRBFRegressor, ResourceAllocatingRBF])
@pytest.mark.parametrize(("order", "size"), [("column", 200), ("diagonal", 17), ("y", 110)])
def test_a_sorted_stream_is_learned(kind, order, size):
    assert streamed(kind(), ORDERS[order], size).score(X, TRUTH) > 0.98


@pytest.mark.parametrize("kind", [KMeansRBFRegressor, ResourceAllocatingRBF])
def test_loud_noise_does_not_hide_what_was_forgotten(kind):
    model = kind()
    for part in np.split(np.argsort(X[:, 0]), 10):
        model.partial_fit(X[part], (TRUTH + 10 * (Y - TRUTH))[part])
    assert model.score(X, TRUTH) > 0.8


def test_the_cuts_of_a_sorted_stream_do_not_matter():
    whole, cut = (streamed(ResourceAllocatingRBF(max_centers=30), X[:, 0], n) for n in (1500, 73))
    assert whole.score(X, TRUTH) > 0.9
    assert_array_equal(cut.centers_, whole.centers_)
    assert_allclose(cut.predict(X), whole.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [KMeansRBFRegressor(n_centers=10, metric="euclidean"), ResourceAllocatingRBF(max_centers=10)],
    ids=["two stage", "allocating"],
)
def test_a_stream_that_keeps_moving_has_bounded_state(model):
    sizes = []
    for step in range(6):
        model.partial_fit(X + np.array([6 * step, 0]), Y)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 1.1 * max(sizes[:3])


def test_a_wrong_row_does_not_cost_a_still_stream_its_layer():
    model = KMeansRBFRegressor(metric="standardized").partial_fit(X[:300], Y[:300])
    centers = model.centers_
    for start in range(300, 1500, 100):
        model.partial_fit(X[start : start + 100], Y[start : start + 100])
    assert_array_equal(model.partial_fit(X[:100], np.r_[20, Y[1:100]]).centers_, centers)
