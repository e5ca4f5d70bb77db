import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rbf import ResourceAllocatingRBF
from sklearn_rbf._methods.allocation.fading_sums import FadingSums
from tests.helpers import QUERIES, U, rmse, surface

STREAM = np.random.default_rng(4).random((2000, 2))
NOISE = 0.05 * np.random.default_rng(5).normal(size=len(STREAM))
TIME = np.linspace(0, 1, len(STREAM))


def feed(model, X, y, cuts, weight=None):
    for start, stop in pairwise([0, *sorted(cuts), len(X)]):
        part = slice(start, stop)
        model.partial_fit(X[part], y[part], None if weight is None else weight[part])
        assert model.n_centers_ <= model.max_centers
    return model


@given(st.sets(st.integers(1, 429), min_size=1, max_size=6))
def test_the_cuts_do_not_matter(cuts):
    X, weight = STREAM[:430], 1 + TIME[:430]
    y = surface(X) + NOISE[:430]
    whole, cut = (feed(ResourceAllocatingRBF(max_centers=15), X, y, c, weight) for c in ((), cuts))
    assert_array_equal(cut.centers_, whole.centers_)
    assert_allclose(cut.predict(QUERIES), whole.predict(QUERIES), atol=1e-9)


def test_row_by_row_is_the_same_as_at_once():
    X = STREAM[:230]
    whole = ResourceAllocatingRBF(max_centers=8).partial_fit(X, surface(X))
    single = feed(ResourceAllocatingRBF(max_centers=8), X, surface(X), range(1, 230))
    assert_allclose(single.predict(QUERIES), whole.predict(QUERIES), atol=1e-9)


@pytest.mark.parametrize(
    ("moved", "sign"),
    [(0 * TIME, np.where(TIME < 0.6, 1, -1)), (0 * TIME, 1 - 2 * TIME), (6 * TIME, 1 + 0 * TIME)],
    ids=["the target turns over", "the target drifts", "the inputs drift"],
)
def test_drift_is_tracked_with_bounded_units(moved, sign):
    X = STREAM + moved[:, None]
    model = feed(
        ResourceAllocatingRBF(max_centers=25), X, sign * surface(X) + NOISE, range(170, 2000, 170)
    )
    now = QUERIES + moved[-40]
    assert rmse(model.predict(now), sign[-1] * surface(now)) < 0.2 * surface(now).std() + 0.03
    tracking = model._state.readers.tracker.layer.centers  # the shown network may hold the past too
    assert np.median(tracking) > moved[-1] - 1  # idle units are gone


def test_a_still_stream_is_remembered_and_the_horizon_is_obeyed():
    def error(horizon, y):
        model = ResourceAllocatingRBF(max_centers=20, horizon=horizon).partial_fit(STREAM, y)
        return rmse(model.predict(QUERIES), surface(QUERIES))

    still, turned = surface(STREAM) + NOISE, np.sign(TIME - 0.5) * surface(STREAM)
    assert error("auto", still) < 0.7 * error(40, still)
    assert error(None, turned) > 10 * error(100, turned)


def test_the_state_does_not_grow_with_the_stream():
    model, sizes = ResourceAllocatingRBF(max_centers=10), []
    for _ in range(3):
        sizes.append(len(pickle.dumps(model.partial_fit(STREAM[:1000], surface(STREAM[:1000])))))
    assert max(sizes) < 1.1 * sizes[0] < 30_000


def test_a_feature_that_starts_constant_still_counts():
    X = np.column_stack([STREAM[:, 0], np.where(TIME < 0.2, 0.5, STREAM[:, 1])])
    model = ResourceAllocatingRBF().partial_fit(X, surface(X))
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 0.05


def test_a_stream_goes_on_from_fit_and_fit_starts_again():
    model = ResourceAllocatingRBF(max_centers=20, metric="standardized").fit(U, surface(U))
    fitted = model.predict(QUERIES)
    assert rmse(model.partial_fit(U[:1], surface(U[:1])).predict(QUERIES), fitted) < 0.05
    model.partial_fit(STREAM, -surface(STREAM))
    assert rmse(model.predict(QUERIES), -surface(QUERIES)) < 0.05
    assert_array_equal(model.fit(U, surface(U)).predict(QUERIES), fitted)


def test_a_bad_batch_changes_nothing_and_batches_are_copied():
    X, y = U.copy(), surface(U)
    model = ResourceAllocatingRBF().partial_fit(X, y)
    before = pickle.dumps(model)
    X[:], y[:] = 0, 0
    for bad_X, bad_y, message in [
        (U, U, "outputs"),
        (U[:, :1], y, "features"),
        (U * np.inf, y, "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(bad_X, bad_y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kernel", ["gaussian", "thin_plate_spline"])
def test_passing_the_choices_back(kernel):
    first = ResourceAllocatingRBF(kernel=kernel).fit(U, surface(U))
    again = ResourceAllocatingRBF(kernel=kernel, metric=first.metric_, overlap=first.overlap_)
    assert_allclose(again.fit(U, surface(U)).predict(QUERIES), first.predict(QUERIES), atol=1e-8)
    assert first.score(QUERIES, surface(QUERIES)) > 0.98


def test_the_memory_is_exponentially_weighted_least_squares(rng):
    H, Y, weight = rng.random((40, 6)), rng.random((40, 2)), rng.uniform(1, 2, 40)
    memory = FadingSums.empty(np.array([np.inf, 15.0]), 4, 2)
    for part in (slice(25), slice(25, 40)):
        memory = memory.with_rows(H[part, :4], Y[part], weight[part])
    memory = memory.with_columns(rng.random((4, 2)), H[:, :4], H[:, 4:], Y, weight)
    for horizon, weights, leverage in zip(memory.horizons, *memory.solve(0.0, H[-3:], weight[-3:])):
        root = np.sqrt(weight * np.exp(-np.arange(40)[::-1] / horizon))[:, None]
        inverse = np.linalg.pinv(root * H)
        assert_allclose(weights, inverse @ (root * Y), atol=1e-7)
        assert_allclose(leverage, np.diag(root * H @ inverse)[-3:], atol=1e-7)
