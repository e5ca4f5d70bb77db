"""
A reduced-order model
=====================

Each run of a simulation gives a whole field: here a plume, on a grid of 2,400 cells, for a wind and
a diffusivity. Principal components reduce 40 runs to a few numbers each, and one interpolator maps
the two parameters to those numbers.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import qmc
from sklearn.decomposition import PCA

from sklearn_rbf import RBFInterpolator

east, north = np.meshgrid(np.linspace(0.2, 3, 60), np.linspace(-1, 1, 40))


def simulate(crosswind, diffusivity):
    width = 4 * diffusivity * east
    return (np.exp(-((north - crosswind * east) ** 2) / width) / np.sqrt(np.pi * width)).ravel()


runs = qmc.scale(qmc.LatinHypercube(2, seed=0).random(40), [-0.2, 0.01], [0.2, 0.05])
fields = np.array([simulate(*run) for run in runs])

modes = PCA(10, svd_solver="full").fit(fields)
model = RBFInterpolator().fit(runs, modes.transform(fields))

new = [0.13, 0.018]
truth = simulate(*new)
predicted = modes.inverse_transform(model.predict([new]))[0]

# With no reduction at all, the prediction is a weighted sum of the runs.
unreduced = (model.interpolation_matrix([new]) @ fields)[0]

figure, axes = plt.subplots(1, 3, figsize=(11, 2.9), layout="constrained", sharey=True)
panels = {"Simulated": truth, "From 10 modes": predicted, "From the matrix": unreduced}
for ax, (title, field) in zip(axes, panels.items()):
    image = ax.pcolormesh(east, north, field.reshape(east.shape), vmin=0, vmax=truth.max())
    error = np.linalg.norm(field - truth) / np.linalg.norm(truth)
    ax.set(title=f"{title}, error {error:.2%}" if error else title, xlabel="east", aspect="equal")
axes[0].set_ylabel("north")
figure.colorbar(image, ax=axes, label="concentration", shrink=0.8)
plt.show()
