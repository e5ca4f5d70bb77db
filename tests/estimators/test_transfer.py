import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, SVR

import sklearn_rbf as rbf
from sklearn_rbf import KMeansRBFRegressor, TransferRBFRegressor
from sklearn_rbf._output.robust import interior_point
from tests.helpers import QUERIES, U, finite_differences, rmse, surface

NUMBERS = {"rho": 0.7, "C": 20.0, "epsilon": 0.02, "overlap": 1.5}
FEW = U[:20]
HOME = np.indices((15, 15)).reshape(2, -1).T / 14
NOISE = np.random.default_rng(2).normal(0, 0.05, len(U))


def old(X):
    return surface(X) + 0.5 * np.sin(9 * X[:, 0] * X[:, 1])


def new(X):
    return old(X) + 0.5 + 0.6 * X[:, 0]


def small(**parameters):
    return KMeansRBFRegressor(**({"n_centers": 30, "metric": "standardized"} | parameters))


def gaussians(X, centers, spreads):
    return np.exp(-((cdist(X, centers) / spreads) ** 2))


def written_out(G, y, weight, C, epsilon, fit_intercept=True, towards=0.0, pull=0.0):
    p, b = cp.Variable(G.shape[1]), cp.Variable() if fit_intercept else cp.Constant(0)
    above, below = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    penalty = cp.sum_squares(p) / 2 + pull * cp.sum_squares(p - towards) / 2
    tube = [y - G @ p - b <= epsilon + above, G @ p + b - y <= epsilon + below]
    problem = cp.Problem(cp.Minimize(penalty + C * weight @ (above + below)), tube)
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return p.value, b.value


@pytest.fixture(scope="module")
def source():
    return small(n_centers=40, metric="euclidean").fit(HOME, old(HOME))


