"""Fit and predict on Dask arrays and data frames, which may be larger than memory."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_rbf._data import Array, Rows, merge_rows, moments, prepare_rows
from sklearn_rbf._estimators.base import check_magnitude, check_weights
from sklearn_rbf._estimators.kmeans import KMeansRBFRegressor
from sklearn_rbf._estimators.regularized import RegularizedRBF
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.equations import Equations, gather_equations
from sklearn_rbf._training.job import Fit, Job, is_auto
from sklearn_rbf._training.layers import center_sample_size
from sklearn_rbf._training.losses import SquaredLoss
from sklearn_rbf._training.sampled_rows import SAMPLED_ROWS, Gathered, SampledRows, sorted_ranks

try:
    import dask
    import dask.array as da
except ImportError as error:
    raise ImportError(
        "sklearn_rbf.dask needs Dask. Install it with: pip install 'dask[complete]'"
    ) from error

__all__ = ["fit", "predict"]

# Drawing the sample that a local fit would takes about 70 bytes a row on the client.
_ORDERED_ROWS = 20_000_000
# `max_centers="auto"`: as many as a worker solves for in under a gigabyte.
_AUTO_CENTERS = 2000
# Records merged in one task.
_FAN_IN = 4


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    """Fit a copy of `estimator` on rows that stay with the workers.

    Centres and automatic choices come from a sample, the same one that a local fit draws. The
    weights come from all the rows, a block at a time.

    Parameters
    ----------
    estimator : KMeansRBFRegressor or RegularizedRBF
        `RegularizedRBF` with ``max_centers="auto"`` takes 2,000 centres beyond 65,536 rows.
    X : Dask array or data frame of shape (n_samples, n_features)
    y : Dask array, series or data frame of shape (n_samples,) or (n_samples, n_outputs)
    sample_weight : Dask array or series of shape (n_samples,), optional

    Returns
    -------
    estimator
        An ordinary fitted estimator. The one given is left as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_rbf.dask
    >>> X = da.random.default_rng(0).random((2000, 2), chunks=(500, 2))
    >>> model = sklearn_rbf.KMeansRBFRegressor(n_centers=30)
    >>> model = sklearn_rbf.dask.fit(model, X, X[:, 0] * X[:, 1])
    >>> model.predict([[0.5, 0.4]]).round(3)
    array([0.2])
    """
    model = _trainable_copy(estimator)
    with model._fitting():
        blocks = _Blocks(X, y, sample_weight)
        columns = X._meta if _is_frame(X) else np.empty((0, blocks.n_features))
        validate_data(model, columns, skip_check_array=True)
        job = model._job(SquaredLoss())
        size = _sample_size(model)
        rows = blocks.sample(size, job.seed, as_local=_makes_choices(model))
        trained = _train(model, rows, job, is_complete=len(rows) < size)
        rows.gather.source = None  # the model must not hold the data's graph
        model._warn_about_spread(trained.network, rows)
        model._store(trained, flat_output=blocks.flat_output)
    return model


def predict(estimator: Any, X: Any) -> Any:
    """The predictions of any fitted estimator, pipeline or network, as a lazy Dask array.

    Parameters
    ----------
    estimator : fitted estimator or RBFNetwork
    X : Dask array or data frame of shape (n_samples, n_features)

    Returns
    -------
    Dask array of shape (n_samples,) or (n_samples, n_outputs)
        One block for each block or partition of X.
    """
    X = X if _is_frame(X) else _as_table(da.asarray(X))
    empty = _empty_result(estimator, X.shape[1], X.columns if _is_frame(X) else None)
    # The network is immutable and small, so refitting the estimator cannot change the result.
    frozen = getattr(estimator, "network_", None) or deepcopy(estimator)
    model = dask.delayed(frozen, traverse=False)
    parts = X.to_delayed() if _is_frame(X) else X.to_delayed()[:, 0]
    lengths = [np.nan] * len(parts) if _is_frame(X) else X.chunks[0]
    predicted = [dask.delayed(_predict_block)(model, part, empty) for part in parts]
    return da.concatenate(
        [
            da.from_delayed(block, (length, *empty.shape[1:]), meta=empty)
            for block, length in zip(predicted, lengths)
        ]
    )


def _empty_result(model: Any, n_features: int, names: Any) -> Array:
    """A made-up row shows the result's type, and raises now what every block would raise later."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):  # whose first steps may want more than numbers
        check_is_fitted(last := model[-1])
        return _empty_result(last, last.n_features_in_, getattr(last, "feature_names_in_", None))
    row: Any = np.ones((1, n_features))
    if names is not None:
        import pandas

        row = pandas.DataFrame(row, columns=names)
    return model.predict(row)[:0]


