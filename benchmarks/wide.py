"""Every public estimator through every interface, as speed-ups on its peer in `rivals.py`."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sklearn_rbf
from benchmarks.common import error_rate, print_table, race, rmse, timed
from benchmarks.rivals import SciPyInterpolator, gaussian_gradients, gaussian_sums, pairs
from sklearn_rbf import Kernel, RegularizedRBF
from sklearn_rbf._compute.profiles import PROFILES

# Rows, features and outputs: one is varied at a time.
SHAPES = [
    (100, 20, 1),
    (3000, 2, 1),
    (3000, 20, 1),
    (3000, 200, 1),
    (3000, 20, 10),
    (30_000, 2, 1),
    (30_000, 20, 1),
]
N_QUERIES = 10_000


def problem(n_rows, n_features, n_outputs, seed):
    """Ridges in random directions with noise; classes are the largest of a few of them.

    Returns X, y and the labels, for the training rows and then for the queries.
    """
    rng = np.random.default_rng([seed, n_rows, n_features])
    X = rng.normal(size=(n_rows + min(n_rows * 10, N_QUERIES), n_features))
    ridges = X @ rng.normal(size=(n_features, max(n_outputs, 2))) / np.sqrt(n_features)
    Y = np.sin(ridges) + 0.3 * ridges**2 + 0.1 * rng.normal(size=ridges.shape)
    columns = X, Y[:, 0] if n_outputs == 1 else Y, Y.argmax(axis=1)
    return [own[:n_rows] for own in columns], [own[n_rows:] for own in columns]


def speed_up(ours, theirs):
    """Alternate the two for about half a second, and compare their best times."""
    first = [timed(call)[0] for call in (ours, theirs)]
    repeats = int(min(0.5 / sum(first), 100)) or int(sum(first) < 4)
    again = [seconds for seconds, _ in race(ours, theirs, repeats=repeats)] or first
    return min(first[1], again[1]) / min(first[0], again[0])


def count_units(network):
    if hasattr(network, "inner"):
        return count_units(network.inner)
    if hasattr(network, "members"):
        return sum(map(count_units, network.members))
    return len(network.layer) if hasattr(network, "layer") else network.weights.shape[2]


def check(model, queries):
    """One row must get its answer in a batch, and gradients be the predictions' own."""
    answer = getattr(model, "predict_proba", None) or getattr(model, "predict", None)
    values = (answer := answer or model.transform)(queries)
    assert_allclose(answer(queries[:1]), values[:1], rtol=1e-6, atol=1e-6)
    if is_classifier(model):
        assert_allclose(values.sum(axis=1), 1)
    elif hasattr(model, "predict_gradient"):
        step = 1e-6 * queries[-1]
        rise = (answer(queries[:20] + step) - answer(queries[:20] - step)) / 2e-6
        assert_allclose(model.predict_gradient(queries)[:20] @ queries[-1], rise, 1e-2, 1e-2)


def error(model, queries, truth):
    if not hasattr(model, "predict"):
        return "-"
    if is_classifier(model):
        return error_rate(model.predict(queries), truth)
    return rmse(model.predict(queries).reshape(truth.shape), truth)


def against(ours, peer, method, *arguments):
    return speed_up(*(partial(getattr(own, method), *arguments) for own in (ours, peer)))


