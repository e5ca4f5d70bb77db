import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

from sklearn_rbf import OLSRBF, EvolutionaryRBFClassifier, Kernel, OLSRBFClassifier
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.selection import orthogonal as ols
from sklearn_rbf._output.subset import candidates
from sklearn_rbf._tuning.components import sketched
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss
from tests.helpers import QUERIES, U, rmse, surface

CURVE_X = np.linspace(-1, 1, 21)[:, None]
CURVE_Y = 1e-4 * np.ravel(
    [
        [-9602, -5770, -729, 3771, 6405, 6600, 4609],
        [1336, -2013, -4344, -5000, -3930, -1647, 988],
        [3072, 3960, 3449, 1816, -312, -2189, -3201],
    ]
)
NOISY = surface(U) + 0.05 * np.random.default_rng(2).normal(size=len(U))

every_selection = pytest.mark.parametrize("selection", ["forward", "newrb", "refined"])


def picked_rows(model, X):
    return cdist(model.centers_, X).argmin(axis=1).tolist()


def greedy_by_refits(H, y, count, alpha=0.0, bias=True):
    def error(units):
        A = np.vstack([H[:, units], np.sqrt(alpha) * np.eye(len(units))])
        A = np.column_stack([A, bias * (np.arange(len(A)) < len(y))])
        b = np.r_[y, np.zeros(len(units))]
        return np.sum((b - A @ np.linalg.lstsq(A, b, rcond=1e-15)[0]) ** 2)

    units = []
    for _ in range(count):
        units.append(min(set(range(len(y))) - set(units), key=lambda j: error([*units, j])))
    return units


def test_newrb_on_the_21_point_curve():
    model = OLSRBF(selection="newrb", spread=1.2011, goal=0.02).fit(CURVE_X, CURVE_Y)
    assert picked_rows(model, CURVE_X) == [0, 1, 2, 3, 20, 4]
    assert rmse(model.predict(CURVE_X), CURVE_Y) ** 2 == pytest.approx(0.000462, abs=5e-7)
    assert (model.alpha_, model.metric_) == (0, "euclidean")


def test_forward_on_the_21_point_curve():
    model = OLSRBF(selection="forward", spread=1.2011, alpha=0, goal=0.02).fit(CURVE_X, CURVE_Y)
    assert model.n_centers_ == 5
    assert rmse(model.predict(CURVE_X), CURVE_Y) ** 2 == pytest.approx(0.00132, abs=5e-6)


def test_newrb_takes_two_units_where_one_would_do():
    sizes = [
        OLSRBF(selection=selection, spread=1.0, goal=10).fit(CURVE_X, CURVE_Y).n_centers_
        for selection in ("newrb", "forward")
    ]
    assert sizes == [2, 1]


@pytest.mark.parametrize(
    ("selection", "spread", "alpha"),
    [("forward", 0.3, 0), ("forward", 4.0, 0), ("forward", 0.5, 0.01), ("newrb", 0.5, 0)],
)
def test_picks_agree_with_refits(selection, spread, alpha):
    model = OLSRBF(selection=selection, spread=spread, alpha=alpha, max_centers=12).fit(U, NOISY)
    H = np.exp(-((cdist(U, U) / spread) ** 2))
    assert picked_rows(model, U) == greedy_by_refits(H, NOISY, 12, alpha, selection != "newrb")


def test_newrb_adds_the_squares_of_each_outputs_share():
    Y = np.column_stack([NOISY, 1e3 * np.sin(9 * U[:, 0]), 1e-3 * U[:, 1] ** 4])
    H, units = np.exp(-((cdist(U, U) / 0.3) ** 2)), []

    def errors(some):
        return ((Y - H[:, some] @ np.linalg.lstsq(H[:, some], Y)[0]) ** 2).sum(axis=0)

    for _ in range(12):
        shares = [(errors(units) - errors([*units, j])) / errors([]) for j in range(len(U))]
        units.append(int(np.square(shares).sum(axis=1).argmax()))
    for outputs in (Y, np.column_stack([Y, 0 * NOISY])):
        model = OLSRBF(selection="newrb", spread=0.3, max_centers=12).fit(U, outputs)
        assert picked_rows(model, U) == units


@every_selection
def test_the_curve_is_the_training_error_after_each_unit(selection):
    X, weight = np.vstack([U, U[:9]]), np.arange(1.0, 70)
    Y = np.column_stack([np.r_[NOISY, NOISY[:9] + 1], 30 * X[:, 0] ** 2])
    model = OLSRBF(selection=selection, spread=0.5, alpha=0.1, max_centers=6).fit(X, Y, weight)
    H = np.exp(-((cdist(X, model.centers_) / 0.5) ** 2))
    for size, recorded in enumerate(model.loss_curve_, 1):
        expected = Ridge(0.1).fit(H[:, :size], Y, weight).predict(H[:, :size])
        assert recorded == pytest.approx(np.average((expected - Y) ** 2, 0, weight).mean())
    assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_refining_saves_units(alpha):
    X, y = make_friedman1(200, 5, noise=0.1, random_state=0)

    def fit(selection, **stop):
        return OLSRBF(selection=selection, spread=1.5, alpha=alpha, **stop).fit(X, y)

    forward = fit("forward", max_centers=40).loss_curve_[-1]
    assert fit("refined", max_centers=40).loss_curve_[-1] < 0.7 * forward
    refined = fit("refined", goal=forward)
    assert refined.n_centers_ <= 34
    assert rmse(refined.predict(X), y) ** 2 <= forward