@pytest.mark.parametrize("solver", ["cvxpy", "interior_point"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_numbers_give_the_programme_written_out(source, solver, fit_intercept, rng):
    X = np.vstack([U, U[:5]])  # repeated sites that disagree must not be averaged
    y, weight = new(X) + rng.normal(0, 0.1, len(X)), rng.uniform(0.5, 2, len(X))
    model = TransferRBFRegressor(source, solver=solver, fit_intercept=fit_intercept, **NUMBERS)
    model.fit(X, y, weight)
    G, G_test = (gaussians(Z, source.centers_, 1.5 * source.spreads_) for Z in (X, QUERIES))
    p, b = written_out(G, y - 0.7 * source.predict(X), weight, 20, 0.02, fit_intercept)
    assert_allclose(np.r_[model.weights_, model.intercept_], np.r_[p, b], atol=1e-4)
    expected = 0.7 * source.predict(QUERIES) + G_test @ p + b
    assert_allclose(model.predict(QUERIES), expected, atol=1e-4)
    assert {name: getattr(model, f"{name}_") for name in NUMBERS} == NUMBERS


def test_rho_is_a_pull_towards_the_source_weights():
    source = small(spread=0.3, alpha=0.01, metric="euclidean", fit_intercept=False).fit(U, old(U))
    G, pull = gaussians(FEW, source.centers_, 0.3), 3.0
    p, _ = written_out(G, new(FEW), np.ones(20), 8, 0.05, False, source.weights_, pull)
    numbers = {"rho": pull / (1 + pull), "C": 8 / (1 + pull), "epsilon": 0.05, "overlap": 1}
    model = TransferRBFRegressor(source, fit_intercept=False, **numbers).fit(FEW, new(FEW))
    assert_allclose(model.predict(U), gaussians(U, source.centers_, 0.3) @ p, atol=1e-4)


def test_without_a_source_it_is_the_plain_network():
    model = TransferRBFRegressor(metric="euclidean", n_centers=10, **NUMBERS).fit(U, old(U))
    G = gaussians(U, model.centers_, model.spreads_)
    p, b = written_out(G, old(U), np.ones(len(U)), 20, 0.02)
    assert (model.n_centers_, model.rho_) == (10, 0)
    assert_allclose(model.predict(U), G @ p + b, atol=1e-4)


@pytest.mark.parametrize(
    "given", [{}, {"C": 1.0}, {"overlap": 1.0}, {"rho": 1.0}, {"epsilon": 0.0}], ids=str
)
def test_beats_both_the_source_and_the_target_alone(source, given):
    y = new(FEW) + NOISE[:20]
    model = TransferRBFRegressor(source, **given).fit(FEW, y)
    others = [source, TransferRBFRegressor().fit(FEW, y)]
    best = min(rmse(other.predict(QUERIES), new(QUERIES)) for other in others)
    assert rmse(model.predict(QUERIES), new(QUERIES)) < 0.6 * best
    assert all(getattr(model, f"{name}_") == value for name, value in given.items())
    assert 0.8 < model.rho_ <= 1


def test_a_source_is_scaled_up_and_trusted_beyond_the_target_rows(source):
    corner = QUERIES[QUERIES[:, 0] < 0.4][:15]
    model = TransferRBFRegressor(source).fit(corner, 2 * old(corner) + NOISE[:15])
    assert (model.rho_, model.gain_) == (1, pytest.approx(2, abs=0.1))
    assert rmse(model.predict(QUERIES), 2 * old(QUERIES)) < 0.1


@pytest.mark.parametrize("case", ["shuffled", "out of reach"])
def test_a_misleading_source_does_no_harm(case, rng):
    rows = (QUERIES, rng.permutation(old(QUERIES))) if case == "shuffled" else (U - 3, old(U))
    models = [TransferRBFRegressor(source) for source in (small().fit(*rows), None)]
    ours, alone = (rmse(m.fit(U, new(U) + NOISE).predict(QUERIES), new(QUERIES)) for m in models)
    assert ours < 1.05 * alone


def test_a_source_that_runs_wild_is_held_to_its_range():
    x, far = np.linspace(0, 1, 40)[:, None], np.array([[1.1], [1.5], [30.0]])
    source = rbf.RBFInterpolator(kernel="quintic").fit(x, np.sin(12 * x[:, 0]))
    model = TransferRBFRegressor(source).fit(x, source.predict(x) + 4 * NOISE[:40])
    assert np.abs(source.predict(far)).max() > 100
    assert np.abs(model.predict(far)).max() < 3
    assert_allclose(model.predict_gradient(far), finite_differences(model.predict, far), atol=1e-4)


@pytest.mark.parametrize("errors", [[6, -7, 8], [5, 5, 5], [1e9, 100, -5]], ids=str)
def test_grossly_wrong_rows_are_set_aside(source, errors):
    y = new(U[:30]) + NOISE[:30] + np.r_[errors, np.zeros(27)]
    model = TransferRBFRegressor(source).fit(U[:30], y)
    clean = TransferRBFRegressor(source).fit(U[3:30], y[3:])
    assert (model.n_outliers_, clean.n_outliers_) == (3, 0)
    assert rmse(model.predict(QUERIES), clean.predict(QUERIES)) < 0.02


def test_wrong_rows_are_found_among_many_and_shown_in_the_callers_order(source, rng):
    X, weight = rng.random((1200, 2)), np.ones(1200)
    Y = np.column_stack([new(X), new(X)]) + rng.normal(0, 0.05, (1200, 2))
    wrong = np.zeros(Y.shape, dtype=bool)
    wrong[::60, 1], weight[0] = True, 0
    model = TransferRBFRegressor(solver="interior_point", n_centers=60, metric="standardized")
    assert_array_equal(model.fit(X, Y + 8 * wrong, weight).outliers_, wrong * weight[:, None])


@pytest.mark.parametrize(
    "change",
    [
        lambda X: 0 * X[:, 0],
        lambda X: 1.0 * (X[:, 0] > 0.85),
        lambda X: np.maximum(X.sum(axis=1) - 1.3, 0),
        lambda X: np.exp(-60 * ((X - 0.5) ** 2).sum(axis=1)),
        lambda X: X.prod(axis=1) ** 6,
    ],
    ids=["none", "step", "hinge", "peak", "heavy tail"],
)
def test_exact_data_keep_their_rows(source, change):
    for model, base in ((TransferRBFRegressor(source), old(U)), (TransferRBFRegressor(), 0)):
        assert_array_equal(model.fit(U, base + change(U)).outliers_, np.zeros(len(U), bool))


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        (20, lambda X: 3.0 * (X[:, 0] == X[:, 0].max())),
        (20, lambda X: 1 / (0.02 + X.sum(axis=1)) ** 2),
        (10, lambda X: np.exp(6 * X.prod(axis=1))),
        (40, lambda X: 5 * np.exp(-200 * ((X - X[3]) ** 2).sum(axis=1))),
        (60, lambda X: X[:, 0] + 9 * (np.arange(60) == np.abs(X - 0.5).sum(axis=1).argmin())),
    ],
    ids=["last step", "pole", "steep", "spike", "unseen spike"],
)
def test_what_one_exact_row_shows_is_kept(rows, change):
    X = U[:rows]
    assert not TransferRBFRegressor(old).fit(X, old(X) + change(X)).outliers_.any()


