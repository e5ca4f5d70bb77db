"""Transfer to a few target rows, from networks, boosted trees and simulations; and its solvers."""

from argparse import Namespace
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from scipy.stats import qmc
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.common import geometric_mean, load_sets, print_table, race, rmse
from sklearn_rbf import KMeansRBFRegressor, RBFInterpolator, TransferRBFRegressor
from sklearn_rbf._methods.transfer import averaging, correction, planner

DRAWS = 20
MAX_ROWS = 4000
FIRST_DRAW = 1000  # the defaults were developed on other draws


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
def fitted_source(folder, seed, name, kind="network"):
    """Shared by the cases of one run."""
    ((_, old, _),) = domains(Namespace(data=folder, seed=seed, only=[name]))
    if kind == "network":
        return KMeansRBFRegressor().fit(*old)
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1).fit(*old)


def draws(target, n_rows, seed, wrong=0.0):
    """Training and test rows; a share of the training targets is off by 5 to 10 deviations."""
    X, y = target
    for draw in range(FIRST_DRAW, FIRST_DRAW + DRAWS):
        rng = np.random.default_rng([seed, draw])
        train, test = np.split(rng.permutation(len(X))[: n_rows + 1000], [n_rows])
        measured, count = y[train], round(wrong * n_rows)
        measured[:count] += rng.choice([-1, 1], count) * rng.uniform(5, 10, count) * y.std()
        yield X[train], measured, X[test], y[test]


def mean_error(fit_model, target, n_rows, seed, wrong=0.0):
    splits = draws(target, n_rows, seed, wrong)
    return float(np.mean([rmse(fit_model(X, y).predict(T), t) for X, y, T, t in splits]))


def report(header, rows):
    ratios = [row[-1] for row in print_table(header, rows)]
    middles = f"median {np.median(ratios):.3f}, geometric mean {geometric_mean(ratios):.3f}"
    print(f"Ratio: {middles}, worst {max(ratios):.3f}\n")


def baselines(source, X, y, T):
    at_rows, at_tests = source.predict(X), source.predict(T)
    line = LinearRegression().fit(at_rows[:, None], y).predict(at_tests[:, None])
    return (
        at_tests,
        tuned_svr(X, y).predict(T),
        line,
        at_tests + tuned_svr(X, y - at_rows).predict(T),
    )


def helps(options, n_rows, kind):
    def measure(name, old, new):
        source, errors = fitted_source(options.data, options.seed, name, kind), []
        for X, y, T, truth in draws(new, n_rows, options.seed):
            ours = TransferRBFRegressor(source).fit(X, y).predict(T)
            errors.append([rmse(own, truth) for own in (*baselines(source, X, y, T), ours)])
        errors, means = np.array(errors), np.mean(errors, axis=0)
        best = means[:-1].argmin()
        return name, *means, (errors[:, -1] / errors[:, best]).max(), means[-1] / means[best]

    header = ["set", "source", "SVR", "line", "source + SVR", "transfer", "worst draw", "ratio"]
    report(header, (measure(*d) for d in domains(options)))


def against_baselines(n_rows, kind):
    case = partial(helps, n_rows=n_rows, kind=kind)
    source = "`KMeansRBFRegressor()`" if kind == "network" else "LightGBM"
    case.__doc__ = (
        f"Transfer from {source} with {n_rows} target rows: the mean RMSE of {DRAWS} random draws, "
        "and its ratio to the best on each set of the source alone, an SVR tuned on the target, a "
        "straight line through the source, and the source plus an SVR on its residuals. The "
        "defaults were developed on these sets, with other draws."
    )
    return case


def coverage(options):
    """The share of new rows within transfer's 90% intervals, over random draws of target rows."""

    def covered(source, target, n_rows):
        shares = []
        for X, y, T, truth in draws(target, n_rows, options.seed):
            low, high = TransferRBFRegressor(source).fit(X, y).predict_interval(T, 0.9).T
            shares.append(np.mean((low <= truth) & (truth <= high)))
        return np.mean(shares)

    def measure(name, old, new):
        sources = fitted_source(options.data, options.seed, name), None
        return name, *(covered(source, new, n_rows) for source in sources for n_rows in (10, 30))

    header = ["set", "10 rows", "30 rows", "10, no source", "30, no source"]
    table = print_table(header, (measure(*d) for d in domains(options)))
    print("Means:", *np.mean([row[1:] for row in table], axis=0).round(3), "\n")