def measure(ours, peer, X, y, queries, truth):
    """Speed-ups for fit, predict, one row, and probabilities or gradients; then both errors."""
    if getattr(peer, "neighbors", None):  # it does a fit's work at each query
        fit = speed_up(*(lambda m=m: m.fit(X, y).predict(queries) for m in (ours, peer)))
    else:
        fit = against(ours, peer, "fit", X, y)
    check(ours, queries)
    if not hasattr(ours, "predict"):
        calls = (against(ours, peer, "transform", Q) for Q in (queries, queries[:1]))
        return [fit, *calls, "-", "-", "-"]
    centers, gamma = np.resize(X, (max(count_units(ours.network_), 1), X.shape[1])), 1 / X.shape[1]
    by_numpy = {"centers": centers, "weights": np.ones((len(centers), ours.network_.n_outputs))}
    plain = SimpleNamespace(
        predict=partial(gaussian_sums, **by_numpy, gamma=gamma),
        predict_proba=partial(gaussian_sums, **by_numpy, gamma=gamma),
        predict_gradient=partial(gaussian_gradients, **by_numpy, gamma=gamma),
    )
    last = (
        ("predict_proba", queries) if is_classifier(ours) else ("predict_gradient", queries[:2000])
    )
    calls = [("predict", queries), ("predict", queries[:1]), last]
    speeds = [against(ours, peer if hasattr(peer, name) else plain, name, Q) for name, Q in calls]
    return [fit, *speeds, error(ours, queries, truth), error(peer, queries, truth)]


def _cases(options, shapes):
    names = [word for word in options.only or () if not word.isdigit()]
    sizes = [int(word) for word in options.only or () if word.isdigit()]
    for shape in shapes:
        parts = problem(*shape, options.seed)
        for name, pair in pairs(*shape).items():
            if pair and name in (names or [name]) and shape[0] in (sizes or shape):
                target = 2 if is_classifier(pair[0]) else 1
                yield name, shape, pair, *(own[k] for own in parts for k in (0, target))


def _sum_up(label, cells):
    if ratios := [cell for cell in cells if isinstance(cell, float)]:
        print(
            f"{label}: median {np.median(ratios):.2f}, least {min(ratios):.2g}, "
            f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)} behind.\n"
        )


def interfaces(options):
    """Speed-ups on a peer that does the same work, and each one's RMSE or error rate on new rows.

    Where there is no peer, fitting is set against a floor: one matrix of activations and its
    factorisation. Whatever a peer lacks is set against NumPy on as many Gaussian units. The later
    tables are on 3,000 rows of 20 features. `--only` takes estimators' names and numbers of rows.
    """

    def row(name, shape, pair, *data):
        return name, *shape, pair[1], *measure(pair[0], pair[2], *data)

    header = ["Estimator", "Rows", "Features", "Outputs", "Peer", "Fit", "Predict", "One row"]
    header += ["Probabilities or gradients", "Error", "Peer's error"]
    with warnings.catch_warnings(action="ignore"):
        done = print_table(header, (row(*case) for case in _cases(options, SHAPES)))
        cases = [case for case in _cases(options, [(3000, 20, 1)]) if case[2][1] != "floor"]
        header = ["Estimator", "Interface", "Peer", "Speed-up", "Error or coverage", "Peer's"]
        further = print_table(header, (own for case in cases for own in _further(*case)))
    cells = [cell for row in done for cell in row[5:9]] + [row[3] for row in further]
    _sum_up("Every cell", cells)
    _sum_up("Of those, fits against a floor", [row[5] for row in done if row[4] == "floor"])


def _further(name, shape, pair, X, y, queries, truth):
    """Frames, groups and intervals, against what a user would put around the peer."""
    ours, _, peer = pair
    if hasattr(ours, "predict"):
        table, asked = (_frame(own) for own in (X, queries))
        flags = make_column_transformer((OneHotEncoder(), ["a", "b"]), remainder="passthrough")
        both = ours, make_pipeline(flags, clone(peer))
        fit, errors = against(*both, "fit", table, y), [error(own, asked, truth) for own in both]
        yield name, "frame, fit", "one-hot", fit, *errors
        yield name, "frame, predict", "one-hot", against(*both, "predict", asked), "-", "-"
        yield name, "frame, one row", "one-hot", against(*both, "predict", asked[:1]), "-", "-"
    if is_regressor(ours):
        label, bounds = "5-fold conformal", partial(_conformal, peer, X, y, queries)
        if hasattr(ours, "sample_y"):
            label, bounds = "Gaussian process", partial(_kriged, X, y, queries)
        results = race(lambda: ours.fit(X, y).predict_interval(queries).T, bounds, repeats=1)
        covered = [np.mean((low <= truth) & (truth <= high)) for _, (low, high) in results]
        yield name, "fit and intervals", label, results[1][0] / results[0][0], *covered
    if is_regressor(ours) and (grid := [key for key in peer.get_params() if key.endswith("alpha")]):
        search = GridSearchCV(peer, {grid[0]: [1e-3, 1e-2, 0.1, 1]}, cv=GroupKFold(3))
        if "alpha" in ours.get_params():
            both, groups = (clone(ours).set_params(alpha="auto"), search), np.arange(len(X)) % 60
            fit = speed_up(*(partial(own.fit, X, y, groups=groups) for own in both))
            errors = [error(own, queries, truth) for own in both]
            yield name, "alpha by groups", "grid search", fit, *errors


