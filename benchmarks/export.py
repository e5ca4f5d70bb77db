"""Exported models in ONNX Runtime, against the estimators that they came from."""

import timeit

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from benchmarks.common import print_table
from benchmarks.guide import defaults
from sklearn_rbf import RBFInterpolator

# Training rows and features.
TASKS = {
    "map": (400, 2),
    "frame": (500, 4),
    "table": (1500, 10),
    "wide": (500, 100),
    "long": (5000, 3),
}


def generate(task, seed):
    """X with 500 further rows, and y."""
    n_rows, n_features = TASKS[task]
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows + 500, n_features))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.02, len(X))
    if task == "frame":
        X = pd.DataFrame(X, columns=list("abcd")).mask(rng.random(X.shape) < 0.05)
        X["b"] = pd.cut(X.b, 8, labels=list("stuvwxyz")).astype(object).fillna("")
    return (1e3 * X + [5e5, 6e6] if task == "map" else X), y


def feed(X):
    return {name: X[[name]].to_numpy() for name in X} if hasattr(X, "columns") else {"X": X}


def session(model):
    import onnxruntime

    from sklearn_rbf.onnx import to_onnx

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), settings)


def microseconds(*calls):
    """The best of several interleaved rounds, for each call."""
    rounds = [[timeit.timeit(call, number=10) / 10 for call in calls] for _ in range(25)]
    return (1e6 * np.min(rounds, axis=0)).tolist()


def compare(model, X):
    answer = getattr(model, "predict_proba", None) or getattr(model, "predict", None)
    answer, runtime = answer or model.transform, session(model)
    expected, row = answer(X), X[-1:]
    error = np.abs(runtime.run(None, feed(X))[-1] - expected).max() / expected.std()
    fed = feed(row)
    ours, theirs = microseconds(lambda: answer(row), lambda: runtime.run(None, fed))
    return float(error), ours, theirs, ours / theirs


def runtime(options):
    """Every estimator with its defaults, on generated data.

    The map has 400 rows with UTM-sized offsets, and the frame 500 with text and gaps. The others
    have 1,500 rows of 10 features, 500 of 100, and 5,000 of 3; `--only` picks among them.
    The difference is the largest over 200 training rows and 500 new ones, as a share of the
    output's deviation. The times are for one row, with ONNX Runtime on one thread.
    """

    def rows():
        for task in options.only or TASKS:
            X, y = generate(task, options.seed)
            for model in defaults(lambda model: True):
                if task == "frame" and isinstance(model, RBFInterpolator):  # it takes no gaps
                    continue
                target = np.digitize(y, [-0.1, 0.3]) if is_classifier(model) else y
                model.fit(X[:-500], target[:-500])
                yield task, f"`{model!r}`", *compare(model, X[-700:])

    header = ["Data", "Estimator", "Difference", "Ours, µs", "ONNX Runtime, µs", "Speed-up"]
    *_, errors, _, _, gains = zip(*print_table(header, rows()))
    print(
        f"The largest difference is {max(errors):.2g}. The speed-up is {np.median(gains):.2f} at "
        f"the median, and {min(gains):.2f} at worst.\n"
    )


CASES = {"runtime": runtime}
