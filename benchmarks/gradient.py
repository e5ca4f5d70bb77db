"""Gradient-trained networks against SVR and LightGBM."""

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks.common import error_rate, geometric_mean, load_sets, print_table, rmse, split, timed
from benchmarks.peers import peer_error, tuned_svm
from sklearn_rbf import GradientRBFClassifier, GradientRBFRegressor


def _large_set(options):
    if options.data is None:
        return split(*make_friedman1(4000, noise=0.1, random_state=0), options.seed, 4000)
    return split(*load_sets(options.data, "regression", ["kin40k"])["kin40k"], options.seed, 4000)


def svr(options):
    """Defaults against a scaled and tuned SVR, on 3,000 rows of kin40k (or of Friedman 1).

    The SVR's time leaves out its search.
    """
    X, y, X_test, y_test = _large_set(options)
    GradientRBFRegressor().fit(X[:1000], y[:1000])  # compile first

    def row(name, model):
        seconds = timed(lambda: model.fit(X, y))[0]
        return name, seconds, rmse(model.predict(X_test), y_test)

    models = {"GradientRBFRegressor": GradientRBFRegressor(), "SVR": tuned_svm(X, y)}
    ours, theirs = print_table(["model", "fit s", "RMSE"], (row(*m) for m in models.items()))
    print(f"time ratio {ours[1] / theirs[1]:.3f}, error ratio {ours[2] / theirs[2]:.3f}\n")


def _ratios(options, kind, model, error):
    def row(name, X, y):
        X, y, X_test, y_test = data = split(X, y, options.seed)
        seconds = timed(lambda: model.fit(X, y))[0]
        ours = error(model.predict(X_test), y_test)
        theirs = peer_error(options, name, "lightgbm", data, kind == "classification")
        return name, len(X), model.n_centers_, seconds, ours, ours / theirs

    sets = load_sets(options.data, kind, options.only)
    header = ["set", "rows", "units", "fit s", "error", "over LightGBM"]
    ratios = [r[-1] for r in print_table(header, (row(n, *data) for n, data in sets.items()))]
    print(f"median {np.median(ratios):.3f}, geometric mean {geometric_mean(ratios):.3f}\n")


def regression(options):
    """`GradientRBFRegressor()`: test RMSE on the usual split, over early-stopped LightGBM's."""
    _ratios(options, "regression", GradientRBFRegressor(), rmse)


def classification(options):
    """`GradientRBFClassifier()`: wrong labels on the usual split, over LightGBM's."""
    _ratios(options, "classification", GradientRBFClassifier(), error_rate)


def scaling(options):
    """`GradientRBFRegressor()` on more and more rows of Friedman 1, with 10 features."""
    X, y = make_friedman1(210_000, noise=1, random_state=0)
    GradientRBFRegressor().fit(X[:1000], y[:1000])

    def row(n):
        seconds, model = timed(lambda: GradientRBFRegressor().fit(X[:n], y[:n]))
        return n, model.n_centers_, seconds, rmse(model.predict(X[-10_000:]), y[-10_000:])

    print_table(
        ["rows", "units", "fit s", "RMSE (noise 1)"], map(row, (100, 3000, 30_000, 200_000))
    )


CASES = {case.__name__: case for case in (svr, regression, classification, scaling)}
