import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_friedman1, make_moons
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss

from sklearn_rbf import Kernel, KMeansRBFClassifier, KMeansRBFRegressor
from tests.helpers import QUERIES, U, rmse, surface

XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
CENTER_RULES = ["kmeans", "competitive", "fcm", "random", "grid"]
SPREAD_RULES = ["nearest", "dmax", "cluster"]
VARIANTS = [
    *({"centers": rule} for rule in CENTER_RULES),
    *({"spread": rule} for rule in SPREAD_RULES),
    *({"solver": name} for name in ("pinv", "lms")),
    *({"kernel": name} for name in ("thin_plate_spline", "laplacian")),
    {"kernel": Kernel(profile=lambda t: 1 / (1 + t**2))},
    {"normalize": True},
    {"fit_intercept": False},
]


def gaussians(X, centers, spreads):
    return np.exp(-((cdist(X, centers) / spreads) ** 2))


def noisy(rng, count):
    X = rng.random((count, 2))
    return X, surface(X) + 0.1 * rng.normal(size=count)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_each_variant_beats_a_line_and_its_choices_can_be_passed_back(options):
    X, y = make_friedman1(500, n_features=5, noise=0.3, random_state=0)
    X = X * [1, 10, 100, 1e3, 1e4]
    model = KMeansRBFRegressor(metric="standardized", **options).fit(X[:250], y[:250])
    line = LinearRegression().fit(X[:250], y[:250])
    assert rmse(model.predict(X[250:]), y[250:]) < 0.9 * rmse(line.predict(X[250:]), y[250:])
    names = (name for name in model.get_params() if name != "centers")
    shown = {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}
    again = clone(model).set_params(**shown).fit(X[:250], y[:250])
    assert_allclose(again.predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("normalize", [False, True])
def test_a_given_layer_is_ridge_on_its_activations(rng, normalize):
    X, y = noisy(rng, 100)
    weight, spreads = rng.uniform(0.5, 3, 100), rng.uniform(0.1, 0.3, 12)
    model = KMeansRBFRegressor(
        centers=U[:12], spread=spreads, overlap=1.5, alpha=0.01, normalize=normalize
    ).fit(X, y, weight)
    H = gaussians(X, U[:12], 1.5 * spreads)
    oracle = Ridge(0.01).fit(H / H.sum(axis=1)[:, None] if normalize else H, y, weight)
    assert_allclose(model.weights_, oracle.coef_)
    assert_allclose(model.intercept_, oracle.intercept_)
    assert_allclose(model.spreads_, 1.5 * spreads)


def test_the_nearest_rule_uses_the_users_units():
    model = KMeansRBFRegressor(centers=7 * U[:9], spread="nearest", overlap=2).fit(7 * U, U[:, 0])
    assert_allclose(model.spreads_, 2 * np.sort(cdist(7 * U[:9], 7 * U[:9]))[:, 1])


def test_xor():
    layer = {"centers": [[1, 1], [0, 0]], "spread": 1}
    for options in ({}, layer, layer | {"solver": "pinv"}):
        assert_allclose(KMeansRBFRegressor(**options).fit(*XOR).predict(XOR[0]), XOR[1], atol=1e-6)
    for options in ({}, layer, layer | {"solver": "lms"}, layer | {"solver": "logistic"}):
        assert_array_equal(KMeansRBFClassifier(**options).fit(*XOR).predict(XOR[0]), XOR[1])


def test_random_centres_are_samples_and_a_grid_spans_the_data():
    model = KMeansRBFRegressor(n_centers=10, spread=0.5)
    samples = model.set_params(centers="random").fit(U, surface(U)).centers_
    assert (cdist(samples, U).min(axis=1) == 0).all()
    grid = model.set_params(centers="grid").fit(U, surface(U)).centers_
    assert len(grid) == 9
    assert_allclose(np.unique(grid[:, 1]), np.linspace(U[:, 1].min(), U[:, 1].max(), 3))


@pytest.mark.parametrize("rule", ["kmeans", "competitive", "fcm"])
def test_clustering_finds_separate_groups(rng, rule):
    means = 20.0 * np.indices((3, 3)).reshape(2, -1).T
    X = np.repeat(means, 40, axis=0) + rng.normal(size=(360, 2))
    model = KMeansRBFRegressor(centers=rule, n_centers=9, spread=5).fit(X, X[:, 0])
    assert cdist(means, model.centers_).min(axis=1).max() < 0.6


def test_data_without_noise_get_many_digits():
    X = np.random.default_rng(2).random((400, 2))
    model = KMeansRBFRegressor(metric="euclidean").fit(X, surface(X))
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 1e-5


@pytest.mark.parametrize(
    ("options", "n_features", "message"),
    [
        ({"centers": "grid"}, 20, "1,048,576 centres"),
        ({"centers": "grid"}, 2000, r"1.15e\+602 centres"),
        ({"centers": "grid", "n_centers": 40_000}, 2, "40,000 centres"),
        ({"centers": [[0, 0, 0]]}, 2, "X has 2 features"),
        ({"centers": [0, 1]}, 2, "X has 2 features"),
        ({"n_centers": 5, "spread": [1, 2]}, 2, "there are 5 centres"),
        ({"normalize": True, "kernel": "cubic"}, 2, "must fade"),
        ({"fuzziness": 1}, 2, "fuzziness must be"),
        ({"solver": "logistic"}, 2, "solver must be"),
        ({"solver": "lms", "learning_rate": 50.0}, 2, "LMS diverges"),
        ({"solver": "lms", "learning_rate": 1e300}, 2, "LMS diverges"),
    ],
)
def test_bad_parameters_are_named(rng, options, n_features, message):
    with pytest.raises(ValueError, match=message):
        KMeansRBFRegressor(**options).fit(rng.random((30, n_features)), rng.random(30))


@pytest.mark.filterwarnings("ignore:A spread of")
@given(
    options=st.sampled_from(VARIANTS),
    centers=st.sampled_from(CENTER_RULES),
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 30),
    scale=st.sampled_from([1e-100, 1.0, 1e100]),
)
def test_degenerate_rows_of_noise_are_fitted_about_as_well_as_by_their_level(
    options, centers, seed, n_rows, scale
):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n_rows, 3)) * [scale, scale, 0] + scale * 1e6
    X[:, 0] += scale * rng.choice([0, 1e-9, 1e4], n_rows, p=[0.8, 0.1, 0.1])
    noise, weight = rng.normal(size=n_rows), 10.0 ** rng.integers(-6, 6, n_rows)
    y = (50 + noise) * scale  # so that neither zero nor a stray level passes
    model = KMeansRBFRegressor(**{"centers": centers, "metric": "euclidean"} | options)
    residuals = (model.fit(X, y, weight).predict(X) - y) / scale
    assert weight @ residuals**2 <= 1.5 * weight @ noise**2


