"""Exported models in ONNX Runtime, against the estimators that they came from."""

import timeit

import numpy as np
from sklearn.base import is_classifier

from benchmarks.common import print_table
from benchmarks.guide import defaults

# Rows, features, and the origin and size of the region.
TASKS = {"map": (400, 2, (5e5, 6e6), 1e3), "table": (1500, 10, 0, 1), "wide": (600, 100, 0, 1)}


def session(model):
    import onnxruntime

    from sklearn_rbf.onnx import to_onnx

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), settings)


def microseconds(*calls):
    """The best of several interleaved rounds, for each call."""
    rounds = [[timeit.timeit(call, number=20) / 20 for call in calls] for _ in range(25)]
    return (1e6 * np.min(rounds, axis=0)).tolist()


def compare(model, X, feed):
    answer = getattr(model, "predict_proba", None) or getattr(model, "predict", None)
    answer, runtime = answer or model.transform, session(model)
    expected, row = answer(X), X[-1:]
    error = np.abs(runtime.run(None, feed(X))[-1] - expected).max() / expected.std()
    fed = feed(row)
    ours, theirs = microseconds(lambda: answer(row), lambda: runtime.run(None, fed))
    return float(error), ours, theirs, ours / theirs


def runtime(options):
    """Every estimator with its defaults, on generated data; the map has UTM-sized offsets.

    The difference is the largest over 200 training rows and 500 new ones, as a share of the
    output's deviation. The times are for one row, with ONNX Runtime on one thread.
    """

    def rows():
        for task in options.only or TASKS:
            n_rows, n_features, origin, size = TASKS[task]
            rng = np.random.default_rng(options.seed)
            U = rng.random((n_rows + 500, n_features))
            X, y = origin + size * U, np.sin(5 * U[:, 0]) * U[:, 1] + rng.normal(0, 0.02, len(U))
            for model in defaults(lambda model: True):
                target = np.digitize(y, [-0.1, 0.3]) if is_classifier(model) else y
                model.fit(X[:n_rows], target[:n_rows])
                yield task, f"`{model!r}`", *compare(model, X[-700:], lambda X: {"X": X})

    header = ["Data", "Estimator", "Difference", "Ours, µs", "ONNX Runtime, µs", "Speed-up"]
    *_, errors, _, _, gains = zip(*print_table(header, rows()))
    print(
        f"The largest difference is {max(errors):.2g}. The speed-up is {np.median(gains):.2f} at "
        f"the median, and {min(gains):.2f} at worst.\n"
    )


CASES = {"runtime": runtime}
