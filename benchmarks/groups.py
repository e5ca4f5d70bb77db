"""Unseen groups: train on the first three quarters of the groups, and test on the rest."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_table, recorded_peers, rmse, timed
from sklearn_rbf import AutoRBFRegressor, RegularizedRBF


def _splits(options):
    """From `grouped/*.csv.gz`, which have a `group` and a `target` column."""
    for path in sorted(Path(options.data, "grouped").glob("*.csv.gz")):
        if (name := path.name.split(".")[0]) in (options.only or [name]):
            table = pd.read_csv(path)
            y, groups = table.pop("target").to_numpy(), table.pop("group").to_numpy()
            labels = pd.unique(groups)
            is_past = np.isin(groups, labels[: len(labels) * 3 // 4])
            train, columns = np.flatnonzero(is_past)[-6000:], pd.get_dummies(table, dtype=float)
            X = columns.fillna(columns.iloc[train].median()).to_numpy(float)
            yield name, X[train], y[train], groups[train], X[~is_past], y[~is_past]


def unseen(options):
    """RMSE over the better of the recorded LightGBM and ridge, with and without `groups`."""
    if options.data is None:
        print("This needs --data.\n")
        return

    def measure(name, X, y, groups, X_test, y_test):
        peers = recorded_peers(options.data)[name]
        best = min(peers["lightgbm"], peers["linear"])
        plain_time, plain = timed(lambda: RegularizedRBF().fit(X, y))
        grouped_time, grouped = timed(lambda: RegularizedRBF().fit(X, y, groups=groups))
        blend = AutoRBFRegressor().fit(X, y, groups=groups)
        mean, std = grouped.predict(X_test, return_std=True)
        errors = [rmse(model.predict(X_test), y_test) / best for model in (blend, grouped, plain)]
        return (
            name,
            *errors,
            100 * np.mean(abs(mean - y_test) < 1.96 * std),
            grouped_time / plain_time,
        )

    header = ["Set", "`AutoRBFRegressor`", "`RegularizedRBF`", "without `groups`", "Coverage, %"]
    print_table([*header, "Time / without"], (measure(*split) for split in _splits(options)))


CASES = {"unseen": unseen}
