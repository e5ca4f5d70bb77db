"""Error, units and time of every estimator with its defaults, and of each two-stage rule."""

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rbf
from benchmarks.common import error_rate, load_sets, print_table, rmse, split, timed

RULES = [
    *({"centers": rule} for rule in ("competitive", "fcm", "random")),
    *({"spread": rule} for rule in ("nearest", "dmax", "cluster")),
    {"normalize": True},
    *({"solver": name} for name in ("pinv", "lms")),
]


def defaults(is_wanted):
    public = (getattr(sklearn_rbf, name) for name in sklearn_rbf.__all__)
    models = (
        kind() for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    )
    return [model for model in models if is_wanted(model)]


def compare(options, kind, usual_sets, linear, models, error):
    sets = load_sets(options.data, kind, options.only or usual_sets)
    splits = [split(X, y, options.seed) for X, y in sets.values()]

    def row(label, model, baseline=None):
        cells, errors = [], []
        for X, y, X_test, y_test in splits:
            seconds = timed(lambda: model.fit(X, y))[0]  # noqa: B023
            errors.append(error(model.predict(X_test), y_test))
            cells += [errors[-1], getattr(model, "n_centers_", ""), seconds]
        beats = "" if baseline is None else all(map(float.__lt__, errors, baseline))
        return [label, *cells, {True: "yes", False: "NO"}.get(beats, "")], errors

    def rows():
        first, baseline = row("Linear model", make_pipeline(StandardScaler(), linear))
        yield first
        for model in models:
            yield row(f"`{model!r}`", model, baseline)[0]

    columns = (title for name in sets for title in (f"{name}: error", "units", "seconds"))
    print_table(["Estimator", *columns, "Beats linear"], rows())


def regression(options, models):
    compare(options, "regression", ("airfoil", "concrete"), LinearRegression(), models, rmse)


def classification(options, models):
    linear = LogisticRegression(max_iter=1000)
    compare(options, "classification", ("banana", "vowel"), linear, models, error_rate)


def estimators(options):
    """Every estimator with its defaults, on the usual split: RMSE, or the share of wrong labels."""
    regression(options, defaults(is_regressor))
    classification(options, defaults(is_classifier))


def rules(options):
    """The two-stage estimators under each rule and solver, on the usual split."""
    regression(options, [sklearn_rbf.KMeansRBFRegressor(**rule) for rule in [{}, *RULES]])
    with_logistic = [{}, *RULES, {"solver": "logistic"}]
    classification(options, [sklearn_rbf.KMeansRBFClassifier(**rule) for rule in with_logistic])


CASES = {"estimators": estimators, "rules": rules}
