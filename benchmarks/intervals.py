"""Whether intervals hold what they promise, how sharp they are, and what they cost."""

import numpy as np
from scipy.stats import norm, qmc
from sklearn.base import BaseEstimator, is_regressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import sklearn_rbf
from benchmarks.common import geometric_mean, load_sets, print_table, race, split, timed
from benchmarks.surrogates import DEVELOPED_ON, KEPT_OUT

COVERAGE = 0.9


def regressors():
    kinds = (getattr(sklearn_rbf, name) for name in sklearn_rbf.__all__)
    kinds = (k for k in kinds if isinstance(k, type) and issubclass(k, BaseEstimator))
    return [kind for kind in kinds if is_regressor(kind())]


def is_inside(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def interval_score(bounds, y):
    misses = np.maximum(bounds[:, 0] - y, 0) + np.maximum(y - bounds[:, 1], 0)
    return np.mean(bounds[:, 1] - bounds[:, 0] + 2 / (1 - COVERAGE) * misses)


def conformal_quantiles(X, y, queries):
    """Romano, Patterson and Candes 2019, with a fifth of the rows to calibrate."""
    n = len(X) * 4 // 5
    low, high = (
        HistGradientBoostingRegressor(loss="quantile", quantile=q, random_state=0).fit(X[:n], y[:n])
        for q in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    excess = np.maximum(low.predict(X[n:]) - y[n:], y[n:] - high.predict(X[n:]))
    margin = np.quantile(excess, min(1, COVERAGE * (1 + 1 / len(excess))), method="higher")
    return np.column_stack([low.predict(queries) - margin, high.predict(queries) + margin])


def sharpness(options):
    """90% intervals of `AutoRBFRegressor` on a random quarter of each table.

    The score is the interval score over that of conformalised quantile regression with
    `HistGradientBoostingRegressor`. Fifths are those of the predictions.
    """

    def measure(name, X, y):
        X, y, queries, truth = split(X, y, options.seed, options.rows or 8000)
        model = sklearn_rbf.AutoRBFRegressor().fit(X, y)
        bounds = model.predict_interval(queries, COVERAGE)
        inside = is_inside(bounds, truth)
        fifths = np.array_split(inside[model.predict(queries).argsort()], 5)
        peer = interval_score(conformal_quantiles(X, y, queries), truth)
        least = min(fifth.mean() for fifth in fifths)
        return (
            name,
            len(truth),
            100 * inside.mean(),
            100 * least,
            interval_score(bounds, truth) / peer,
        )

    sets = load_sets(options.data, "regression", options.only)
    header = ["Set", "Test rows", "Coverage, %", "Worst fifth, %", "Score"]
    scores = [row[-1] for row in print_table(header, (measure(n, *s) for n, s in sets.items()))]
    print(f"Score: geometric mean {geometric_mean(scores):.3f}, median {np.median(scores):.3f}.\n")


def coverage(options):
    """The share of new rows within 90% intervals, in %, after training on 600 rows, or on `--rows`.

    A quarter of each table or more is kept back. Only tables that leave at least 400 rows to test
    on count; up to 3,000 are used.
    """
    splits = {}
    for name, (X, y) in load_sets(options.data, "regression", options.only).items():
        order = np.random.default_rng(options.seed).permutation(len(X))
        train, test = np.split(order, [min(options.rows or 600, len(X) * 3 // 4)])
        if len(test) >= 400:
            splits[name] = X[train], y[train], X[test[:3000]], y[test[:3000]]

    def measure(kind):
        shares = np.array(
            [
                100 * is_inside(kind().fit(X, y).predict_interval(queries, COVERAGE), truth).mean()
                for X, y, queries, truth in splits.values()
            ]
        )
        outside = [f"{name} {own:.1f}" for name, own in zip(splits, shares) if abs(own - 90) > 4]
        figures = np.median(shares), shares.min(), shares.max()
        return f"`{kind.__name__}`", len(shares), *figures, ", ".join(outside) or "none"

    header = ["Estimator", "Sets", "Median", "Least", "Most", "Outside 86 to 94"]
    print_table(header, map(measure, regressors()))


def cost(options):
    """On 3,000 rows of Friedman's first function, and 20,000 queries.

    A fit leaves calibration to the first call, whose time is shown as a share of the fit's.
    """
    X, y = make_friedman1(23_000, noise=1, random_state=options.seed)

    def measure(kind):
        fit_time, model = timed(lambda: kind().fit(X[:3000], y[:3000]))
        first_time = timed(lambda: model.predict_interval(X[:1]))[0]
        (plain, _), (wide, _) = race(
            lambda: model.predict(X[3000:]), lambda: model.predict_interval(X[3000:])
        )
        return f"`{kind.__name__}`", first_time / fit_time, wide / plain

    print_table(
        ["Estimator", "Calibration / fit", "Interval / prediction"], map(measure, regressors())
    )


def designs(options):
    """Uniform queries within 1.96 deviations, in %, after a Latin hypercube of 10 rows a feature.

    There are five runs of each function of `surrogates.designs`.
    """

    def covered(kind, function, low, high, seed):
        X = qmc.scale(qmc.LatinHypercube(len(low), seed=seed).random(10 * len(low)), low, high)
        queries = np.random.default_rng(seed).uniform(low, high, (2000, len(low)))
        mean, std = kind().fit(X, function(*X.T)).predict(queries, return_std=True)
        return 100 * np.mean(np.abs(mean - function(*queries.T)) <= 1.96 * std)

    def measure(kind, role, problems):
        seeds = 100 + 5 * options.seed + np.arange(5)
        shares = np.array(
            [covered(kind, *own, seed) for own in problems.values() for seed in seeds]
        )
        return (
            f"`{kind.__name__}`",
            role,
            shares.mean(),
            shares.min(),
            f"{np.sum(shares < 80)} of {len(shares)}",
        )

    kinds = sklearn_rbf.RBFInterpolator, sklearn_rbf.RegularizedRBF
    roles = {"developed on": DEVELOPED_ON, "kept out": KEPT_OUT}
    print_table(
        ["Estimator", "Functions", "Mean", "Least", "Under 80"],
        (measure(kind, *role) for kind in kinds for role in roles.items()),
    )


def search(options):
    """How far above Branin's minimum `RegularizedRBF` ends, by expected improvement.

    Each of ten searches has 8 runs of a Latin hypercube and 32 chosen ones, as in the gallery.
    """
    function, low, high = DEVELOPED_ON["branin"]

    def shortfall(seed, include_noise):
        rng = np.random.default_rng(seed)
        X = qmc.scale(qmc.LatinHypercube(2, seed=seed).random(8), low, high)
        for _ in range(32):
            y = function(*X.T)
            steps = rng.normal(size=(600, 2)) * np.geomspace(0.01, 1, 600)[:, None]
            places = np.vstack(
                [rng.uniform(low, high, (2000, 2)), (X[y.argmin()] + steps).clip(low, high)]
            )
            model = sklearn_rbf.RegularizedRBF().fit(X, y)
            mean, std = model.predict(places, return_std=True, include_noise=include_noise)
            gain, std = y.min() - mean, std + 1e-100
            X = np.vstack(
                [X, places[np.argmax(gain * norm.cdf(gain / std) + std * norm.pdf(gain / std))]]
            )
        return function(*X.T).min() - 5 / (4 * np.pi)

    def measure(include_noise):
        ends = np.array([shortfall(100 + 10 * options.seed + k, include_noise) for k in range(10)])
        return include_noise, np.median(ends), ends.max(), f"{np.sum(ends < 1e-3)} of 10"

    print_table(["`include_noise`", "Median", "Worst", "Within 0.001"], map(measure, (False, True)))


CASES = {
    "sharpness": sharpness,
    "coverage": coverage,
    "designs": designs,
    "search": search,
    "cost": cost,
}
