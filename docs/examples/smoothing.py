"""
Interpolating noise against smoothing it
========================================

``RBFInterpolator`` passes through every point, noise included. ``RegularizedRBF`` has the same
units and a penalty that it chooses itself. Its band, for a new measurement, widens in the gap.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rbf import RBFInterpolator, RegularizedRBF
from sklearn_rbf.plot import FitDisplay


def truth(x):
    return np.sin(x) + 0.5 * np.sin(2.3 * x)


rng = np.random.default_rng(0)
X = np.r_[rng.uniform(0, 5, 40), rng.uniform(7, 10, 25)][:, None]
y = truth(X[:, 0]) + rng.normal(0, 0.2, len(X))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, model, band in zip(axes, [RBFInterpolator(), RegularizedRBF()], [False, True]):
    display = FitDisplay.from_estimator(model.fit(X, y), X, y, units=False, band=band, ax=ax)
    ax.plot(display.grid, truth(display.grid), "C3--", linewidth=1, label="truth")
    error = np.sqrt(np.mean((model.predict(X) - truth(X[:, 0])) ** 2))
    ax.set_title(f"{type(model).__name__}: RMS error {error:.2f} at the samples")
    ax.legend(fontsize="small")
plt.show()
