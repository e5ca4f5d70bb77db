"""Inputs and oracles that many tests share."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import sklearn_rbf

U = np.random.default_rng(0).random((60, 2))
QUERIES = 0.1 + 0.8 * np.random.default_rng(1).random((200, 2))


def surface(Z):
    return np.sin(3 * Z[:, 0]) + np.cos(3 * Z[:, 1])


def mixed_table(n_rows, seed=0):
    """A frame with every kind of column and gap, and its y. Each seed has a level of its own."""
    rng = np.random.default_rng(seed)
    size, hours = rng.random(n_rows), rng.integers(10**4, size=n_rows)
    city, shop = rng.integers(4, size=n_rows), rng.integers(30, size=n_rows)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "city": np.array(["Oslo", "Łódź", None, f"new {seed}"])[city],
            "label": [f"shop {number + seed}" for number in shop],
            "floor": pd.Categorical(rng.choice([1, 2.5, 7 + seed, np.nan], n_rows)),
            "is_new": rng.random(n_rows) < 0.5,
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h"),
        }
    )
    y = 3 * size + city % 2 + np.sin(shop) + frame.is_new + np.sin(2 * np.pi * hours / 24)
    return frame, y.to_numpy() + (frame.floor == 1).to_numpy() + rng.normal(0, 0.1, n_rows)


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
