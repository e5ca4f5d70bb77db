from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rbf as rbf
from sklearn_rbf.plot import (
    FitDisplay,
    GridSearchDisplay,
    LossCurveDisplay,
    RelevanceDisplay,
    SurfaceDisplay,
)
from tests.helpers import QUERIES, U, surface

Y = surface(U)
LINE = U[:, :1]
NOT_MATHEMATICS = r"cost in $\nonsense$"


@pytest.fixture
def ax():
    """Axes that are rendered after the test, which is when bad text would fail."""
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.subplots()
    FigureCanvasAgg(figure).draw()


def two_stage(**parameters):
    return rbf.KMeansRBFRegressor(**({"n_centers": 6, "metric": "standardized"} | parameters))


def test_fit_shows_the_prediction_and_its_band(ax):
    frame = pd.DataFrame(LINE, columns=[NOT_MATHEMATICS])
    model = make_pipeline(StandardScaler(), rbf.RegularizedRBF(spread=1.0, alpha=0.1)).fit(frame, U)
    display = FitDisplay.from_estimator(model, frame, U, output=1, ax=ax, lw=3, c="k")
    x, curve = display.line_.get_data()
    scaled = model[0].transform(pd.DataFrame({NOT_MATHEMATICS: x}))
    assert_allclose(curve, model[1].predict(scaled)[:, 1], atol=1e-9)
    band, bounds = display.band_.get_paths()[0].vertices[:, 1], model[1].predict_interval(scaled)
    assert_allclose([band.min(), band.max()], [bounds[:, 1].min(), bounds[:, 1].max()])
    assert_array_equal(display.scatter_.get_offsets(), U)
    assert (ax.get_xlabel(), display.line_.get_linewidth()) == (NOT_MATHEMATICS, 3)


def test_fit_shows_each_unit_at_its_centre(ax):
    model = two_stage(spread=0.4).fit(LINE, Y)
    display = FitDisplay.from_estimator(model, LINE, ax=ax)
    peaks = [unit.get_xdata()[unit.get_ydata().argmax()] for unit in display.units_]
    assert_allclose(peaks, model.centers_[:, 0], atol=0.002)
    assert_allclose(display.interval, model.predict_interval(display.grid[:, None]))
    bare = replace(model.network_, uncertainty=None)
    assert FitDisplay.from_estimator(bare, LINE, ax=ax).band_ is None


def test_a_category_is_drawn_by_its_levels_and_gaps_are_left_out(ax):
    levels = np.array([NOT_MATHEMATICS, "dry", "wet"])
    codes = (3 * U[:, 1]).astype(int)
    frame = pd.DataFrame({"depth": np.where(Y > 1.8, np.nan, U[:, 0]), "soil": levels[codes]})
    model = two_stage().fit(frame, U[:, 0] + codes)
    display = SurfaceDisplay.from_estimator(model, frame, Y, grid_resolution=3, ax=ax)
    along = pd.DataFrame({"depth": display.x0[1], "soil": levels})
    assert_allclose(display.response[:, 1], model.predict(along))
    assert [text.get_text() for text in ax.get_yticklabels()] == list(levels)
    model.fit(frame[["soil"]], codes)
    display = FitDisplay.from_estimator(model, frame[["soil"]], codes, grid_resolution=3, ax=ax)
    assert_allclose(display.prediction, model.predict(along[["soil"]]))


def test_a_surface_fades_and_lends_no_colour_away_from_the_data(ax):
    X = 1e3 * QUERIES[QUERIES.sum(axis=1) < 0.9] + [5e5, 6e6]
    y = (X - [5e5, 6e6]).sum(axis=1)
    model = rbf.RBFInterpolator(kernel="cubic", metric="euclidean").fit(X, y)
    display = SurfaceDisplay.from_estimator(model, X, y, grid_resolution=30, ax=ax)
    opacity = display.veil_.get_array()[:, :, 3]
    assert (opacity[8, 8], opacity[-1, -1]) == (0, 0.85)
    assert y.max() <= display.surface_.levels[-1] < 0.8 * display.response.max()
    assert ax.get_aspect() == 1
    assert display.centers_.get_zorder() < display.scatter_.get_zorder()


def test_a_surface_may_show_the_deviation(ax):
    model = two_stage().fit(U, Y)
    display = SurfaceDisplay.from_estimator(model, U, Y, std=True, grid_resolution=9, ax=ax)
    std = model.predict([[display.x0[7], display.x1[2]]], return_std=True)[1]
    assert display.response[2, 7] == pytest.approx(std)


