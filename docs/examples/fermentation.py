"""
Transfer: a soft sensor for a fermentation that changed
=======================================================

A model estimates the product's concentration from four online signals. This year the plant runs a
faster strain with a higher yield, and has only 20 noisy laboratory assays of it.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint

from sklearn_rbf import KMeansRBFRegressor, RegularizedRBF, TransferRBFRegressor

rng = np.random.default_rng(0)
hours = np.linspace(0, 60, 40)


def batch(top_growth, product_yield):
    """One batch under Monod growth and Luedeking-Piret production: its signals and its product."""
    temperature, sugar_at_start = rng.uniform(27, 33), rng.uniform(30, 60)
    top_growth *= np.exp(-(((temperature - 31) / 5) ** 2))

    def rates(state, _):
        cells, sugar, _ = state
        growth = top_growth * cells * sugar / (8 + sugar)
        return growth, -growth / 0.4, product_yield * growth + 0.004 * cells

    cells, _, product = odeint(rates, [0.3, sugar_at_start, 0], hours).T
    carbon_dioxide = 0.6 * np.gradient(cells, hours) + 0.01 * cells
    signals = np.column_stack(
        np.broadcast_arrays(hours, temperature, sugar_at_start, carbon_dioxide)
    )
    return signals, product


def campaign(n_batches, **strain):
    signals, products = zip(*(batch(**strain) for _ in range(n_batches)))
    return np.vstack(signals), np.concatenate(products)


source = KMeansRBFRegressor().fit(*campaign(40, top_growth=0.2, product_yield=0.5))

new_strain = {"top_growth": 0.22, "product_yield": 0.7}
X, y = campaign(10, **new_strain)
assayed = rng.choice(len(X), 20, replace=False)
X, y = X[assayed], y[assayed] + rng.normal(0, 0.3, 20)
y[0] += 10  # a mislabelled sample

models = {
    "last year's model": source,
    "the assays alone": RegularizedRBF().fit(X, y),
    "the good assays alone": RegularizedRBF().fit(X[1:], y[1:]),
    "transfer": TransferRBFRegressor(source).fit(X, y),
}
X_test, y_test = campaign(30, **new_strain)

figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, signals, product in zip(axes, np.split(X_test, 30), np.split(y_test, 30)):
    ax.plot(hours, product, color="0.8", linewidth=6, label="truth")
    for name, model in models.items():
        error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
        ax.plot(hours, model.predict(signals), label=f"{name}: {error:.2f} g/L")
    ax.set(xlabel="hours", title=f"{signals[0, 1]:.0f} °C, {signals[0, 2]:.0f} g/L of sugar")
axes[0].set_ylabel("product (g/L)")
axes[2].legend(title="RMS error on 30 new batches", fontsize="small", title_fontsize="small")
plt.show()
