"""Our estimators inside the scikit-learn and SciPy tools that people use them with."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.datasets import make_moons
from sklearn.ensemble import StackingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, make_scorer, r2_score
from sklearn.model_selection import HalvingGridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_rbf import (
    OLSRBF,
    GRNNRegressor,
    KMeansRBFClassifier,
    KMeansRBFRegressor,
    PNNClassifier,
    RBFFeatures,
    RBFInterpolator,
    RegularizedRBF,
    RegularizedRBFClassifier,
    TransferRBFRegressor,
)
from tests.helpers import QUERIES, U, rmse, surface


def test_column_transformer_with_text_columns():
    def table(X):
        shift = np.arange(len(X)) % 2
        frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "shift": np.where(shift, "night", "day")})
        return frame, surface(X) + 2 * shift

    def pipeline(numbers, last):
        steps = [("numbers", numbers, ["a", "b"]), ("text", OneHotEncoder(drop="first"), ["shift"])]
        return make_pipeline(ColumnTransformer(steps), last).fit(*table(U))

    assert pipeline(StandardScaler(), RegularizedRBF()).score(*table(QUERIES)) > 0.99
    features = pipeline(RBFFeatures(n_centers=20), LinearRegression())
    assert features.score(*table(QUERIES)) > 0.99
    assert len(set(features[0].get_feature_names_out())) == 21


def test_transformed_target_regressor():
    model = TransformedTargetRegressor(RBFInterpolator(), func=np.log, inverse_func=np.exp)
    model.fit(U, np.exp(5 * surface(U)))
    direct = RBFInterpolator().fit(U, surface(U))
    assert_allclose(np.log(model.predict(QUERIES)) / 5, direct.predict(QUERIES), atol=1e-4)


def test_stacking_keeps_a_transfer_source_and_trusts_the_better_member():
    source = KMeansRBFRegressor().fit(QUERIES, surface(QUERIES))
    members = [("transfer", TransferRBFRegressor(source)), ("blurred", GRNNRegressor(spread=0.7))]
    stack = StackingRegressor(members, LinearRegression(), cv=3).fit(U, surface(U) + 1)
    assert stack.final_estimator_.coef_[0] > 0.9
    assert rmse(stack.predict(QUERIES), surface(QUERIES) + 1) < 0.02


@pytest.mark.parametrize(
    "classifier", [RegularizedRBFClassifier(), KMeansRBFClassifier(), PNNClassifier()], ids=repr
)
def test_calibrated_classifier(classifier):
    X, y = make_moons(450, noise=0.25, random_state=0)
    y = np.array(["low", "high"])[y]
    model = CalibratedClassifierCV(classifier, cv=2).fit(X[:150], y[:150])
    assert log_loss(y[150:], model.predict_proba(X[150:])) < 0.3


def test_halving_grid_search():
    grid = {"spread": ["nearest", "dmax"], "overlap": [0.5, 4.0]}
    search = HalvingGridSearchCV(KMeansRBFRegressor(n_centers=12), grid, cv=3, random_state=0)
    search.fit(QUERIES, surface(QUERIES))
    assert search.best_params_["overlap"] == 4.0
    assert search.score(U, surface(U)) > 0.95


@pytest.mark.parametrize(
    "regressor",
    [RegularizedRBF(), KMeansRBFRegressor(), OLSRBF(), TransferRBFRegressor()],
    ids=repr,
)
def test_sample_weight_is_routed(regressor):
    wrong = np.arange(len(U)) % 3 == 0
    y, train = surface(U) + 9 * wrong, np.arange(45)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler(with_std=False).set_fit_request(sample_weight=False),
            clone(regressor).set_fit_request(sample_weight=True),
        )
        result = cross_validate(
            pipeline,
            U,
            y,
            cv=[(train, np.arange(45, 60))],
            scoring=make_scorer(r2_score).set_score_request(sample_weight=True),
            params={"sample_weight": 1.0 - wrong},
            return_estimator=True,
        )
    kept = train[~wrong[train]]
    without = clone(regressor).fit(U[kept], y[kept])
    assert result["test_score"][0] > 0.9
    assert_allclose(result["estimator"][0].predict(QUERIES), without.predict(QUERIES), atol=1e-3)


@pytest.fixture(scope="module")
def on_a_frame():
    frame = pd.DataFrame(np.random.default_rng(0).random((120, 3)), columns=["a", "b", "idle"])
    y = surface(frame.to_numpy())
    return RegularizedRBF().fit(frame, y), frame, y


def test_permutation_importance_finds_the_idle_column(on_a_frame):
    a, b, idle = permutation_importance(*on_a_frame, n_repeats=2, random_state=0).importances_mean
    assert abs(idle) < 0.01 * min(a, b)


def test_partial_dependence_recovers_an_additive_term(on_a_frame):
    model, frame, _ = on_a_frame
    display = PartialDependenceDisplay.from_estimator(
        model, frame, ["a"], grid_resolution=10, ax=Figure().subplots()
    )
    grid, curve = display.lines_[0, 0].get_data()
    assert np.ptp(curve - np.sin(3 * grid)) < 0.02


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_data_frames(make_frame):
    def frame(X, names="ab"):
        return make_frame(dict(zip(names, X.T)))

    y = make_frame({"y": surface(U)})["y"]
    model, plain = KMeansRBFRegressor().fit(frame(U), y), KMeansRBFRegressor().fit(U, surface(U))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.predict(frame(QUERIES)), plain.predict(QUERIES), atol=1e-8)
    assert_allclose(model.predict_gradient(frame(U)), plain.predict_gradient(U), atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(QUERIES, "ba"))
    library = make_frame.__module__.partition(".")[0]
    hidden = RBFFeatures(n_centers=4).set_output(transform=library).fit_transform(frame(U))
    assert isinstance(hidden, make_frame)
    assert hidden.shape == (len(U), 4)


def test_minimize_with_the_gradient():
    def bowl(X):
        return -np.exp(-4 * ((X - [0.4, 0.6]) ** 2).sum(axis=1))

    model = RBFInterpolator().fit(U, bowl(U))
    result = minimize(
        lambda x: model.predict([x])[0],
        [0.8, 0.2],
        jac=lambda x: model.predict_gradient([x])[0],
        bounds=[(0, 1)] * 2,
    )
    assert_allclose(result.x, [0.4, 0.6], atol=0.01)
