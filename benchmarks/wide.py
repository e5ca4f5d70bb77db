"""Every public estimator through every interface, as speed-ups on its peer in `rivals.py`.

`--only` takes estimators' names. Where there is no peer, fitting is set against a floor, and marked
with "f"; predictions and gradients are set against NumPy on as many Gaussian units.
"""

import multiprocessing
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV

import sklearn_rbf
from benchmarks.common import print_table, race, timed
from benchmarks.rivals import Floor, SciPyInterpolator, gaussian_gradients, gaussian_sums, pairs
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
    """Ridges in random directions with noise; classes are the largest of a few of them."""
    rng = np.random.default_rng([seed, n_rows, n_features])
    X, queries = (rng.normal(size=(n, n_features)) for n in (n_rows, min(n_rows * 10, N_QUERIES)))
    ridges = X @ rng.normal(size=(n_features, max(n_outputs, 2))) / np.sqrt(n_features)
    Y = np.sin(ridges) + 0.3 * ridges**2 + 0.1 * rng.normal(size=ridges.shape)
    return X, Y[:, 0] if n_outputs == 1 else Y, Y.argmax(axis=1), queries


def speed_up(ours, theirs):
    """Alternate the two for about half a second, and compare their best times."""
    first = [timed(call)[0] for call in (ours, theirs)]
    repeats = int(min(0.5 / sum(first), 100)) or int(sum(first) < 4)
    again = [seconds for seconds, _ in race(ours, theirs, repeats=repeats)] or first
    return min(first[1], again[1]) / min(first[0], again[0])


def count_units(network):
    network = getattr(network, "scores", network)
    if hasattr(network, "members"):
        return sum(map(count_units, network.members))
    return len(network.layer) if hasattr(network, "layer") else 100


def measure(ours, peer, X, y, queries):
    """Speed-ups for fit, predict, one row, and probabilities or gradients."""
    fit = speed_up(lambda: ours.fit(X, y), lambda: peer.fit(X, y))
    row = queries[:1]
    if not hasattr(ours, "predict"):
        calls = [
            (lambda Q=Q: ours.transform(Q), lambda Q=Q: peer.transform(Q)) for Q in (queries, row)
        ]
        return [fit, *(speed_up(*pair) for pair in calls), "-"]
    centers = np.resize(X, (count_units(ours.network_), X.shape[1]))
    weights = np.ones((len(centers), ours.network_.n_outputs))

    def by_numpy(Q):
        return gaussian_sums(Q, centers, weights, 1 / X.shape[1])

    predict = getattr(peer, "predict", by_numpy)
    calls = [(lambda Q=Q: ours.predict(Q), lambda Q=Q: predict(Q)) for Q in (queries, row)]
    if is_classifier(ours):
        chances = getattr(peer, "predict_proba", by_numpy)
        calls.append((lambda: ours.predict_proba(queries), lambda: chances(queries)))
    else:
        few = queries[:2000]
        calls.append(
            (
                lambda: ours.predict_gradient(few),
                lambda: gaussian_gradients(few, centers, weights, 1 / X.shape[1]),
            )
        )
    return [
        f"{fit:.2g} f" if isinstance(peer, Floor) else fit,
        *(speed_up(*pair) for pair in calls),
    ]


def _cases(options, shapes):
    for shape in shapes:
        X, y, labels, queries = problem(*shape, options.seed)
        for name, pair in pairs(*shape).items():
            if pair and (not options.only or name in options.only):
                yield name, shape, pair, X, labels if is_classifier(pair[0]) else y, queries


def interfaces(options, shapes=SHAPES):
    def rows():
        for name, shape, (ours, peer_name, peer), *data in _cases(options, shapes):
            yield name, *shape, peer_name, *measure(ours, peer, *data)

    header = ["Estimator", "Rows", "Features", "Outputs", "Peer", "Fit", "Predict", "One row"]
    with warnings.catch_warnings(action="ignore"):
        done = print_table([*header, "Probabilities or gradients"], rows())
    for label, large in (("3,000 rows and more", True), ("100 rows", False)):
        cells = [cell for row in done if (row[1] >= 3000) == large for cell in row[5:]]
        if ratios := [cell for cell in cells if isinstance(cell, float)]:
            behind = sum(ratio < 1 for ratio in ratios)
            print(f"{label}: median {np.median(ratios):.2f}, {behind} of {len(ratios)} behind\n")


def kernels(options):
    X, y, _, queries = problem(3000, 3, 1, options.seed)

    def row(name):
        scale_free = PROFILES[name].power
        ours = RegularizedRBF(kernel=name, spread="auto" if scale_free else 1.0, alpha=0.1)
        ours.set_params(metric="euclidean")
        peer_name, peer = _kernel_peer(name)
        return name, peer_name, *measure(ours, peer, X, y, queries)

    header = ["Kernel", "Peer", "Fit", "Predict", "One row", "Gradients"]
    print_table(header, map(row, PROFILES))


class ByHand:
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

    def row(name, shape, pair, X, y, queries):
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
    names = options.only or pairs(100, 10, 1)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        print_table(["Estimator", "Outcome", "Seconds", "Peak GB"], pool.map(_fit_largest, names))


def _fit_largest(name):
    X, y, labels, _ = problem(200_000, 10, 1, seed=0)
    model, start = getattr(sklearn_rbf, name)(), time.perf_counter()
    try:
        model.fit(X, labels if is_classifier(model) else y)
        outcome = "fits"
    except ValueError:
        outcome = "refuses"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return name, outcome, time.perf_counter() - start, peak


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
    "largest": largest,
    "import_time": import_time,
}
