"""Times mean the same in any unit and container, and gaps are never taken for numbers."""

from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rbf as rbf
from sklearn_rbf._data.as_numbers import as_numbers
from tests.helpers import U, label, surface

DAYS = pd.date_range("2021-03-01 00:00:00.123", periods=60, freq="25h", unit="us")
SECONDS = np.array([day.timestamp() for day in DAYS])
SPANS, Y = DAYS - pd.Timestamp(0), np.sin(np.arange(60) / 6) + U[:, 0]
ZONED = DAYS.tz_localize("UTC").tz_convert("America/Chicago")
FORMS = {
    "numpy": DAYS.as_unit("ns").to_numpy(),
    "spans": SPANS.as_unit("ms").to_numpy(),
    "zoned": pd.Series(ZONED),
    "categories": pd.Series(DAYS, dtype="category"),
    "periods": pd.Series(DAYS.to_period("ms")),
    "timestamps": np.array(list(ZONED)),
    "datetimes": ZONED.to_pydatetime(),
    "timedeltas": SPANS.to_pytimedelta(),
    "polars": pl.Series(DAYS.to_numpy()).dt.convert_time_zone("Asia/Tokyo"),
    "durations": pl.Series(SPANS.as_unit("ns").to_numpy()),
}
# One for each place where input is checked.
MODELS = [
    rbf.KMeansRBFRegressor(n_centers=10, metric="standardized"),
    rbf.KMeansRBFClassifier(n_centers=10, metric="standardized"),
    rbf.RBFFeatures(n_centers=10),
    rbf.TransferRBFRegressor(rho=0, C=1, epsilon=0.1, overlap=2),
]


def outputs(model, X):
    names = "transform", "predict_proba", "predict_gradient", "predict"
    return np.column_stack([getattr(model, name)(X) for name in names if hasattr(model, name)])


@pytest.mark.parametrize("form", FORMS)
def test_times_are_seconds_alone_and_beside_numbers(form):
    times, counts = FORMS[form], np.arange(60)
    assert_array_equal(as_numbers(times, "X"), SECONDS)
    frame = (pl if isinstance(times, pl.Series) else pd).DataFrame({"t": times, "n": counts})
    for X in (frame, list(zip(times, counts))):
        assert_array_equal(as_numbers(X, "X"), np.column_stack([SECONDS, counts]))


def test_coarse_units_and_times_of_day():
    times = [np.datetime64("1970-02"), np.timedelta64(1, "Y"), DAYS[0].date(), time(1, 1)]
    assert as_numbers(times, "X") == [31 * 86400, 365.2425 * 86400, int(SECONDS[0]), 3660]


@pytest.mark.parametrize("model", MODELS, ids=label)
def test_dates_give_the_model_of_their_seconds(model, tmp_path):
    y = Y > 0.5 if is_classifier(model) else Y
    plain = np.column_stack([SECONDS, U[:, 0]])
    expected = outputs(clone(model).fit(plain, y), plain)
    fitted = clone(model).fit(pd.DataFrame({"t": ZONED.as_unit("ns"), "u": U[:, 0]}), y)
    queries = pl.DataFrame({"t": DAYS.as_unit("ms").to_numpy(), "u": U[:, 0]})
    assert_allclose(outputs(fitted, queries), expected, atol=1e-9)
    rbf.save_network(fitted, tmp_path / "m.npz")
    loaded = rbf.load_network(tmp_path / "m.npz")
    assert_array_equal(loaded.predict(queries), fitted.network_.predict(queries))
    with pytest.raises(ValueError, match="feature names"):
        outputs(fitted, queries[["u", "t"]])


def test_times_in_parameters_batches_and_y():
    X, week = DAYS.to_numpy()[:, None], np.timedelta64(1, "W")
    ours = rbf.KMeansRBFRegressor(centers=X[::6], spread=week, alpha=1e-6)
    plain = rbf.KMeansRBFRegressor(centers=SECONDS[::6, None], spread=604800, alpha=1e-6)
    for part, unit in ((slice(30), "ms"), (slice(30, 60), "ns")):
        ours.partial_fit(X[part].astype(f"M8[{unit}]"), SPANS.as_unit(unit)[part])
    plain.fit(SECONDS[:, None], SECONDS)
    assert_allclose(ours.predict(X), plain.predict(SECONDS[:, None]))
    assert ours.score(X, SPANS) == pytest.approx(plain.score(SECONDS[:, None], SECONDS))


@pytest.mark.parametrize("model", MODELS, ids=label)
def test_gaps_are_nan_in_x_and_refused_elsewhere(model):
    y = 1 * (surface(U) > 1)
    masked, missing = np.ma.masked_less(U, 0.1), DAYS.where(U[:, 0] > 0.1)
    fitted = clone(model).fit(np.ma.masked_less(U, 0), y)  # nothing is masked
    dated = np.column_stack([np.where(missing.isna(), np.nan, SECONDS), U[:, 0]])
    for plain, forms in [
        (masked.filled(np.nan), [masked, list(masked)]),
        (dated, [list(zip(missing, U[:, 0])), pd.DataFrame({0: missing, 1: U[:, 0]})]),
    ]:
        expected = outputs(fitted.fit(plain, y), plain)
        for X in forms:
            assert_array_equal(outputs(fitted, X), expected)
        assert_allclose(outputs(clone(model).fit(forms[1], y), plain), expected, atol=1e-9)
    with pytest.raises(ValueError, match="sample_weight contains masked"):
        fitted.fit(U, y, masked[:, 0])
    if hasattr(model, "predict"):
        for bad, cause in [(np.ma.array(y, mask=masked.mask[:, 0]), "masked"), (missing, "NaT")]:
            with pytest.raises(ValueError, match=f"y contains {cause}"):
                fitted.fit(U, bad)


def test_a_folded_scaler_takes_no_dates():
    X = DAYS.to_numpy()[:, None]
    source = make_pipeline(StandardScaler(), clone(MODELS[0])).fit(X.astype(float), Y)
    with pytest.raises(ValueError, match="scaler"):
        rbf.TransferRBFRegressor(source).fit(X, Y)


def test_dask_reads_dates_as_a_local_fit_does():
    import dask.array as da
    import dask.dataframe as dd

    from sklearn_rbf.dask import fit

    table = pd.DataFrame({"t": ZONED, "u": U[:, 0], "y": Y})
    frame, column = dd.from_pandas(table, 2), FORMS["numpy"][:, None]
    for X, local in ((frame[["t", "u"]], table[["t", "u"]]), (da.from_array(column), column)):
        expected = clone(MODELS[0]).fit(local, Y).predict(local)
        assert_allclose(fit(MODELS[0], X, Y).predict(local), expected, atol=1e-3)


def test_a_complex_y_is_pointed_to_two_columns():
    for y in (Y + 1j, (Y + 1j).tolist(), pd.Series(Y + 1j)):
        with pytest.raises(ValueError, match=r"^Complex.{,80}two real columns.$"):
            rbf.RBFInterpolator().fit(U, y)
