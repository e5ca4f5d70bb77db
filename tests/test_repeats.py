"""Repeated rows measure the noise, so the sites that they stand on must be met that closely."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import Ridge

from sklearn_rbf import KMeansRBFClassifier, KMeansRBFRegressor, RegularizedRBF
from sklearn_rbf._data import prepare_rows
from sklearn_rbf._output.holdout import left_out_of_ridge
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.validation import Validation
from tests.helpers import label, public_estimators, rmse

pytestmark = pytest.mark.filterwarnings("ignore:Repeated points")

REGRESSORS = [model for model in public_estimators() if is_regressor(model)]
CLASSIFIERS = [model for model in public_estimators() if is_classifier(model)]
CORNERS = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
CALENDAR = np.array(list(itertools.product(range(6), range(5))), dtype=float)
EFFECTS = np.random.default_rng(3).normal(size=30)
DESIGNS = {
    "doses": (np.c_[[0, 0.1, 1, 10, 100]], np.array([0, 0.3, 1.5, 2.7, 3]), 0.1),
    "factorial": (CORNERS, 2 * (CORNERS[:, 0] != CORNERS[:, 1]) + CORNERS[:, 2], 0.1),
    "categories": (np.eye(14), EFFECTS[:14], 0.1),
    "calendar": (CALENDAR, EFFECTS, 0.1),
    "copies": (np.eye(9), EFFECTS[:9], 0.0),
}


@pytest.mark.parametrize("model", REGRESSORS, ids=label)
@pytest.mark.parametrize("name", DESIGNS)
def test_repeated_sites_are_met(model, name, rng):
    sites, truth, noise = DESIGNS[name]
    y = truth.repeat(8) + rng.normal(0, noise, 8 * len(sites))
    assert rmse(clone(model).fit(sites.repeat(8, axis=0), y).predict(sites), truth) < 0.15


@pytest.mark.parametrize("model", [*CLASSIFIERS, KMeansRBFClassifier(solver="logistic")], ids=label)
@pytest.mark.parametrize("rates", [[0, 1], [0.1, 0.8, 0.3, 0.95, 0.5, 0.2]], ids=["pure", "mixed"])
def test_class_rates_by_level(model, rates):
    levels = np.eye(len(rates))
    y = (np.arange(60) < 60 * np.c_[rates]).ravel()
    chances = clone(model).fit(levels.repeat(60, axis=0), y).predict_proba(levels)[:, 1]
    assert_allclose(chances, rates, atol=0.1)


@pytest.mark.parametrize("model", [RegularizedRBF(), KMeansRBFRegressor()], ids=label)
def test_copies_of_related_sites_are_still_smoothed(model, rng):
    X, new = rng.random((2, 120, 2))
    y = X[:, 0] + rng.normal(0, 0.3, 120)
    heavy = clone(model).fit(X.repeat(20, axis=0), y.repeat(20)).predict(new)
    assert_allclose(heavy, clone(model).fit(X, y).predict(new), atol=1e-3)


def test_single_readings_are_judged_as_refits_without_them(rng):
    X, y = rng.normal(size=(6, 2)).repeat(2, axis=0), rng.normal(size=12)
    rows = prepare_rows(X, y[:, None], np.ones(12), seed=0)[0]
    inverse = np.linalg.inv(X.T @ X + np.eye(2))
    leverage = rows.weight * np.einsum("ij,jk,ik->i", rows.X, inverse, rows.X)
    left = left_out_of_ridge(rows.Y - rows.X @ inverse @ X.T @ y[:, None], leverage)
    held = Validation(rows, SquaredLoss()).held_out(left)
    for row in range(12):
        refit = Ridge(fit_intercept=False).fit(X, y, np.arange(12) != row)
        judged = np.abs(held.rows.Y[:, 0] - y[row]).argmin()
        assert_allclose(held.outputs[judged], refit.predict(X[[row]]))
