"""The defaults against independent peers, so that a change which makes tuning worse fails here."""

from functools import cache

import numpy as np
import pytest
from scipy import interpolate
from sklearn import datasets
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from sklearn_rbf import RBFInterpolator
from tests.helpers import label, public_estimators, rmse

TABLES = {
    "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
    "friedman1": datasets.make_friedman1(1200, noise=1, random_state=0),
    "friedman2": datasets.make_friedman2(1200, noise=60, random_state=0),
    "friedman3": datasets.make_friedman3(1200, noise=0.05, random_state=0),
}
CLASSES = {
    "cancer": datasets.load_breast_cancer(return_X_y=True),
    "moons": datasets.make_moons(1200, noise=0.3, random_state=0),
    "rings": datasets.make_gaussian_quantiles(n_samples=1200, n_features=4, random_state=0),
}
REGRESSION_PEERS = [
    RidgeCV(np.logspace(-3, 3, 13)),
    ExtraTreesRegressor(50, min_samples_leaf=2, random_state=0),
    GridSearchCV(SVR(), {"C": [1, 10, 100], "gamma": [0.02, 0.1, 0.5]}, cv=3),
]
CLASS_PEERS = [
    GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [15, 40]}, scoring="neg_log_loss"),
    LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000),
]
# The most that each default's error may be of the best peer's, in geometric mean. Each leaves
# room for another machine's rounding to change a close choice: 5%, and 10% for log loss.
LIMITS = {
    "AutoRBFRegressor": 0.88,
    "RegularizedRBF": 0.88,
    "KMeansRBFRegressor": 0.89,
    "OLSRBF": 0.91,
    "EvolutionaryRBFRegressor": 0.92,
    "GradientRBFRegressor": 0.97,
    "ResourceAllocatingRBF": 0.94,
    "GRNNRegressor": 1.35,
    "TransferRBFRegressor": 0.89,
    "AutoRBFClassifier": 0.73,
    "RegularizedRBFClassifier": 0.79,
    "KMeansRBFClassifier": 0.75,
    "OLSRBFClassifier": 1.02,
    "EvolutionaryRBFClassifier": 0.82,
    "GradientRBFClassifier": 0.75,
    "PNNClassifier": 0.95,
}
TRAINED = 200


def held_out_error(model, X, y):
    train, test = np.split(np.random.default_rng(0).permutation(len(X)), [TRAINED])
    if is_classifier(model):
        return log_loss(y[test], model.fit(X[train], y[train]).predict_proba(X[test]))
    y = y / y.std()
    return rmse(model.fit(X[train], y[train]).predict(X[test]), y[test])


@cache
def best_peer(name):
    peers, table = (CLASS_PEERS, CLASSES) if name in CLASSES else (REGRESSION_PEERS, TABLES)
    scaled = (make_pipeline(StandardScaler(), clone(peer)) for peer in peers)
    return min(held_out_error(peer, *table[name]) for peer in scaled)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "model", [m for m in public_estimators() if type(m).__name__ in LIMITS], ids=label
)
def test_defaults_keep_their_lead_on_tables(model):
    tables = TABLES if is_regressor(model) else CLASSES
    ratios = [held_out_error(clone(model), *tables[name]) / best_peer(name) for name in tables]
    assert np.exp(np.log(ratios).mean()) < LIMITS[type(model).__name__]


@pytest.mark.parametrize(
    ("function", "limit"),
    [
        (lambda X: np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1]), 0.05),
        (lambda X: np.abs(np.sin(6 * X[:, 0] * X[:, 1])), 1.1),
    ],
    ids=["smooth", "creased"],
)
def test_the_interpolator_keeps_its_lead_on_scipy(function, limit, rng):
    X, new = rng.random((2, 300, 2))
    ours = RBFInterpolator().fit(X, function(X)).predict(new)
    theirs = interpolate.RBFInterpolator(X, function(X))(new)
    assert rmse(ours, function(new)) < limit * rmse(theirs, function(new))