def _predict_block(model: Any, X: Any, empty: Array) -> Array:
    return model.predict(X) if len(X) else empty


def _trainable_copy(estimator: Any) -> Any:
    if not isinstance(estimator, KMeansRBFRegressor | RegularizedRBF):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes KMeansRBFRegressor or RegularizedRBF, not "
            f"{type(estimator).__name__}. Fit others on a sample; predict takes any model."
        )
    if estimator.solver in ("lms", "patches"):
        raise ValueError(
            f"solver={estimator.solver!r} cannot be split over blocks of rows. Use solver='auto'."
        )
    return clone(estimator)


def _train(model: Any, rows: SampledRows, job: Job, *, is_complete: bool) -> Fit:
    if not isinstance(model, RegularizedRBF):
        return model._train(rows, job)
    given = model.max_centers
    if is_auto(given) and not is_complete:  # any other solver would see the sample alone
        model.max_centers = _AUTO_CENTERS
    trained = model._train(rows, job)
    model.max_centers = given
    return trained


def _sample_size(model: Any) -> int:
    """More rows than any choice looks at."""
    count = model.max_centers if isinstance(model, RegularizedRBF) else model.n_centers
    return 1 + max(SAMPLED_ROWS, 0 if is_auto(count) else center_sample_size(int(count)))


def _makes_choices(model: Any) -> bool:
    given = (getattr(model, "centers", "auto"), model.spread, model.alpha)
    metric = model._effective_metric()
    is_learned = isinstance(metric, str) and metric not in ("euclidean", "standardized")
    return is_learned or any(isinstance(value, str) for value in given)