def test_a_row_that_exact_data_keep_does_little_harm_unless_it_is_absurd():
    y = new(U) + np.r_[8, 1e9, np.zeros(58)]
    model = TransferRBFRegressor(old).fit(U, y)
    assert list(np.flatnonzero(model.outliers_)) == [1]
    assert np.median(np.abs(model.predict(QUERIES) - new(QUERIES))) < 0.02


def test_a_real_peak_is_kept():
    x = np.linspace(0, 1, 60)[:, None]
    y = np.exp(-(((x[:, 0] - 0.5) / 0.04) ** 2))
    assert rmse(TransferRBFRegressor().fit(x, y).predict(x), y) < 0.01


def test_choices_do_not_depend_on_the_scale_of_the_weights(source, rng):
    y, weight = new(FEW) + NOISE[:20], rng.uniform(1, 3, 20)
    one, other = (TransferRBFRegressor(source).fit(FEW, y, s * weight) for s in (1, 1e6))
    assert_allclose(one.predict(QUERIES), other.predict(QUERIES), atol=1e-6)


@pytest.mark.parametrize("given", [{}, NUMBERS | {"C": [20.0, 2e4]}], ids=["auto", "numbers"])
def test_each_output_is_transferred_in_its_own_units(given):
    def both(f, X):
        return np.column_stack([f(X), 1000 * f(X[:, ::-1])])

    source = small().fit(QUERIES, both(old, QUERIES))
    model = TransferRBFRegressor(source, **given).fit(U, both(new, U))
    error = (model.predict(QUERIES) - both(new, QUERIES)) / [1, 1000]
    assert error.std(axis=0).max() < 0.07
    assert model.C_.shape == (2,)


SOURCES = [
    rbf.RBFInterpolator(kernel="thin_plate_spline"),
    rbf.AutoRBFRegressor(),
    rbf.RegularizedRBF(kernel="laplacian", metric="warped"),
    rbf.OLSRBF(max_centers=25),
    rbf.GRNNRegressor(),
    rbf.GradientRBFRegressor(n_centers=15),
    small(normalize=True),
    small(kernel=rbf.Kernel(profile=lambda t: 1 / (1 + t**2))),
    make_pipeline(StandardScaler(), rbf.RegularizedRBF(metric="warped")),
    TransferRBFRegressor(small().fit(U, surface(U))),
]


@pytest.mark.parametrize("kind", SOURCES, ids=lambda model: type(model).__name__)
def test_any_regressor_is_a_source(kind):
    source = clone(kind).fit(QUERIES, old(QUERIES))
    X = QUERIES[:20] + 0.003  # off the centres, where some kernels have a corner
    for given in ({}, NUMBERS | {"rho": 1.0}):
        model = TransferRBFRegressor(source, **given).fit(X, new(X))
        assert rmse(model.predict(QUERIES), new(QUERIES)) < 0.12
    points = U[:5]
    assert_allclose(
        model.predict_gradient(points), finite_differences(model.predict, points, 1e-6), atol=1e-3
    )