def _frame(X):
    frame = pd.DataFrame(X).add_prefix("x")
    levels = np.array(["low", "middle", "high"])[np.digitize(X[:, :2], [-0.5, 0.5])]
    return frame.assign(a=levels[:, 0], b=pd.Categorical(levels[:, 1]))


def _conformal(peer, X, y, queries):
    margins = np.quantile(y - cross_val_predict(peer, X, y).ravel(), [[0.025], [0.975]])
    return peer.fit(X, y).predict(queries).ravel() + margins


def _kriged(X, y, queries):
    process = GaussianProcessRegressor(RBF(X.shape[1] ** 0.5) + WhiteKernel(0.1), optimizer=None)
    mean, std = process.fit(X, y).predict(queries, return_std=True)
    return mean - 1.96 * std, mean + 1.96 * std


def kernels(options):
    """Speed-ups on the same fixed model by a peer, on 3,000 rows of 3 features, and both RMSEs."""
    (X, y, _), (queries, truth, _) = problem(3000, 3, 1, options.seed)

    def row(name):
        scale_free = PROFILES[name].power
        ours = RegularizedRBF(kernel=name, spread="auto" if scale_free else 1.0, alpha=0.1)
        ours.set_params(metric="euclidean")
        peer_name, peer = _kernel_peer(name)
        return name, peer_name, *measure(ours, peer, X, y, queries, truth)

    header = ["Kernel", "Peer", "Fit", "Predict", "One row", "Gradients", "Error", "Peer's error"]
    print_table(header, map(row, options.only or PROFILES))


class ByHand(BaseEstimator):
    def __init__(self, kernel, penalise_weights=False):
        self.kernel, self.penalise_weights = kernel, penalise_weights

    def fit(self, X, y):
        H = self.kernel(X, X)
        H, y = (H.T @ H, H.T @ y) if self.penalise_weights else (H, y)
        self.X, self.weights = X, cho_solve(cho_factor(H + 0.1 * np.eye(len(X))), y)

    def predict(self, X):
        return self.kernel(X, self.X) @ self.weights


def _kernel_peer(name):
    if name.startswith("matern"):
        return "scikit-learn", ByHand(Matern(nu=int(name[-2]) / 2))
    if name == "laplacian":
        return "scikit-learn", ByHand(lambda A, B: laplacian_kernel(A, B, gamma=1.0))
    if name in ("wendland", "reflected_sigmoid"):
        return "NumPy", ByHand(lambda A, B: Kernel(name)(cdist(A, B)), not PROFILES[name].definite)
    return "SciPy", SciPyInterpolator(name, smoothing=0.1)


def two_jobs(options):
    """A search of about five seconds, by two jobs against one; the workers are already up."""

    def row(name, shape, pair, X, y, *_):
        ours = pair[0]
        ours.fit(X, y)
        count = int(np.clip(2.5 / timed(lambda: ours.fit(X, y))[0], 1, 200))
        search = GridSearchCV(ours, {"verbose": [False] * count}, cv=2, refit=False)
        clone(search).set_params(n_jobs=2, param_grid={"verbose": [False]}).fit(X, y)
        one, two = (timed(lambda n=n: search.set_params(n_jobs=n).fit(X, y))[0] for n in (1, 2))
        return name, one, one / two

    cases = (case for case in _cases(options, [(3000, 20, 1)]) if case[0] != "RBFFeatures")
    print_table(["Estimator", "One job, s", "Speed-up with two"], (row(*case) for case in cases))