def fine_forrester(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


def cheap_forrester(X):
    return 0.5 * fine_forrester(X) + 10 * (X[:, 0] - 0.5) - 5


def forrester(options):
    """Forrester's example, with exact rows at 0, 0.4, 0.6 and 1: RMSE over y's deviation."""
    X, cheap, T = np.c_[[0, 0.4, 0.6, 1]], np.c_[0:1:11j], np.c_[0:1:1001j]
    sources = {
        "`RBFInterpolator()` on 11 cheap rows": RBFInterpolator().fit(
            cheap, cheap_forrester(cheap)
        ),
        "the cheap function": cheap_forrester,
        "none": None,
    }

    def error(source):
        model = TransferRBFRegressor(source).fit(X, fine_forrester(X))
        return rmse(model.predict(T), fine_forrester(T)) / fine_forrester(T).std()

    print_table(["source", "error"], ((name, error(source)) for name, source in sources.items()))


def pendulum(X, n_steps):
    """The angle of a damped pendulum after three seconds."""
    angle, speed, step = 2.5 * X[:, 0], 0.0, 3 / n_steps
    for _ in range(n_steps):
        speed = speed - step * ((2 + 4 * X[:, 1]) * np.sin(angle) + X[:, 2] * speed)
        angle = angle + step * speed
    return angle


def fin(X, tip=1.0):
    """The heat that a cooling fin sheds, with or without that through its tip."""
    length, film = 0.2 + 2 * X[:, 0], 0.1 + X[:, 1]
    decay = np.sqrt(film / (0.1 + X[:, 2]))
    own, loss = np.tanh(decay * length), tip * decay * (0.1 + 0.5 * X[:, 3])
    return film / decay * (own + loss) / (1 + loss * own)


def camel(X):
    a, b = 4 * X[:, 0] - 2, 2 * X[:, 1] - 1
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


PAIRS = {  # features, the fine simulation and the cheap one
    "pendulum, coarse steps": (3, partial(pendulum, n_steps=600), partial(pendulum, n_steps=15)),
    "fin, no tip, in milliwatts": (4, fin, lambda X: 1000 * fin(X, tip=0.0)),
    "camel, negated and bent": (2, camel, lambda X: X.prod(axis=1) - 0.3 * camel(X)),
    "camel, shifted": (2, camel, lambda X: camel(0.9 * X + 0.03)),
    "camel, unrelated source": (2, camel, lambda X: np.sin(7 * X.sum(axis=1))),
}


def multi_fidelity(options):
    """Other pairs of simulations, none used in development, at five exact rows a feature.

    Median RMSE over y's deviation, and its ratio to the best of `RBFInterpolator()` on the exact
    rows, a straight line through the cheap function, and that line plus an interpolant of the rest.
    """

    def measure(name, n_features, fine, cheap):
        T, errors = np.random.default_rng(options.seed).random((1000, n_features)), []
        for draw in range(DRAWS):
            X = qmc.LatinHypercube(n_features, seed=DRAWS * options.seed + draw).random(
                5 * n_features
            )
            y, line = fine(X), np.polynomial.Polynomial.fit(cheap(X), fine(X), 1)
            guesses = (
                RBFInterpolator().fit(X, y).predict(T),
                line(cheap(T)),
                line(cheap(T)) + RBFInterpolator().fit(X, y - line(cheap(X))).predict(T),
                TransferRBFRegressor(cheap).fit(X, y).predict(T),
            )
            errors.append([rmse(guess, fine(T)) / fine(T).std() for guess in guesses])
        middles = np.median(errors, axis=0)
        return name, *middles, middles[-1] / middles[:-1].min()

    header = ["pair", "exact rows alone", "line", "line + interpolant", "transfer", "ratio"]
    report(header, (measure(name, *pair) for name, pair in PAIRS.items()))


def exact_rows(options):
    """Of designs with exact values, the number in which transfer set any row aside."""

    def count(n_features, fine, source):
        rng = np.random.default_rng(options.seed)
        designs = (rng.random((n_rows, n_features)) for n_rows in (10, 20, 40) * 4)
        return sum(TransferRBFRegressor(source).fit(X, fine(X)).outliers_.any() for X in designs)

    pairs = PAIRS | {
        "forrester": (1, fine_forrester, cheap_forrester),
        "camel and a step": (2, lambda X: camel(X) + 5 * (X[:, 0] > 0.9), camel),
        "camel and a peak": (
            2,
            lambda X: camel(X) + 9 / (1 + 300 * ((X - 0.4) ** 2).sum(1)),
            camel,
        ),
        "camel and a pole": (2, lambda X: camel(X) + 1 / (0.05 + X.sum(axis=1)), camel),
        "fin and a corner": (4, lambda X: fin(X) + 2 * (X[:, :2].min(axis=1) > 0.75), fin),
        "resonance": (2, lambda X: 1 / np.hypot(1 + X[:, 0] - 4 * X[:, 1] ** 2, 0.05), camel),
    }
    rows = ((name, count(*pair), count(*pair[:2], None)) for name, pair in pairs.items())
    print_table(["function", "of 12, with the source", "of 12, without"], rows)


def useless_source(options):
    """RMSE with 30 target rows and a source fitted to shuffled targets, over that with none."""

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

    keep_all = patch.object(planner, "suspects", lambda Z, *_, **__: np.zeros(len(Z), bool))
    with keep_all, patch.object(correction, "solve", ridge):
        yield


def wrong_rows(options):
    """RMSE when 3 of 30 rows are off by 5 to 10 deviations, over that of squared loss on all."""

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


CASES = (
    {f"rows_{count}": against_baselines(count, "network") for count in (10, 30, 100, 300)}
    | {f"lightgbm_{count}": against_baselines(count, "lightgbm") for count in (10, 30)}
    | {
        case.__name__: case
        for case in (
            forrester,
            multi_fidelity,
            exact_rows,
            coverage,
            useless_source,
            wrong_rows,
            solvers,
        )
    }
)
