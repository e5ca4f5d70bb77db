"""Warnings about a spread that the user gave."""

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, warn_user
from sklearn_rbf._network import HiddenLayer, PatchNetwork, RBFNetwork, SingleNetwork, radial_part

# A unit reaches a sample where it still has this share of its peak.
_REACHED = 1e-3
_PROBED_UNITS = 32


def warn_about_spread(network: RBFNetwork, X: Array, name: str) -> None:
    """If the parameter of this name was ignored, or made the units too narrow."""
    network = radial_part(network)
    if not isinstance(network, SingleNetwork | PatchNetwork):
        return
    layer = network.main_layer
    if not layer.kernel.formula.has_width:
        warn_user(
            f"The {layer.kernel.name!r} kernel has no width, so {name} is ignored. Leave it as "
            "'auto', or choose a kernel such as 'gaussian'."
        )
    warn_if_too_narrow(layer, X)


def warn_if_too_narrow(layer: HiddenLayer, X: Array) -> None:
    """Warn if a typical unit reaches no sample but the one at its centre."""
    if not layer.kernel.formula.decays or layer.mass is not None or not len(layer):
        return
    probe = layer.take(slice(_PROBED_UNITS)).units
    threshold = _REACHED * abs(probe.value_at(np.zeros(1))[0])
    nearest = np.full(len(probe), np.inf)
    for block in [slice(_PROBED_UNITS), *row_blocks(len(X), 2048)]:  # the first usually settles it
        q = probe.geometry.distances(layer.input_map(X[block]))
        nearest = np.minimum(nearest, np.where(q > 1e-12, q, np.inf).min(axis=0))
        reaches = np.abs(probe.value_at(nearest.clip(max=1e12))) > threshold
        if np.isinf(nearest).all() or 2 * np.count_nonzero(reaches) >= len(reaches):
            return
    spread = float(np.median(probe.spreads))
    gap = spread * float(np.median(nearest)) ** (1 / layer.kernel.formula.norm)
    warn_user(
        f"A spread of {spread:.3g} is so narrow that units do not reach other samples, which are "
        f"about {gap:.3g} away, so predictions between samples are nearly constant. Try a spread "
        f"near {3 * gap:.3g}, or 'auto'."
    )
