"""The blends against boosted trees."""

import resource

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.common import error_rate, geometric_mean, load_sets, print_table, rmse, split, timed
from benchmarks.peers import fit_catboost, fit_lightgbm, realmlp_predictions
from sklearn_rbf import (
    AutoRBFClassifier,
    AutoRBFRegressor,
    GradientRBFRegressor,
    KMeansRBFRegressor,
    RegularizedRBF,
)

# Every third set. The blend's present members, links and search were chosen without them.
KEPT_OUT = {"airfoil", "concrete", "energy", "house_8l", "naval", "protein", "wine_red"}


def _splits(options, kind, max_rows=8000):
    for name, (X, y) in load_sets(options.data, kind, options.only).items():
        yield name, split(X, y, options.seed, options.rows or max_rows)


def _regression_table(options, max_rows):
    def row(name, data):
        X, y, X_test, y_test = data
        fits = AutoRBFRegressor().fit, fit_lightgbm, fit_catboost
        times, models = zip(*(timed(lambda fit=fit: fit(X, y)) for fit in fits))
        ours, *peers = (rmse(model.predict(X_test), y_test) for model in models)
        neural = rmse(realmlp_predictions(X, y, X_test), y_test) if max_rows else None
        ratios = [ours / own for own in (*peers, neural) if own]
        role = "kept out" if name in KEPT_OUT else "developed on"
        return name, role, len(X), max(ratios), *(*ratios, "")[:3], times[0], times[0] / times[2]

    X = np.random.default_rng(0).random((2500, 5))
    AutoRBFRegressor().fit(X, np.sin(9 * X).sum(axis=1) + X[::-1, 0])  # loads the compiled loops
    header = ["Set", "Role", "Rows", "RMSE / best", "/ LightGBM", "/ CatBoost", "/ RealMLP"]
    header += ["Fit, s", "Time / CatBoost"]
    rows = print_table(header, (row(*case) for case in _splits(options, "regression", max_rows)))
    for role in ("developed on", "kept out", "all"):
        if found := [(own[3], own[-1]) for own in rows if role in (own[1], "all")]:
            (error, time), worst = np.median(found, axis=0), max(found)[0]
            print(f"- Sets {role}: median {error:.3f}, worst {worst:.3f}, median time {time:.1f}")
    print()


def regression(options):
    """Test RMSE of `AutoRBFRegressor` over that of each peer, on a random split of each set.

    LightGBM stops early, and CatBoost and RealMLP have their defaults. All are run here.
    """
    _regression_table(options, 8000)


def all_rows(options):
    """As `auto.regression`, with no cap on the rows. Meant for `--only protein california`."""
    _regression_table(options, None)
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB\n")


def huber(options):
    """Test RMSE once five training targets are multiplied by ten, over that of the clean fit."""

    def row(name, kind, data):
        X, y, X_test, y_test = data
        wrong = y * np.where(np.arange(len(y)) < 5, 10, 1)
        clean, *others = (
            rmse(kind(loss=loss).fit(X, own).predict(X_test), y_test)
            for own in (y, wrong)
            for loss in ("squared_error", "huber")
        )
        return name, kind.__name__, *(error / clean for error in others)

    sets = load_sets(options.data, "regression", options.only or ["concrete"])
    kinds = AutoRBFRegressor, RegularizedRBF, KMeansRBFRegressor, GradientRBFRegressor
    header = ["Set", "Estimator", "Huber, clean", "Squared error, wrong", "Huber, wrong"]
    print_table(header, (row(n, k, split(*sets[n], options.seed)) for n in sets for k in kinds))


def effort(options):
    """Test RMSE and time at other efforts, over those of the default, on at most 3,000 rows."""

    def row(name, X, y, X_test, y_test):
        fits = [timed(lambda e=e: AutoRBFRegressor(effort=e).fit(X, y)) for e in (0.25, 1, 4)]
        errors = [rmse(model.predict(X_test), y_test) for _, model in fits]
        return name, *(x for i in (0, 2) for x in (errors[i] / errors[1], fits[i][0] / fits[1][0]))

    header = ["Set", "RMSE at 0.25", "Time", "RMSE at 4", "Time"]
    print_table(header, (row(name, *data) for name, data in _splits(options, "regression", 4000)))


def classification(options):
    """Wrong labels and log loss of `AutoRBFClassifier`, over the best of LightGBM and CatBoost."""

    def row(name, data):
        X, y, X_test, y_test = data
        seconds, model = timed(lambda: AutoRBFClassifier().fit(X, y))
        ours, *peers = (
            (
                error_rate(own.predict(X_test).ravel(), y_test),
                log_loss(y_test, own.predict_proba(X_test)),
            )
            for own in (model, fit_lightgbm(X, y, True), fit_catboost(X, y, True))
        )
        return name, *(ours / np.min(peers, axis=0)), seconds

    header = ["Set", "Errors / best", "Log loss / best", "Fit, s"]
    rows = print_table(header, (row(*case) for case in _splits(options, "classification")))
    print("Geometric means", *(f"{geometric_mean([r[i] for r in rows]):.3f}" for i in (1, 2)), "\n")


CASES = {
    "regression": regression,
    "classification": classification,
    "all_rows": all_rows,
    "effort": effort,
    "huber": huber,
}
