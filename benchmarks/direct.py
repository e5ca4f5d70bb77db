"""The same fixed model as SciPy and KernelRidge: time, memory and agreement."""

import numpy as np
from scipy import interpolate
from scipy.linalg import lapack
from sklearn.kernel_ridge import KernelRidge

from benchmarks.common import peak_bytes, print_table, race
from sklearn_rbf import RBFInterpolator, RegularizedRBF

N_ROWS, N_QUERIES = 5000, 40_000


def _problem(n_features, n_queries=N_QUERIES):
    rng = np.random.default_rng(0)
    X = rng.random((N_ROWS, n_features))
    return X, np.sin(3 * X).sum(axis=1), rng.random((n_queries, n_features))


def _compare(name, model, fit_peer, n_features):
    X, y, queries = _problem(n_features)
    matrix = np.asfortranarray(np.eye(N_ROWS) + 0.5)
    work = matrix.copy("F")  # reused, since fresh memory can cost more than the factorisation

    def refilled():
        np.copyto(work, matrix)
        return work

    (ours, _), (theirs, predict_peer), (both, _), (copying, _) = race(
        lambda: model.fit(X, y),
        lambda: fit_peer(X, y),
        lambda: lapack.dpotrf(refilled(), clean=0, overwrite_a=1),
        refilled,
    )
    (quick, values), (slow, expected) = race(
        lambda: model.predict(queries), lambda: predict_peer(queries), repeats=2
    )
    matrices = peak_bytes(lambda: model.fit(X, y)) / (8 * N_ROWS**2)
    difference = float(np.abs(values - expected).max())
    return name, theirs / ours, ours / (both - copying), matrices, slow / quick, difference


def peers(options):
    """The same fixed model on 5,000 rows and 40,000 queries; the gap is the largest difference."""
    spline = RBFInterpolator(kernel="thin_plate_spline", metric="euclidean", solver="direct")
    ridge = RegularizedRBF(spread=1.0, alpha=0.01, degree=-1)
    peer = KernelRidge(alpha=0.01, kernel="rbf", gamma=1.0)
    cases = [
        ("SciPy, thin plate, 3-D", spline, interpolate.RBFInterpolator, 3),
        ("KernelRidge, Gaussian, 8 features", ridge, lambda X, y: peer.fit(X, y).predict, 8),
    ]
    print_table(
        ["Against", "Fit speed-up", "Fit / Cholesky", "Peak matrices", "Predict speed-up", "Gap"],
        (_compare(*case) for case in cases),
    )


def memory(options):
    """The peak while predicting with 2,000 units of 8 features."""

    def extra_megabytes(n_queries):
        X, y, queries = _problem(8, n_queries)
        model = RegularizedRBF(spread=1.0, alpha=0.01).fit(X[:2000], y[:2000])
        model.predict(X)  # loads the compiled loops
        return n_queries, (peak_bytes(lambda: model.predict(queries)) - 8 * n_queries) / 1e6

    print_table(["Queries", "MB beyond input and output"], map(extra_megabytes, (10**5, 10**6)))


CASES = {"peers": peers, "memory": memory}