@pytest.mark.parametrize(
    "model",
    [
        two_stage(metric=[[1.0, 0.5], [0.0, 2.0]]),
        two_stage(metric="euclidean", kernel="laplacian"),
        rbf.GradientRBFRegressor(n_centers=4, max_iter=3, kernel="gaussian", metric="warped"),
    ],
    ids=["matrix", "manhattan", "per feature"],
)
def test_surface_outlines_lie_one_spread_from_their_centres(model, ax):
    display = SurfaceDisplay.from_estimator(model.fit(U, Y), U, Y, grid_resolution=9, ax=ax)
    assert display.response[2, 7] == pytest.approx(model.predict([[display.x0[7], display.x1[2]]]))
    layer = model.network_.main_layer
    for unit, outline in enumerate(display.outlines_.get_segments()):
        assert_allclose(layer.activations(layer.input_map(outline))[:, unit], np.exp(-1))


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_regions_carry_the_users_labels(n_classes, ax):
    labels = np.array([NOT_MATHEMATICS, "_hidden", *"abcdefghij"])
    y = labels[U[:, 0].argsort().argsort() * n_classes // len(U)]
    model = rbf.PNNClassifier(spread=0.1).fit(U, y)
    display = SurfaceDisplay.from_estimator(model, U, y, grid_resolution=9, ax=ax)
    along = np.column_stack([display.x0, np.full(9, display.x1[4])])
    assert_array_equal(model.classes_[display.response[4]], model.predict(along))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(model.classes_)
    assert len(np.unique(display.scatter_.get_facecolors(), axis=0)) == n_classes


def test_loss_curve_counts_units_from_one(ax):
    model = make_pipeline(rbf.OLSRBF(spread=0.7, max_centers=8, alpha=0)).fit(U, Y)
    units, loss = LossCurveDisplay.from_estimator(model, ax=ax).line_.get_data()
    assert (units[0], units[-1], ax.get_xlabel()) == (1, model[-1].n_centers_, "units")
    assert loss[-1] == pytest.approx(np.mean((model.predict(U) - Y) ** 2))


def test_heat_map_takes_the_best_over_other_parameters(ax):
    grid = {"spread": ["nearest", 1.0], "overlap": [4, 1, 2], "alpha": [1e-6, 10.0]}
    grid = {f"kmeansrbfregressor__{name}": values for name, values in grid.items()}
    search = GridSearchCV(make_pipeline(two_stage()), grid, cv=2).fit(U, Y)
    display = GridSearchDisplay.from_estimator(search, ax=ax)
    results = pd.DataFrame(search.cv_results_).rename(columns=lambda name: name.split("__")[-1])
    expected = results[results.spread == 1.0].groupby("overlap").mean_test_score.max()
    assert (display.row_values, display.column_values) == (["nearest", 1.0], [1, 2, 4])
    assert_array_equal(display.scores[1], expected)
    column, row = np.add(display.best_.get_xy(), 0.5).astype(int)
    assert display.scores[row, column] == search.best_score_
    with pytest.raises(ValueError, match="Choose rows and columns from"):
        GridSearchDisplay.from_estimator(search, rows="kernel", ax=ax)


def test_heat_map_of_a_halving_search_frames_its_winner(ax):
    def score(model, X, y):
        return -len(X) - model.spread * model.overlap  # the first iteration scores highest

    grid = {"spread": [1.0, 2.0], "overlap": [1, 3]}
    search = HalvingGridSearchCV(two_stage(), grid, scoring=score, cv=2, min_resources=20).fit(U, Y)
    display = GridSearchDisplay.from_estimator(search, ax=ax)
    column, row = np.add(display.best_.get_xy(), 0.5).astype(int)
    assert (row, column, display.scores[row, column]) == (0, 0, search.best_score_)


def test_the_band_is_drawn_under_metadata_routing(ax):
    model = make_pipeline(StandardScaler(), rbf.RegularizedRBF()).fit(LINE, Y)
    with config_context(enable_metadata_routing=True):
        display = FitDisplay.from_estimator(model, LINE, ax=ax)
    assert_allclose(display.std, model.predict(display.grid[:, None], return_std=True)[1])


def test_relevance_is_free_of_units(ax, rng):
    X = rng.random((100, 3))
    frame = pd.DataFrame(X * [1e3, 1e-3, 1], columns=["idle", NOT_MATHEMATICS, "mild"])
    model = rbf.RegularizedRBF(metric="diagonal").fit(frame, np.sin(8 * X[:, 1]) + X[:, 2] ** 2)
    display = RelevanceDisplay.from_estimator(model, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["idle", "mild", NOT_MATHEMATICS]
    assert display.relevance[0] < 0.05
    assert_allclose(display.relevance, model.feature_importances_)
    bare = RelevanceDisplay.from_estimator(model.network_, frame, ax=ax)
    assert_allclose(bare.relevance, display.relevance, atol=0.05)


def test_clear_errors(ax):
    model = two_stage().fit(U, Y)
    with pytest.raises(ValueError, match="SurfaceDisplay for two"):
        FitDisplay.from_estimator(model, U, ax=ax)
    with pytest.raises(ValueError, match="output must be"):
        SurfaceDisplay.from_estimator(model, U, output=1, ax=ax)
    with pytest.raises(ValueError, match="no loss_curve_"):
        LossCurveDisplay.from_estimator(model, ax=ax)
    with pytest.raises(ValueError, match="PCA"):
        RelevanceDisplay.from_estimator(make_pipeline(PCA(), two_stage()).fit(U, Y), ax=ax)
    with pytest.raises(NotFittedError):
        SurfaceDisplay.from_estimator(two_stage(), U, ax=ax)
