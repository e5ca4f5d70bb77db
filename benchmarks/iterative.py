"""A unit on every sample beyond the dense size, in more than three dimensions."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.linalg import lapack

from benchmarks.common import print_table, rmse, timed
from sklearn_rbf import RegularizedRBF

N_QUERIES, NOISE = 4000, 0.02


def _waves(n_rows, n_features, highest, seed):
    """Sixty plane waves in the unit cube, weaker as they get shorter, with a little noise."""
    rng = np.random.default_rng([seed, n_features])
    frequencies = np.geomspace(2, highest, 60)
    directions, phases = rng.normal(size=(n_features, 60)) * frequencies, rng.uniform(0, 7, 60)
    X = rng.random((N_QUERIES + n_rows, n_features))
    values = np.sin(X @ directions + phases) @ frequencies**-0.5
    values /= values[:N_QUERIES].std()
    y = values[N_QUERIES:] + rng.normal(0, NOISE, n_rows)
    return X[N_QUERIES:], y, X[:N_QUERIES], values[:N_QUERIES]


def sizes(options):
    """`RegularizedRBF()` on a detailed 5-D target with noise of 0.02 of its deviation.

    The RMSE is against the true function. Time is also given in Cholesky factorisations of 12,000
    rows. `--only` takes numbers of rows.
    """
    matrix = np.full((12_000, 12_000), 0.5, order="F")
    np.fill_diagonal(matrix, 1.5)
    cholesky = timed(lambda: lapack.dpotrf(matrix, clean=0, overwrite_a=1)[1])[0]

    def row(n_rows):
        X, y, queries, truth = _waves(n_rows, 5, 8, options.seed)
        seconds, model = timed(lambda: RegularizedRBF().fit(X, y))
        error = rmse(model.predict(queries), truth)
        return n_rows, model.solver_, model.kernel_, error, seconds, seconds / cholesky

    matrix = None
    counts = map(int, options.only or (6000, 11_500, 12_500, 24_000, 48_000))
    print_table(["Rows", "Solver", "Kernel", "RMSE", "Seconds", "Choleskys"], map(row, counts))


def _fit_alone(cap, seed):
    X, y, queries, truth = _waves(100_000, 8, 4, seed)
    seconds, model = timed(lambda: RegularizedRBF(max_centers=cap).fit(X, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return model.solver_, model.n_centers_, rmse(model.predict(queries), truth), seconds, peak


def hundred_thousand(options):
    """100,000 rows of 8 features, by default and on 5,000 centres, each in a process of its own.

    `--only` takes "auto" or "5000".
    """
    caps = [cap if cap == "auto" else int(cap) for cap in options.only or ("auto", "5000")]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        rows = pool.map(_fit_alone, caps, [options.seed] * len(caps))
        print_table(["Solver", "Units", "RMSE", "Seconds", "Peak GB"], rows)


CASES = {"sizes": sizes, "hundred_thousand": hundred_thousand}
