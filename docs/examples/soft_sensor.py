"""
A soft sensor for the next batch
================================

A slow assay is estimated from lagged readings of a simulated reactor. Each batch has its own
ambient temperature and an activity that nobody measures. Tuned row by row, a model recognises the
batch by its temperature. Tuned with ``groups``, it learns what holds for new batches. Twelve
assays then carry it to a second plant.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter
from sklearn.metrics import root_mean_squared_error as rmse

from sklearn_rbf import RegularizedRBF, TransferRBFRegressor

rng = np.random.default_rng(0)
N_STEPS, LAGS = 50, (0, 2, 4)


def batch(gain=1.0, offset=0.0):
    feed, heat = lfilter([0.45], [1, -0.9], rng.normal(size=(2, N_STEPS + max(LAGS))))
    lagged = np.column_stack([np.roll(u, lag) for u in (feed, heat) for lag in LAGS])[max(LAGS) :]
    ambient = rng.normal(20, 3) + rng.normal(0, 0.01, N_STEPS)
    assay = np.tanh(lagged[:, 1]) * (2 + 0.5 * lagged[:, 5]) + rng.normal(0, 0.4)
    return np.column_stack([lagged, ambient]), gain * assay + offset + rng.normal(0, 0.05, N_STEPS)


def campaign(n_batches, **plant):
    X, y = map(np.concatenate, zip(*(batch(**plant) for _ in range(n_batches))))
    return X, y, np.repeat(np.arange(n_batches), N_STEPS)


X, y, batches = campaign(12)
X_new, y_new, _ = campaign(20)
sensor = RegularizedRBF().fit(X, y, groups=batches)
for name, model in [("by row", RegularizedRBF().fit(X, y)), ("by batch", sensor)]:
    expected = np.sqrt(np.mean(model.loo_residuals() ** 2))
    print(f"Tuned {name}: expects {expected:.2f}, gets {rmse(y_new, model.predict(X_new)):.2f}")

# %%
# The second plant gives more, from a higher base.

X_plant, y_plant, _ = campaign(20, gain=1.4, offset=1.0)
assayed = np.arange(12) * N_STEPS + 25
moved = TransferRBFRegressor(sensor).fit(X_plant[assayed], y_plant[assayed])
X_plant, y_plant = X_plant[12 * N_STEPS :], y_plant[12 * N_STEPS :]
for name, model in [("as it was", sensor), ("transferred", moved)]:
    print(f"Second plant, {name}: {rmse(y_plant, model.predict(X_plant)):.2f}")

shown = np.arange(3 * N_STEPS)
mean, interval = sensor.predict(X_new[shown]), sensor.predict_interval(X_new[shown])
_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
top.plot(y_new[shown], "k.", label="assay")
top.plot(mean, label="sensor")
top.fill_between(shown, *interval.T, alpha=0.2, label="95% band")
top.set(title="Three new batches", ylabel="assay")
bottom.plot(y_plant[shown], "k.")
bottom.plot(sensor.predict(X_plant[shown]))
bottom.plot(moved.predict(X_plant[shown]), label="transferred")
bottom.set(title="The second plant", xlabel="step", ylabel="assay")
top.legend(ncols=3)
bottom.legend()
plt.show()
