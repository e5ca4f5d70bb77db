"""Orthogonal least squares and the evolutionary search."""

import numpy as np
from sklearn.linear_model import OrthogonalMatchingPursuit
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.common import load_sets, print_table, race, rmse, split
from sklearn_rbf import OLSRBF, EvolutionaryRBFRegressor


def pursuit(options):
    """200 units from 5,000, against matching pursuit on the same kernel matrix."""
    rng = np.random.default_rng(options.seed)
    X = rng.normal(size=(7000, 8))
    y = np.sin(X[:, 0] * X[:, 1]) + np.cos(X[:, 2:5].sum(axis=1)) + 0.1 * rng.normal(size=len(X))
    X, X_test, y, y_test = X[:5000], X[5000:], y[:5000], y[5000:]

    def row(spread):
        model = OLSRBF(selection="forward", spread=spread, alpha=0, max_centers=200)
        peer = OrthogonalMatchingPursuit(n_nonzero_coefs=200)
        (ours, _), (theirs, _) = race(
            lambda: model.fit(X, y), lambda: peer.fit(rbf_kernel(X, gamma=spread**-2), y)
        )
        errors = [
            rmse(model.predict(A), b) / rmse(peer.predict(rbf_kernel(A, X, spread**-2)), b)
            for A, b in ((X, y), (X_test, y_test))
        ]
        return spread, ours, theirs, theirs / ours, *errors

    header = ["spread", "ours, s", "pursuit, s", "speed-up", "training RMSE ratio", "test ratio"]
    print_table(header, map(row, (2.0, 4.0)))


def _against_forward(options, forward_size, other_size):
    def row(name, data):
        X, y, X_test, y_test = split(*data, options.seed)
        forward = OLSRBF(selection="forward", max_centers=forward_size).fit(X, y)
        error = rmse(forward.predict(X_test), y_test)
        cells = [name, forward.n_centers_, error]
        for kind in (OLSRBF, EvolutionaryRBFRegressor):
            model = kind(max_centers=other_size).fit(X, y)
            cells += [model.n_centers_ / cells[1], rmse(model.predict(X_test), y_test) / error]
        return cells

    sets = load_sets(options.data, "regression", options.only)
    header = ["set", "forward: units", "RMSE", "refined: units", "RMSE", "evolved: units", "RMSE"]
    rows = print_table(header, (row(*item) for item in sets.items()))
    print("Medians of the ratios:", np.median([row[3:] for row in rows], axis=0).round(3), "\n")


def fewer_units(options):
    """At most 40 units, as ratios to forward selection with 50."""
    _against_forward(options, 50, 40)


def own_sizes(options):
    """Each method at the size that it chooses, as ratios to forward selection."""
    _against_forward(options, "auto", "auto")


CASES = {"pursuit": pursuit, "fewer_units": fewer_units, "own_sizes": own_sizes}
