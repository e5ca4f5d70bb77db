"""Data, timing and tables for all benchmarks."""

import json
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn import datasets


def _fallback_sets(kind):
    """scikit-learn's bundled and generated sets, for runs without a data folder."""
    if kind == "regression":
        return {
            "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
            "friedman1": datasets.make_friedman1(3000, noise=1, random_state=0),
            "friedman2": datasets.make_friedman2(1000, noise=50, random_state=0),
        }
    if kind == "classification":
        return {
            "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
            "digits": datasets.load_digits(return_X_y=True),
            "moons": datasets.make_moons(2000, noise=0.3, random_state=0),
        }
    X = np.random.default_rng(0).random((3000, 2))
    if kind == "scattered":
        return {"ridges": (X, np.abs(np.sin(9 * X[:, 0] * X[:, 1])) + X[:, 0])}
    X, y = datasets.make_friedman1(3000, noise=1, random_state=0)
    domain = np.arange(len(X)) % 2
    return {"friedman1": (np.column_stack([X, domain]), y + domain * (3 + 4 * X[:, 5]))}


def load_sets(folder, kind, only=None):
    """{name: (X, y)} from `folder/kind/*.csv.gz`, whose last column is the target."""
    if folder is None:
        return _fallback_sets(kind)
    paths = {p.name.split(".")[0]: p for p in sorted(Path(folder, kind).glob("*.csv.gz"))}
    wanted = (name for name in paths if only is None or name in only)
    tables = {name: np.loadtxt(paths[name], delimiter=",", skiprows=1) for name in wanted}
    return {name: (table[:, :-1], table[:, -1]) for name, table in tables.items()}


def recorded_peers(folder):
    """Other tools' errors on the usual split, if the folder has them."""
    path = Path(folder or "", "peers.json")
    return json.loads(path.read_text()) if folder and path.exists() else {}


def split(X, y, seed=0, max_rows=8000):
    """The usual split, as X_train, y_train, X_test, y_test."""
    order = np.random.default_rng(seed).permutation(len(X))[:max_rows]
    train, test = np.split(order, [len(order) * 3 // 4])
    return X[train], y[train], X[test], y[test]


def rmse(predicted, y):
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def error_rate(predicted, y):
    """Smoothed, so that ratios stay finite."""
    return float((np.sum(predicted != y) + 1) / (len(y) + 1))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def race(*calls, repeats=3):
    """Run the calls in turn, `repeats` times; each one's best time and last result."""
    rounds = [[timed(call) for call in calls] for _ in range(repeats)]
    return [(min(seconds for seconds, _ in runs), runs[-1][1]) for runs in zip(*rounds)]


def peak_bytes(call):
    """The most memory that Python and NumPy held during the call, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is measured. Returns the rows."""

    def line(cells):
        text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("| " + " | ".join(text) + " |", flush=True)

    line(header)
    print("|" + "---|" * len(header))
    done = []
    for row in rows:
        line(row)
        done.append(row)
    print()
    return done
