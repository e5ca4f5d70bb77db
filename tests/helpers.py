"""Inputs and oracles that many tests share."""

import numpy as np
from sklearn.base import BaseEstimator

import sklearn_rbf

U = np.random.default_rng(0).random((60, 2))
QUERIES = 0.1 + 0.8 * np.random.default_rng(1).random((200, 2))


def surface(Z):
    return np.sin(3 * Z[:, 0]) + np.cos(3 * Z[:, 1])


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - b) ** 2)))


def finite_differences(function, X, step=1e-5):
    """Central differences, with the features on the last axis. `step` may be one per feature."""
    steps = np.broadcast_to(step, X.shape[1])
    columns = [
        (function(X + shift) - function(X - shift)) / (2 * h)
        for shift, h in zip(np.diag(steps), steps)
    ]
    return np.stack(columns, axis=-1)


def public_estimators():
    members = (getattr(sklearn_rbf, name) for name in sklearn_rbf.__all__)
    return [
        kind() for kind in members if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    ]


def estimators_and_solvers():
    """Every public estimator with defaults, and again with each other way that it can solve."""
    return [
        *public_estimators(),
        sklearn_rbf.RBFInterpolator(solver="patches"),
        sklearn_rbf.RegularizedRBF(solver="patches"),
        sklearn_rbf.RegularizedRBF(max_centers=30),
        sklearn_rbf.KMeansRBFRegressor(solver="pinv"),
        sklearn_rbf.KMeansRBFRegressor(solver="lms"),
        sklearn_rbf.KMeansRBFRegressor(normalize=True),
    ]


def label(estimator):
    return "".join(repr(estimator).split())