@every_selection
@pytest.mark.parametrize("goal", [1e-2, 1e-5, 0])
def test_automatic_choices_reach_a_goal_below_the_noise(selection, goal):
    model = OLSRBF(selection=selection, goal=goal, metric="euclidean").fit(U, NOISY)
    assert rmse(model.predict(U), NOISY) ** 2 <= goal + 1e-10


def test_a_goal_out_of_reach_is_reported():
    with pytest.warns(ConvergenceWarning, match="out of reach"):
        OLSRBF(spread=0.5, alpha=1.0, goal=1e-6).fit(U, NOISY)


@every_selection
@pytest.mark.parametrize("goal", [None, 3e-3])
def test_passing_the_choices_back(selection, goal):
    first = OLSRBF(selection=selection, goal=goal).fit(U, NOISY)
    shown = {name: getattr(first, f"{name}_") for name in ("kernel", "metric", "spread", "alpha")}
    again = OLSRBF(selection=selection, goal=goal, max_centers=first.n_centers_, **shown)
    assert_allclose(again.fit(U, NOISY).predict(QUERIES), first.predict(QUERIES), atol=1e-7)


@settings(max_examples=8)
@given(st.integers(0, 100), st.sampled_from([1e-30, 1.0, 1e30]))
def test_weights_are_repeats_in_any_order_and_at_any_scale(seed, scale):
    rng = np.random.default_rng(seed)
    counts = rng.integers(3, size=30)
    rows = rng.permutation(np.arange(30).repeat(counts))
    weighted = OLSRBF(metric="standardized").fit(U[:30], NOISY[:30], scale * counts)
    repeated = OLSRBF(metric="standardized").fit(U[rows], NOISY[rows])
    assert_allclose(weighted.predict(QUERIES), repeated.predict(QUERIES), atol=1e-5)


def test_noise_gets_few_units(rng):
    X, y = rng.normal(size=(400, 5)), rng.normal(size=400)
    model = OLSRBF(metric="standardized").fit(X[:200], y[:200])
    assert model.n_centers_ < 15
    assert model.score(X[200:], y[200:]) > -0.15


@pytest.mark.parametrize(
    "kernel", ["thin_plate_spline", "laplacian", Kernel(profile=lambda t: 1 / (1 + t**3))]
)
def test_other_kernels(kernel):
    model = OLSRBF(kernel=kernel, metric="euclidean").fit(U * 1e50, NOISY)
    assert rmse(model.predict(QUERIES * 1e50), surface(QUERIES)) < 0.1


@every_selection
def test_many_rows_limit_the_candidates_and_keep_flat_kernels_accurate(selection, monkeypatch):
    monkeypatch.setattr(candidates, "WHOLE_MATRIX", 10)
    monkeypatch.setattr(ols, "AUTO_UNITS", 1)
    X = np.random.default_rng(3).random((900, 2))
    model = OLSRBF(selection=selection, spread=2.0, alpha=0, max_centers=22, max_candidates=50)
    H = np.exp(-((cdist(X, model.fit(X, surface(X)).centers_) / 2) ** 2))
    H = np.column_stack([H, np.ones(len(X))])
    least = rmse(H @ np.linalg.lstsq(H, surface(X), rcond=1e-15)[0], surface(X))
    assert rmse(model.predict(X), surface(X)) == pytest.approx(least, rel=1e-2)
    assert least < 1e-3


def test_candidates_can_be_limited():
    few = [OLSRBF(spread=0.5, max_centers=9, max_candidates=4).fit(U, y) for y in (NOISY, U[:, 0])]
    assert_array_equal(*(np.sort(model.centers_, axis=0) for model in few))
    assert few[0].n_centers_ == 4


@pytest.mark.parametrize("kind", [OLSRBFClassifier, EvolutionaryRBFClassifier])
def test_selection_does_not_make_probabilities_overconfident(kind):
    X, y = make_moons(4400, noise=0.35, random_state=0)
    model = kind(metric="standardized").fit(X[:400], y[:400])
    accuracy = model.score(X[400:], y[400:])
    assert accuracy > 0.86
    assert model.predict_proba(X[400:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_a_sketch_of_many_outputs_keeps_their_signal_and_their_noise(rng):
    signal = np.sin(U @ rng.normal(size=(2, 3))) @ rng.normal(size=(3, 400))
    rows = Rows.of(U, signal + 0.3 * rng.normal(size=signal.shape), np.ones(len(U)))
    few = sketched(rows, Job(SquaredLoss()))
    assert few.Y.shape[1] < 40
    for degree in (1, 5):  # the second leaves only noise
        A = PolynomialFeatures(degree).fit_transform(U)
        scores = [LinearRegression().fit(A, own.Y).score(A, own.Y) for own in (rows, few)]
        assert 1 - scores[1] == pytest.approx(1 - scores[0], rel=0.35)
