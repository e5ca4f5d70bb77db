"""Transfer from a `KMeansRBFRegressor` to a few target rows, and the two solvers."""

from argparse import Namespace
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.common import geometric_mean, load_sets, print_table, race, rmse
from sklearn_rbf import KMeansRBFRegressor, TransferRBFRegressor
from sklearn_rbf._methods.transfer import averaging, correction, planner

DRAWS = 10
MAX_ROWS = 4000


def tuned_svr(X, y):
    grid = {"C": [0.3, 3, 30], "gamma": [0.01, 0.05, 0.25]}
    search = GridSearchCV(SVR(), grid, cv=3, scoring="neg_mean_squared_error")
    model = make_pipeline(StandardScaler(), search)
    return TransformedTargetRegressor(model, transformer=StandardScaler()).fit(X, y)


def domains(options):
    """Each set's name, source rows and target rows."""
    for name, (X, y) in load_sets(options.data, "transfer", options.only).items():
        rng = np.random.default_rng(options.seed)
        picks = [rng.permutation(np.flatnonzero(X[:, -1] == d))[:MAX_ROWS] for d in (0, 1)]
        yield name, *((X[rows, :-1], y[rows]) for rows in picks)


@cache
def fitted_source(folder, seed, name):
    """Shared by the cases of one run."""
    ((_, old, _),) = domains(Namespace(data=folder, seed=seed, only=[name]))
    return KMeansRBFRegressor().fit(*old)


def draws(target, n_rows, seed, wrong=0.0):
    """Training and test rows; a share of the training targets is off by 5 to 10 deviations."""
    X, y = target
    for draw in range(DRAWS):
        rng = np.random.default_rng([seed, draw])
        train, test = np.split(rng.permutation(len(X)), [n_rows])
        measured, count = y[train], round(wrong * n_rows)
        measured[:count] += rng.choice([-1, 1], count) * rng.uniform(5, 10, count) * y.std()
        yield X[train], measured, X[test], y[test]


def mean_error(fit_model, target, n_rows, seed, wrong=0.0):
    splits = draws(target, n_rows, seed, wrong)
    return float(np.mean([rmse(fit_model(X, y).predict(T), t) for X, y, T, t in splits]))


def report(header, rows):
    table = print_table(header, rows)
    ratios = [row[-1] for row in table]
    print(f"Ratio: geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}\n")


def helps(options, n_rows):
    """RMSE against the better of the source alone and an SVR tuned on the target rows."""

    def measure(name, old, new):
        source = fitted_source(options.data, options.seed, name)
        fits = [lambda X, y: source, tuned_svr, TransferRBFRegressor(source).fit]
        alone, svr, ours = (mean_error(each, new, n_rows, options.seed) for each in fits)
        return name, alone, svr, ours, ours / min(alone, svr)

    report(["set", "source", "SVR", "transfer", "ratio"], (measure(*d) for d in domains(options)))


def useless_source(options):
    def measure(name, old, new):
        shuffled = np.random.default_rng(options.seed).permutation(old[1])
        sources = [None, KMeansRBFRegressor().fit(old[0], shuffled)]
        fits = [TransferRBFRegressor(source).fit for source in sources]
        without, ours = (mean_error(each, new, 30, options.seed) for each in fits)
        return name, without, ours, ours / without

    report(["set", "no source", "shuffled", "ratio"], (measure(*d) for d in domains(options)))


@contextmanager
def squared_loss():
    """The same units and tuning, with every row kept and the ridge fit that tuning assumed."""

    def ridge(programme, solver, steps):
        weight = programme.cost / programme.epsilon * averaging._TUBE / averaging._SLOPE
        model = Ridge(solver="svd").fit(programme.G, programme.y, weight)
        return model.coef_, model.intercept_

    keep_all = patch.object(planner, "plausible_rows", lambda Z, *_, **__: np.full(len(Z), True))
    with keep_all, patch.object(correction, "solve", ridge):
        yield


def wrong_rows(options):
    def measure(name, old, new):
        model = TransferRBFRegressor(fitted_source(options.data, options.seed, name))
        error = partial(mean_error, model.fit, new, 30, options.seed)
        with squared_loss():
            squared = error(wrong=0.1)
        ours = error(wrong=0.1)
        return name, error(), squared, ours, ours / squared

    header = ["set", "clean rows", "a tenth wrong, squared loss", "a tenth wrong", "ratio"]
    report(header, (measure(*d) for d in domains(options)))


def solvers(options):
    """Whole fits of one programme with 5,000 rows and 100 units."""
    X, y = make_friedman1(7000, 5, noise=1, random_state=options.seed)
    source = KMeansRBFRegressor(n_centers=100, metric="standardized").fit(X[5000:], y[5000:])
    X, y = X[:5000], y[:5000] + 5 * X[:5000, 0] ** 2
    numbers = {"rho": 0.8, "C": 10.0, "epsilon": 0.3, "overlap": 0.5}
    names = ["cvxpy", "interior_point"]
    models = [TransferRBFRegressor(source, solver=name, **numbers) for name in names]
    results = race(*(partial(model.fit, X, y) for model in models), repeats=2)

    def objective(model):
        loss = np.maximum(np.abs(y - model.predict(X)) - model.epsilon, 0).sum()
        return model.weights_ @ model.weights_ / 2 + model.C * loss

    (slow, oracle), (quick, ours) = results
    gap = abs(objective(ours) / objective(oracle) - 1)
    assert gap < 1e-6
    header = ["cvxpy (s)", "interior point (s)", "speed-up", "objectives differ by"]
    print_table(header, [(slow, quick, slow / quick, float(gap))])


CASES = {f"rows_{count}": partial(helps, n_rows=count) for count in (10, 30, 100, 300)} | {
    "useless_source": useless_source,
    "wrong_rows": wrong_rows,
    "solvers": solvers,
}
