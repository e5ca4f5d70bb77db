import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_moons

from sklearn_rbf import GRNNRegressor, Kernel, PNNClassifier
from sklearn_rbf._methods import kernel_average
from tests.helpers import QUERIES, U, rmse, surface


def shares(A, B, spread, weight=1.0):
    return softmax(np.log(weight) - (cdist(A, B) / spread) ** 2, axis=1)


def test_predictions_are_weighted_means_near_and_far(rng):
    X, weight = np.vstack([U, U[:5]]), rng.uniform(0.5, 2, 65)
    Y, queries = rng.normal(size=(65, 2)), np.vstack([QUERIES, 100 + QUERIES, -1e4 * QUERIES])
    model = GRNNRegressor(spread=0.2).fit(X, Y, weight)
    assert_allclose(model.predict(queries), shares(queries, X, 0.2, weight) @ Y, atol=1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "matern32", "wendland"])
@pytest.mark.parametrize("n_features", [2, 9])
def test_the_spread_has_nearly_the_least_leave_one_out_error(kernel, n_features, rng):
    X = rng.random((150, n_features))
    y = surface(X) + 0.3 * rng.normal(size=150)
    distances = cdist(X, X, "cityblock" if kernel == "laplacian" else "euclidean")

    def error(spread):
        H = Kernel(kernel)(distances / spread, n_features) * (1 - np.eye(150))
        return rmse(H @ y / (H.sum(axis=1) + 1e-300), y)

    spread = GRNNRegressor(kernel=kernel, metric="euclidean").fit(X, y).spread_
    assert error(spread) < 1.02 * min(map(error, np.geomspace(0.02, 4, 40)))


def test_a_spread_tuned_on_a_sample_suits_all_the_rows(monkeypatch, rng):
    X = rng.random((3200, 2))
    y = surface(X) + 0.3 * rng.normal(size=len(X))
    whole = GRNNRegressor(metric="euclidean").fit(X, y).spread_
    monkeypatch.setattr(kernel_average, "_REFERENCES", 400)
    monkeypatch.setattr(kernel_average, "_QUERIES", 400)
    assert GRNNRegressor(metric="euclidean").fit(X, y).spread_ == pytest.approx(whole, rel=0.25)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [GRNNRegressor, PNNClassifier])
def test_passing_the_choices_back(kind):
    y = (surface(U) > 0.7) * 1
    first = kind().fit(U * (100, 1), y)
    again = kind(kernel=first.kernel_, metric=first.metric_, spread=first.spread_)
    outputs = [
        getattr(model, "predict_proba", model.predict)(QUERIES * (100, 1))
        for model in (first, again.fit(U * (100, 1), y))
    ]
    assert_allclose(*outputs, atol=1e-6)


def test_a_growing_kernel_is_refused():
    with pytest.raises(ValueError, match=r"grows with distance.*'gaussian'"):
        GRNNRegressor(kernel="cubic").fit(U, surface(U))


def test_the_label_is_that_of_the_largest_summed_activation(rng):
    codes = rng.choice(3, len(U), p=[0.6, 0.3, 0.1])
    model = PNNClassifier(spread=0.15, class_weight={0: 1, 1: 1, 2: 4}).fit(U, codes)
    sums = shares(QUERIES, U, 0.15, np.where(codes == 2, 4.0, 1.0)) @ np.eye(3)[codes]
    assert_array_equal(model.predict(QUERIES), sums.argmax(axis=1))


@pytest.mark.parametrize("spread", ["auto", 0.05, 1.0])
def test_probabilities_are_calibrated_at_any_spread(spread):
    X, y = make_moons(4600, noise=0.35, random_state=0)
    model = PNNClassifier(spread=spread, metric="euclidean").fit(X[:600], y[:600])
    accuracy = model.score(X[600:], y[600:])
    assert accuracy > 0.8
    assert model.predict_proba(X[600:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_predictions_stay_in_range_beyond_crowds(rng, is_labelled):
    batch = np.arange(12).repeat(40)
    X = rng.normal(size=(12, 5))[batch] + rng.normal(0, 0.05, (480, 5))
    y = X.sum(axis=1) + rng.normal(0, 0.05, 480)
    model = GRNNRegressor().fit(X, y, groups=batch if is_labelled else None)
    predicted = model.predict(rng.normal(0, 3, (300, 5)))
    assert y.min() - 1e-9 <= predicted.min() <= predicted.max() <= y.max() + 1e-9