def cold(options):
    """Import, fit and predict in a new process, with the compiled loops in their disk cache."""
    script = (
        "import numpy as np; X = np.random.default_rng(0).normal(size=({rows}, 20)); from {make}"
        "; model.fit(X, X[:, 0]).predict(np.tile(X, (3, 1)))"
    )
    makers = [
        "sklearn_rbf import RegularizedRBF as M; model = M(spread=6.0, alpha=0.1)",
        "sklearn.kernel_ridge import KernelRidge as M; model = M(0.1, kernel='rbf', gamma=1 / 36)",
    ]

    def row(n_rows):
        commands = [[sys.executable, "-c", script.format(rows=n_rows, make=m)] for m in makers]
        (ours, _), (theirs, _) = race(*(lambda c=c: subprocess.check_call(c) for c in commands))
        return n_rows, ours, theirs / ours

    print_table(["Rows", "Cold process, s", "Speed-up on KernelRidge"], map(row, (100, 3000, 6000)))


def largest(options):
    """Defaults on 200,000 rows of 10 features, each in a process of its own."""
    # The interpolator has only the iterative solver for this, which takes many minutes.
    names = options.only or [name for name in pairs(100, 10, 1) if name != "RBFInterpolator"]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        print_table(["Estimator", "Outcome", "Seconds", "Peak GB"], pool.map(_fit_largest, names))


def _fit_largest(name):
    X, y, labels = problem(200_000, 10, 1, seed=0)[0]
    model, start = getattr(sklearn_rbf, name)(), time.perf_counter()
    try:
        model.fit(X, labels if is_classifier(model) else y)
        outcome = "fits"
    except ValueError:
        outcome = "refuses"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return name, outcome, time.perf_counter() - start, peak


def compiling(options):
    """Seconds that an empty cache adds to a first large fit, prediction and gradient."""
    script = (
        "import numpy as np, sklearn_rbf; X = np.random.default_rng(0).random((3000, 5))"
        "; model = sklearn_rbf.{}.fit(X, np.abs(X - 0.5).prod(axis=1))"
        "; model.predict(X), model.predict_gradient(X)"
    )

    def row(model):
        with TemporaryDirectory() as folder:
            command = [sys.executable, "-c", script.format(model)]
            run = partial(
                subprocess.check_call, command, env=os.environ | {"NUMBA_CACHE_DIR": folder}
            )
            first, second = (timed(run)[0] for _ in range(2))
        return f"`{model}`", first, second, first - second

    models = "RegularizedRBF(spread=1.0, alpha=0.1)", "RegularizedRBF()", "AutoRBFRegressor()"
    print_table(["Model", "First process, s", "Second, s", "Compiling, s"], map(row, models))


def import_time(options):
    """Against importing the modules of scikit-learn that the package itself loads."""
    listing = (
        "import sys, sklearn_rbf; print(*(m for m in sys.modules if m.startswith('sklearn.')))"
    )
    modules = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    script = (
        f"import time; a = time.perf_counter(); list(map(__import__, {modules}))"
        "; b = time.perf_counter(); import sklearn_rbf; print(b - a, time.perf_counter() - b)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(7)]
    theirs, ours = np.array(runs, dtype=float).min(axis=0)
    print_table(["scikit-learn, s", "Added, %"], [(float(theirs), float(100 * ours / theirs))])


CASES = {
    "interfaces": interfaces,
    "kernels": kernels,
    "two_jobs": two_jobs,
    "cold": cold,
    "compiling": compiling,
    "largest": largest,
    "import_time": import_time,
}