@pytest.mark.parametrize(
    "kind",
    [
        rbf.GRNNRegressor(spread=0.03),
        rbf.RBFInterpolator(kernel="cubic", metric="euclidean", solver="patches"),
    ],
    ids=["normalised", "patches"],
)
def test_a_large_source_lends_a_capped_subset_of_its_centres(kind, rng):
    X = rng.random((1100, 2))
    model = TransferRBFRegressor(kind.fit(X, old(X)), **NUMBERS | {"rho": 1}).fit(U, new(U))
    assert model.n_centers_ <= 256
    assert model.kernel_ == "gaussian"
    assert not cdist(model.centers_, X).min(axis=1).any()
    assert rmse(model.predict(QUERIES), new(QUERIES)) < 0.1


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [StandardScaler(with_mean=False), "passthrough", RobustScaler()],
        [MinMaxScaler((-1, 3))],
        [make_pipeline(MaxAbsScaler(), StandardScaler(with_std=False))],
    ],
    ids=str,
)
@pytest.mark.parametrize("metric", ["full", "warped"])
def test_linear_scalers_are_kept_as_fitted_and_folded(steps, metric):
    def raw(X):
        return X * [1000, 0.1] + [50, 7]

    named = [(str(place), step) for place, step in enumerate([*steps, small(metric=metric)])]
    pipeline = clone(Pipeline(named)).fit(raw(U), old(U))
    X, y, scale = raw(FEW / 2), new(FEW / 2), pipeline[:-1].transform
    model = TransferRBFRegressor(FrozenEstimator(pipeline), **NUMBERS).fit(X, y)
    by_hand = TransferRBFRegressor(pipeline[-1], **NUMBERS).fit(scale(X), y)
    assert_allclose(model.predict(raw(U)), by_hand.predict(scale(raw(U))), atol=1e-5)
    assert_allclose(scale(model.centers_), by_hand.centers_, atol=1e-9)
    differences = finite_differences(model.predict, X, [1e-2, 1e-6])
    assert_allclose(model.predict_gradient(X) * [1000, 0.1], differences * [1000, 0.1], atol=1e-3)