def test_lms_learns_and_records_its_curve(rng):
    X, y = noisy(rng, 300)
    model = KMeansRBFRegressor(solver="lms", metric="euclidean", max_iter=40).fit(X, y)
    assert len(model.loss_curve_) == model.n_iter_ == 40
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2
    assert_allclose(model.loss_curve_[-1], rmse(model.predict(X), y) ** 2, rtol=0.05)
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 0.05


def test_lms_on_a_stream_is_the_textbook_rule_however_it_is_cut(rng):
    X, y = noisy(rng, 200)
    weights = np.r_[y[0], np.zeros(10)]
    for h, target in zip(np.column_stack([np.ones(200), gaussians(X, U[:10], 0.4)]), y):
        weights += 0.05 * (target - h @ weights) * h
    model = KMeansRBFRegressor(centers=U[:10], spread=0.4, solver="lms", learning_rate=0.05)
    for part in np.split(np.arange(200), [1, 30]):
        model.partial_fit(X[part], y[part])
    assert_allclose(np.r_[model.intercept_, model.weights_], weights)
    with pytest.raises(ValueError, match="learned by LMS"):
        model.set_params(solver="ridge").partial_fit(X, y)


@pytest.mark.parametrize("first_step", ["fit", "partial_fit"])
@pytest.mark.parametrize("spread", [0.3, 2.0, "nearest"])
def test_batches_equal_one_fit(rng, first_step, spread):
    X, y = noisy(rng, 400)
    X, Y, weight = X.round(1), np.column_stack([y, 1e6 + y]), rng.integers(0, 4, 400)
    weight[:3] = 1
    model = KMeansRBFRegressor(centers=U[:15], spread=spread, overlap=2, alpha=1e-6)
    whole = clone(model).fit(X, Y, weight)
    getattr(model, first_step)(X[:2], Y[:2], weight[:2])
    for part in np.split(np.arange(2, 400), [1, 20, 150]):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[part], Y[part], weight[part])
    assert_allclose(model.predict(QUERIES), whole.predict(QUERIES), atol=1e-6, rtol=0)
    with pytest.raises(ValueError, match="earlier rows had 2"):
        model.partial_fit(X, y)


def test_a_stream_of_single_rows_ends_well_with_defaults_and_stops_growing(rng):
    X, y = noisy(rng, 2000)
    model = KMeansRBFRegressor(metric="standardized")
    for i in range(100):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    centers, early = model.centers_, rmse(model.predict(QUERIES), surface(QUERIES))
    size = len(pickle.dumps(model.partial_fit(X[100:300], y[100:300])))  # its sample is now full
    model.partial_fit(X[300:], y[300:])
    assert_array_equal(model.centers_, centers)
    assert len(pickle.dumps(model)) < 1.05 * size
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < min(0.02, early)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_units_are_logistic_regression_on_the_activations(rng, n_classes):
    X, y = noisy(rng, 600)
    labels = np.digitize(y + rng.normal(size=600), [0.3, 1.2][: n_classes - 1])
    model = KMeansRBFClassifier(centers=U[:10], spread=0.4, alpha=0.5, solver="logistic")
    weights = model.fit(X, labels).weights_
    # Two softmax units share the penalty that a single sigmoid unit bears alone.
    oracle = LogisticRegression(alpha=0.25 if n_classes == 2 else 0.5, tol=1e-8, max_iter=1000)
    expected = oracle.fit(gaussians(X, U[:10], 0.4), labels).coef_.T
    assert_allclose(np.diff(weights) if n_classes == 2 else weights, expected, atol=0.02)
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("solver", ["auto", "pinv", "lms", "logistic"])
def test_each_output_unit_gives_good_probabilities(solver):
    X, y = make_moons(1500, noise=0.25, random_state=0)
    model = KMeansRBFClassifier(solver=solver, metric="euclidean").fit(X[:300], y[:300])
    line = LogisticRegression().fit(X[:300], y[:300])
    ours, linear = (log_loss(y[300:], each.predict_proba(X[300:])) for each in (model, line))
    assert ours < 0.85 * linear