class _Blocks:
    """X, y and the weights in aligned row blocks. Each method is one pass over them, or a few."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        X = _as_table(_as_array(X))
        if sample_weight is None or np.isscalar(sample_weight):
            level = 1.0 if sample_weight is None else sample_weight
            sample_weight = da.full(len(X), level, chunks=X.chunks[:1])
        columns = [X, _aligned(y, X, "y"), _aligned(sample_weight, X, "sample_weight")]
        # Optimised apart, a y made from X would make X's blocks a second time.
        parts = zip(*(values.to_delayed(optimize_graph=False).ravel() for values in columns))
        self._rows = [dask.delayed(_checked_rows)(*part) for part in parts]
        self._edges = np.cumsum(X.chunks[0])[:-1]
        self.n_features, self.flat_output = X.shape[1], columns[1].ndim == 1

    def sample(self, size: int, seed: int, *, as_local: bool) -> SampledRows:
        """The first `size` rows that `prepare_rows` would give, or else a random sample."""
        weighted, x_moments = self._survey()
        if not as_local:
            wanted, places = _thinned(weighted, size, seed), None
        else:
            wanted, places = self._first_prepared(weighted, size, seed)
        joined = Rows(*map(np.concatenate, zip(*map(astuple, self._on(wanted, _merged)))))
        _, first, site = np.unique(joined.X, axis=0, return_index=True, return_inverse=True)
        if places is None:
            places = np.random.default_rng(seed).permutation(len(first))
        rows = merge_rows(joined, site.ravel(), first).take(np.argsort(places))
        return SampledRows(**vars(rows), all_x_moments=x_moments, gather=Gathered(self._equations))

    def _first_prepared(self, weighted: Array, size: int, seed: int) -> tuple[Array, Array | None]:
        """Which rows `prepare_rows` puts first, and their places, unless they are all the rows."""
        if np.count_nonzero(weighted) <= size:
            return weighted, None
        wanted = _thinned(weighted, _ORDERED_ROWS, seed)
        ranks = sorted_ranks(self._columns, wanted, self.n_features)
        if ranks.max() < size:
            return weighted, None
        places = np.random.default_rng(seed).permutation(ranks.max() + 1)
        wanted[np.flatnonzero(wanted)] = places[ranks] < size
        return wanted, places[places < size]

    def _survey(self) -> tuple[Array, tuple[Array, Array]]:
        """Which rows have weight, and the mean and standard deviation of each feature."""
        masks, summaries = zip(*dask.compute(*map(dask.delayed(_summary), self._rows)))
        weighted = np.concatenate(masks)
        check_weights(float(weighted.any()), 1)
        totals, means, deviations = map(np.array, zip(*filter(None, summaries)))
        mean, between = moments(means, totals)
        within = np.average(deviations**2, axis=0, weights=totals / totals.sum())
        return weighted, (mean, np.sqrt(between**2 + within))

    def _columns(self, mask: Array, columns: slice) -> Array:
        return np.concatenate(self._on(mask, partial(_some_columns, columns)))

    def _on(self, mask: Array, work: Callable[[Rows, Array], Any]) -> tuple[Any, ...]:
        """`work` on each block that has a row in `mask`, which travels as bits."""
        pairs = zip(self._rows, np.split(mask, self._edges))
        task = dask.delayed(partial(_with_mask, work))
        return dask.compute(*(task(rows, np.packbits(own)) for rows, own in pairs if own.any()))

    def _equations(self, layer: HiddenLayer, tail: Tail) -> Equations:
        shared = dask.delayed((layer, tail), traverse=False)
        parts = [dask.delayed(_block_equations)(rows, shared) for rows in self._rows]
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [dask.delayed(_total)(*parts[start : start + _FAN_IN]) for start in starts]
        return parts[0].compute()


def _thinned(mask: Array, limit: int, seed: int) -> Array:
    """A random part of `mask` with about `limit` rows, or all of it."""
    share = limit / np.count_nonzero(mask)
    return mask & (np.random.default_rng(seed).random(len(mask), np.float32) < min(share, 1.0))


def _is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _as_array(values: Any) -> Any:
    """A Dask array whose blocks' lengths are known."""
    if _is_frame(values):
        return values.astype(float).to_dask_array(lengths=True)
    values = da.asarray(values)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _as_table(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2D, one row a sample; got {X.ndim}D. Reshape your data.")
    return X.rechunk({1: -1})


def _aligned(values: Any, X: Any, name: str) -> Any:
    if values is None:
        raise ValueError("sklearn_rbf.dask.fit requires y to be passed, but the target y is None.")
    values = _as_array(values)
    if values.shape[:1] != X.shape[:1] or values.ndim > (2 if name == "y" else 1):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {len(X)} rows. Give one for each row."
        )
    return values.rechunk((X.chunks[0], *values.shape[1:]))


def _checked_rows(X: Any, y: Any, weight: Any) -> Rows:
    floats: dict[str, Any] = {"dtype": np.float64, "ensure_min_samples": 0}
    X = check_array(X, input_name="X", **floats)
    y = check_array(y, input_name="y", ensure_2d=False, **floats)
    if len(X):
        check_magnitude(X=X, y=y)
    weight = check_weights(weight, len(X)) if np.any(weight) else np.zeros(len(X))
    Y = y[:, None] if y.ndim == 1 else y
    return Rows(X, Y, weight, np.broadcast_to(0.0, Y.shape))


def _weighted(rows: Rows) -> Rows:
    return rows if rows.weight.all() else rows.take(rows.weight > 0)


def _summary(rows: Rows) -> tuple[Array, tuple[Any, ...] | None]:
    kept = _weighted(rows)
    return rows.weight > 0, (kept.weight.sum(), *moments(kept.X, kept.weight)) if kept else None


def _with_mask(work: Callable[[Rows, Array], Any], rows: Rows, bits: Array) -> Any:
    return work(rows, np.unpackbits(bits, count=len(rows)).view(bool))


def _some_columns(columns: slice, rows: Rows, mask: Array) -> Array:
    return rows.X[mask, columns]


def _merged(rows: Rows, mask: Array) -> Rows:
    return prepare_rows(rows.X[mask], rows.Y[mask], rows.weight[mask], seed=0)[0]


def _block_equations(rows: Rows, shared: tuple[HiddenLayer, Tail]) -> Equations | None:
    rows = _weighted(rows)
    return gather_equations(rows, *shared) if rows else None


def _total(*parts: Equations | None) -> Equations | None:
    present = [part for part in parts if part is not None]
    return sum(present[1:], present[0]) if present else None
