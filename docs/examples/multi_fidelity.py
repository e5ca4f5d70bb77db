"""
A surrogate from two fidelities
===============================

A cheap simulation has the right wiggles, but the wrong size and trend. Four runs of the expensive
one are too few to fit alone, and enough to correct it. The functions are Forrester's.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rbf import RBFInterpolator, TransferRBFRegressor


def expensive(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


def cheap(X):
    return 0.5 * expensive(X) + 10 * (X[:, 0] - 0.5) - 5


X_cheap, X = np.linspace(0, 1, 11)[:, None], np.array([[0], [0.4], [0.6], [1]])

# `cheap` itself would serve as the source too. A network of it can be saved, and has gradients.
source = RBFInterpolator().fit(X_cheap, cheap(X_cheap))
model = TransferRBFRegressor(source).fit(X, expensive(X))

models = {
    "cheap runs alone": source,
    "expensive runs alone": RBFInterpolator().fit(X, expensive(X)),
    f"transfer, with a gain of {model.gain_:.2f}": model,
}
line = np.linspace(0, 1, 300)[:, None]

figure, ax = plt.subplots(layout="constrained")
ax.plot(line, expensive(line), color="0.8", linewidth=6, label="truth")
for name, own in models.items():
    error = np.sqrt(np.mean((own.predict(line) - expensive(line)) ** 2))
    ax.plot(line, own.predict(line), label=f"{name}: RMS error {error:.2f}")
ax.plot(X_cheap, cheap(X_cheap), ".", color="C0")
ax.plot(X, expensive(X), "o", color="black")
ax.set(xlabel="design variable", ylabel="response")
ax.legend()
plt.show()
