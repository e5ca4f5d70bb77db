"""Unseen groups: train on the first three quarters of the groups, and test on the rest."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import print_table, recorded_peers, rmse, timed
from benchmarks.peers import fit_lightgbm
from sklearn_rbf import (
    AutoRBFClassifier,
    AutoRBFRegressor,
    RegularizedRBF,
    RegularizedRBFClassifier,
)

# Tables that no choice about groups was made on, with the column that names each row's group; or
# with None, for ten blocks of time.
KEPT_OUT = {
    "gas_turbine_year": None,
    "bike_year": None,
    "king_county": "zipcode",
    "life_expectancy": "Country",
    "moneyball": "Team",
    "big_mart": "Outlet_Identifier",
}


def _table(options, name):
    """X, y and the groups, which are a column or else a file in `groups/`."""
    table = pd.read_csv(next(Path(options.data).glob(f"*/{name}.csv.gz")))
    if "group" not in table and (path := Path(options.data, "groups", f"{name}.txt")).exists():
        table["group"] = pd.read_csv(path)["group"]
    if name in KEPT_OUT:
        column = KEPT_OUT[name]
        table["group"] = table.pop(column) if column else table.index * 10 // len(table)
    X = table.drop(columns=["target", "group", "domain"], errors="ignore")
    return X, table["target"].to_numpy(), np.asarray(table.get("group"))


def _split(options, name):
    """A seed other than 0 shuffles the order of the groups. Text of few levels becomes flags."""
    X, y, groups = _table(options, name)
    X = X.drop(columns=[name for name in X.select_dtypes("str") if X[name].nunique() > 100])
    labels = pd.unique(groups)
    labels = np.random.default_rng(options.seed).permutation(labels) if options.seed else labels
    is_past = np.isin(groups, labels[: len(labels) * 3 // 4])
    train, X = np.flatnonzero(is_past)[-(options.rows or 6000) :], pd.get_dummies(X, dtype=float)
    X = X.fillna(X.iloc[train].median()).to_numpy(float)
    return X[train], y[train], groups[train], X[~is_past], y[~is_past]


def _ridge():
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))


def unseen(options):
    """RMSE on unseen groups, over the better of LightGBM and ridge.

    Training is on the last 6,000 rows of the first three quarters of the groups. Coverage is that
    of 95% intervals, and time that of a fit with `groups` over one without. The sets that are
    kept out had no part in developing the method.
    """
    if options.data is None:
        print("This needs --data.\n")
        return

    def measure(name):
        X, y, groups, X_test, y_test = _split(options, name)
        peers = recorded_peers(options.data).get(name, {})
        if options.seed or options.rows or "linear" not in peers or name in KEPT_OUT:
            models = {"lightgbm": fit_lightgbm(X, y, shuffle=False), "linear": _ridge().fit(X, y)}
            peers = {key: rmse(model.predict(X_test), y_test) for key, model in models.items()}
        row = [name, "kept out" if name in KEPT_OUT else "developed on"]
        for kind in (AutoRBFRegressor, RegularizedRBF):
            plain_time, plain = timed(lambda: kind().fit(X, y))  # noqa: B023
            grouped_time, grouped = timed(lambda: kind().fit(X, y, groups=groups))  # noqa: B023
            for model in (grouped, plain):
                row.append(
                    rmse(model.predict(X_test), y_test) / min(peers["lightgbm"], peers["linear"])
                )
            low, high = grouped.predict_interval(X_test).T
            row += [100 * np.mean((low <= y_test) & (y_test <= high)), grouped_time / plain_time]
        return row

    names = [path.name.split(".")[0] for path in sorted(Path(options.data).glob("grouped/*.gz"))]
    others = ["no `groups`", "Coverage, %", "Time"]
    rows = print_table(
        ["Set", "Role", "`AutoRBFRegressor`", *others, "`RegularizedRBF`", *others],
        map(measure, options.only or [*names, "oilsands_3d", "indpensim_fault", *KEPT_OUT]),
    )
    for role in dict.fromkeys(row[1] for row in rows):
        medians = np.median([row[2:] for row in rows if row[1] == role], axis=0)
        print("- Sets {}: medians {:.3f} and {:.3f},".format(role, *medians[::4]), end=" ")
        print("in {:.2f} and {:.2f} of the time".format(*medians[3::4]))
    print()


def speakers(options):
    """Vowels of four unseen speakers: mean confidence less accuracy, in points.

    The speakers are split in their own order, and in seven shuffled ones.
    """
    if options.data is None:
        print("This needs --data.\n")
        return

    def excess(kind, seed):
        X, y, groups, X_test, y_test = _split(Namespace(**vars(options) | {"seed": seed}), "vowel")
        model = kind().fit(X, y, groups=groups)
        return 100 * (model.predict_proba(X_test).max(axis=1).mean() - model.score(X_test, y_test))

    def measure(kind):
        gaps = np.array([excess(kind, seed) for seed in (0, *range(20, 27))])
        return f"`{kind.__name__}`", gaps[0], gaps.mean(), gaps.min(), gaps.max()

    kinds = AutoRBFClassifier, RegularizedRBFClassifier
    print_table(["Estimator", "Own order", "Mean", "Least", "Most"], map(measure, kinds))


def forecast(options):
    """The debutanizer's second half from its first, as RMSE over that of ridge.

    The fifth input is lagged by 1 to 3 steps, and the target by 4 to 6.
    """
    if options.data is None:
        print("This needs --data.\n")
        return
    X, y, _ = _table(options, "debutanizer_time")
    lags = [np.roll(X.iloc[:, 4], lag) for lag in (1, 2, 3)] + [np.roll(y, k) for k in (4, 5, 6)]
    X, y, half = np.column_stack([X, *lags])[6:], y[6:], len(y) // 2 - 6

    def error(model):
        return rmse(model.fit(X[:half], y[:half]).predict(X[half:]), y[half:])

    ridge = error(_ridge())
    print_table(
        ["Estimator", '`cv="time"`', '`cv="auto"`'],
        (
            (f"`{kind.__name__}`", error(kind(cv="time")) / ridge, error(kind()) / ridge)
            for kind in (AutoRBFRegressor, RegularizedRBF)
        ),
    )


CASES = {"unseen": unseen, "speakers": speakers, "forecast": forecast}
