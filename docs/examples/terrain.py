"""
A terrain map from scattered heights
====================================

Matplotlib ships an elevation grid of the Jacksboro fault. This rebuilds it from 3% of its points,
and shades the hills with the network's own analytic gradient.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

from sklearn_rbf import RBFInterpolator

heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"][100:300, 100:300]
north, east = np.indices(heights.shape)
sites = np.column_stack([75.0 * east.ravel(), -93.0 * north.ravel()])  # a cell's sides in metres
known = np.random.default_rng(0).choice(len(sites), 1200, replace=False)

model = RBFInterpolator().fit(sites[known], heights.ravel()[known])
rebuilt = model.predict(sites).reshape(heights.shape)
light = (model.predict_gradient(sites) @ [1.0, -1.0]).reshape(heights.shape)
error = np.sqrt(np.mean((rebuilt - heights) ** 2))

figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
colors = {"cmap": "gist_earth", "vmin": heights.min() - 200, "vmax": heights.max()}
extent = (sites[:, 0].min(), sites[:, 0].max(), sites[:, 1].min(), sites[:, 1].max())
axes[0].scatter(*sites[known].T, c=heights.ravel()[known], s=9, **colors)
axes[1].imshow(rebuilt, extent=extent, **colors)
axes[1].imshow(light, extent=extent, cmap="gray", alpha=0.25)
image = axes[2].imshow(heights, extent=extent, **colors)
titles = [f"{len(known):,} heights", f"Rebuilt, RMS error {error:.0f} m", "The whole grid"]
for ax, title in zip(axes, titles):
    ax.set(title=title, xticks=[], yticks=[], xlim=extent[:2], ylim=extent[2:], aspect="equal")
figure.colorbar(image, ax=axes, label="height (m)", shrink=0.8)
plt.show()
