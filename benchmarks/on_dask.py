"""A Dask fit against the local one, on data larger than all the workers' memory."""

import numpy as np
from sklearn.base import clone

from benchmarks.common import print_table, timed
from sklearn_rbf import KMeansRBFRegressor, RegularizedRBF

N_ROWS, N_FEATURES, WORKER_BYTES = 4_000_000, 40, 600e6


def larger_than_memory(options):
    """100 centres on 4,000,000 rows of 40 features, on two small workers, against a local fit."""
    import dask.array as da
    from distributed import Client, LocalCluster

    import sklearn_rbf.dask

    rng = da.random.default_rng(0)
    X = rng.random((N_ROWS, N_FEATURES), chunks=(50_000, N_FEATURES))
    y = da.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.1, N_ROWS, chunks=50_000)
    table, targets = X.compute(), y.compute()
    models = {
        "Given centres": KMeansRBFRegressor(centers=table[:100], spread=4.0, alpha=1e-3),
        "Chosen centres": KMeansRBFRegressor(n_centers=100),
        "Capped": RegularizedRBF(max_centers=100),
    }
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )

    def row(name, model):
        seconds, fitted = timed(lambda: sklearn_rbf.dask.fit(model, X, y))
        local_seconds, local = timed(lambda: clone(model).fit(table, targets))
        difference = np.abs(fitted.predict(table[:10_000]) - local.predict(table[:10_000])).max()
        return (
            name,
            X.nbytes / 1e9,
            2 * WORKER_BYTES / 1e9,
            seconds,
            local_seconds,
            float(difference),
        )

    with cluster, Client(cluster):
        header = ["Model", "Data, GB", "Workers, GB", "Dask, s", "Local, s", "Predictions differ"]
        print_table(header, (row(*item) for item in models.items()))


CASES = {"larger_than_memory": larger_than_memory}