def test_other_steps_predict_but_have_no_gradient():
    def table(X):
        return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "line": ["p", "q"] * (len(X) // 2)})

    encode = make_column_transformer((OneHotEncoder(), ["line"]), remainder="passthrough")
    pipeline = make_pipeline(encode, PCA(3), rbf.RegularizedRBF()).fit(table(U), old(U))
    first = TransferRBFRegressor(pipeline).fit(table(FEW), new(FEW))
    second = TransferRBFRegressor(first).fit(table(FEW), new(FEW) + 1)
    pipeline.fit(table(9 * U), old(U))
    assert rmse(second.predict(table(QUERIES)), new(QUERIES) + 1) < 0.05
    assert list(second.feature_names_in_) == ["a", "b", "line"]
    assert second.feature_importances_[2] < 0.05 < second.feature_importances_[:2].min()
    assert second.predict_interval(table(U)).shape == (len(U), 2)
    with pytest.raises(ValueError, match=r"no gradient.*ColumnTransformer, PCA"):
        second.predict_gradient(table(U))


def forrester(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


@pytest.mark.parametrize("gain", [2, -3, 1e-90, -1e90])
def test_four_exact_rows_find_any_gain_and_a_plane(gain):
    def cheap(X):
        return (forrester(X) + 20 * X[:, 0] - 20) / gain

    X, line = [[0], [0.4], [0.6], [1]], np.linspace(0, 1, 50)[:, None]
    for source in (cheap, rbf.RBFInterpolator().fit(line, cheap(line))):
        model = TransferRBFRegressor(source).fit(X, forrester(np.array(X)))
        assert (model.gain_, model.rho_) == pytest.approx(
            (gain, np.clip(gain, 0, 1)), rel=0.01, abs=0
        )
        assert rmse(model.predict(line), forrester(line)) < 0.02 * forrester(line).std()
    slopes = finite_differences(model.predict, line)
    assert_allclose(model.predict_gradient(line), slopes, atol=0.01)


def test_numbers_give_the_programme_for_a_function_of_many_outputs():
    def both(X):
        return np.column_stack([old(X), X[:, 0]])

    Y = both(U) + np.column_stack([U[:, 1] ** 2, NOISE])
    model = TransferRBFRegressor(both, metric="euclidean", **NUMBERS).fit(U, Y)
    G = gaussians(U, model.centers_, model.spreads_)
    for left, fitted in zip((Y - 0.7 * both(U)).T, (model.predict(U) - 0.7 * both(U)).T):
        p, b = written_out(G, left, np.ones(len(U)), 20, 0.02)
        assert_allclose(fitted, G @ p + b, atol=1e-4)


def test_a_foreign_source_survives_what_ours_do_and_says_what_it_cannot(tmp_path):
    svr = make_pipeline(StandardScaler(), SVR(C=100, epsilon=0.01)).fit(HOME, old(HOME))
    search = GridSearchCV(TransferRBFRegressor(svr), {"rho": [0.0, "auto"]}, cv=2)
    first = search.fit(FEW, new(FEW)).best_estimator_
    svr.fit(HOME, HOME[:, 0])
    second = TransferRBFRegressor(first).fit(FEW, 1 - new(FEW))
    assert rmse(pickle.loads(pickle.dumps(second)).predict(QUERIES), 1 - new(QUERIES)) < 0.06
    with pytest.raises(ValueError, match="no gradient, because its source is a function or"):
        second.predict_gradient(U)
    with pytest.raises(ValueError, match="cannot be saved, because its source"):
        rbf.save_network(second, tmp_path / "model.npz")


def plant(X, kind=pd.DataFrame):
    """A frame with text, gaps and an idle column, and y."""
    is_night = np.arange(len(X)) % 2 == 0
    idle = np.where(np.arange(len(X)) % 5, X.sum(axis=1) * 97 % 1, np.nan)
    columns = {"shift": np.where(is_night, "night", "day"), "a": X[:, 0], "b": X[:, 1]}
    return kind(columns | {"idle": idle}), surface(X) + is_night


def formula(frame):
    is_night = np.asarray(frame["shift"] == "night")
    return surface(np.column_stack([frame["a"], frame["b"]])) + is_night


@pytest.mark.parametrize("kind", ["ours", "piped", "boosted", "function", "polars", "none"])
def test_frames_with_text_and_gaps(kind):
    frame = pl.DataFrame if kind == "polars" else pd.DataFrame
    (X, y), (T, truth) = plant(U, frame), plant(QUERIES, frame)
    source = None if kind == "none" else formula
    if kind == "ours":
        source = rbf.RegularizedRBF().fit(*plant(HOME))
    if kind == "piped":
        source = make_pipeline(FunctionTransformer(), small()).fit(*plant(HOME))
    if kind == "boosted":
        encode = make_column_transformer((OneHotEncoder(), ["shift"]), remainder="passthrough")
        boosted = HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=3)
        source = make_pipeline(encode, boosted).fit(*plant(HOME))
    model = TransferRBFRegressor(source).fit(X, 2 * y + U[:, 0])
    assert rmse(model.predict(T), 2 * truth + QUERIES[:, 0]) < 0.2
    assert model.feature_importances_[3] < 0.05 < model.feature_importances_[:3].min()
    if kind in ("ours", "none"):
        ahead, behind = (model.predict(T.assign(b=T["b"] + step)) for step in (1e-4, -1e-4))
        slopes = model.predict_gradient(T)
        assert_allclose(slopes[:, 2], (ahead - behind) / 2e-4, atol=1e-3)
        assert slopes.shape == T.shape
        assert not slopes[:, 0].any()


@pytest.mark.parametrize(("rows", "given"), [(10, {}), (30, {}), (30, NUMBERS)], ids=str)
def test_intervals_cover_new_rows(rows, given, rng):
    def covered():
        X = rng.random((rows + 300, 2))
        y = new(X) + rng.normal(0, 0.1, len(X))
        model = TransferRBFRegressor(old, solver="interior_point", **given).fit(X[:rows], y[:rows])
        low, high = model.predict_interval(X[rows:], 0.9).T
        return np.mean((low < y[rows:]) & (y[rows:] < high))

    assert 0.86 < np.mean([covered() for _ in range(15)]) < 0.95


@pytest.mark.parametrize("rows", [2, 3])
def test_too_few_rows_give_wide_intervals(rows):
    model = TransferRBFRegressor(old).fit(U[:rows], np.cos(9 * U[:rows, 0]))
    assert np.diff(model.predict_interval(QUERIES)).min() > np.cos(9 * U[:rows, 0]).std()


def test_scalers_pass_on_intervals_and_gaps_and_a_loaded_file_is_a_source(tmp_path):
    X = np.where(U > [1, 0.9], np.nan, 100 * U)
    pipeline = make_pipeline(StandardScaler(), small()).fit(X, old(U) + NOISE)
    rbf.save_network(pipeline, tmp_path / "model.npz")
    loaded = rbf.load_network(tmp_path / "model.npz")
    expected = pipeline[-1].predict_interval(pipeline[0].transform(X))
    assert_allclose(loaded.predict_interval(X), expected)
    with pytest.warns(UserWarning, match="gaps"):
        assert_allclose(*(model.predict([[np.nan, 50]]) for model in (loaded, pipeline)))
    models = [TransferRBFRegressor(own).fit(100 * FEW, new(FEW)) for own in (loaded, pipeline)]
    assert_allclose(*(model.predict_interval(100 * U) for model in models))


def test_the_fit_is_independent_of_its_source():
    source = small().fit(U, old(U))
    model = TransferRBFRegressor(source).fit(FEW, new(FEW))
    before = model.predict(U)
    source.weights_[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(U), before)


def test_the_source_survives_searches_in_other_processes(source):
    model = TransferRBFRegressor(source, **NUMBERS | {"C": 0.01})
    search = GridSearchCV(model, {"rho": [0.0, 1.0]}, cv=2, n_jobs=2).fit(U, old(U))
    assert search.best_params_ == {"rho": 1.0}
    wrapped = make_pipeline(TransferRBFRegressor(source.network_))
    assert cross_val_score(wrapped, FEW, new(FEW), cv=2).min() > 0.9
    with pytest.raises(ValueError, match="never refitted"):
        model.set_params(source__alpha=1.0)


def test_interior_point_is_chosen_for_large_problems_only(source, rng):
    X = rng.random((5000, 2))
    model = TransferRBFRegressor(source, **NUMBERS)
    assert model.fit(X[:300], new(X[:300])).solver_ == "cvxpy"
    assert model.fit(X, new(X)).solver_ == "interior_point"


def test_a_solver_that_fails_is_an_error(source, monkeypatch):
    monkeypatch.setattr(interior_point, "_MAX_STEPS", 1)
    model = TransferRBFRegressor(source, solver="interior_point", **NUMBERS)
    with pytest.raises(ValueError, match="did not converge"):
        model.fit(U, new(U))
    assert not hasattr(model, "network_")


def test_bad_sources_get_clear_errors(source):
    frame, y = pd.DataFrame(U, columns=["a", "b"]), old(U)
    cases = [
        (small(), U, y, NotFittedError, "source is not fitted"),
        (make_pipeline(StandardScaler(), small()), U, y, NotFittedError, "source is not fitted"),
        (SVR(), U, y, NotFittedError, "SVR instance is not fitted"),
        ("model.pkl", U, y, ValueError, "or a function of X; got str"),
        (SVC().fit(U, y > 1), U, y, ValueError, "is a classifier"),
        (lambda X: np.where(X[:, 0] > 0.5, np.nan, 1), U, y, ValueError, "source contains NaN"),
        (lambda X: X[:, 0] * np.inf, U, y, ValueError, "source contains infinity"),
        (lambda X: X, U, y, ValueError, r"source returned shape \(60, 2\)"),
        (lambda X: X[:1, 0], U, y, ValueError, r"source returned shape \(1,\)"),
        (lambda X: X.T, U, U, ValueError, r"source returned shape \(2, 60\)"),
        (lambda X: None, U, y, ValueError, r"source returned shape \(\)"),
        (rbf.PNNClassifier().fit(U, y > 1), U, y, ValueError, "is a classifier"),
        (source, U[:, :1], y, ValueError, "the source is expecting 2 features"),
        (source, U, U, ValueError, r"2 output\(s\), but the source has 1"),
        (small().fit(frame, y), frame[["b", "a"]], y, ValueError, "same order"),
    ]
    for given, X, target, kind, message in cases:
        with pytest.raises(kind, match=message):
            TransferRBFRegressor(given).fit(X, target)
    with pytest.raises(ValueError, match="one for each output"):
        TransferRBFRegressor(source, C=[1.0, 2.0]).fit(U, y)
