"""The units `g` that may correct a source: its own, or new ones among the target's rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.centers import center_sample_size, place_centers
from sklearn_rbf._hidden.fuzzy import fuzzy_c_means
from sklearn_rbf._hidden.kmeans import spread_out, untied
from sklearn_rbf._hidden.lengths import extent, rule_spreads
from sklearn_rbf._network import (
    HiddenLayer,
    InputMap,
    RBFNetwork,
    ScaledNetwork,
    SingleNetwork,
    Tail,
    radial_part,
)
from sklearn_rbf._tuning.job import Job

# Up to this many units are reused as they are. Of more, a spread-out subset does as well.
_SMALL_SOURCE, _SUBSET = 1024, 256
# Gaussians this many gaps wide overlap enough to be smooth, and still differ.
_GAPS_A_SPREAD = 2.0
# Directions that the units span more weakly than this are rounding.
_SPANNED = 1e-11
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class Features:
    """Units as the programme's features.

    Plain features are the activations, so that the penalty is the weights' own norm. `smooth` ones
    are mixed so that it is the kernel's smoothness norm, as in a support vector machine.
    """

    layer: HiddenLayer
    smooth: bool

    def __len__(self) -> int:
        return self._mixing.shape[1] if self.smooth else len(self.layer)

    def features(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), len(self))) if out is None else out
        for block in row_blocks(len(X), _BLOCK // len(self.layer)):
            H = _activations(self.layer, X[block])
            out[block] = H @ self._mixing if self.smooth else H
        return out

    def kernel_matrix(self, X: Array) -> Array:
        """The inner products of the features, or what they approach as units are added."""
        if self.smooth and len(self.layer) >= len(X) and self.layer.kernel.formula.decays:
            return _activations(replace(self.layer, centers=X), X)
        features = self.features(X)
        return features @ features.T

    def network(self, p: Array, bias: Array | None) -> SingleNetwork:
        """The network for the features' weights `p`, which have a column for each output."""
        weights, tail = self._mixing @ p if self.smooth else p, Tail.constant(bias is not None)
        return SingleNetwork(self.layer, weights, tail, p[:0] if bias is None else bias[None])

    @cached_property
    def _mixing(self) -> Array:
        values, vectors = np.linalg.eigh(_activations(self.layer, self.layer.centers))
        spanned = np.abs(values) > _SPANNED * np.abs(values).max()
        return vectors[:, spanned] / np.sqrt(np.abs(values[spanned]))


class Line(Features):
    """The mapped columns themselves, which is what units become as they grow wide."""

    def __len__(self) -> int:
        return self.layer.input_map.linear.shape[-1]

    def features(self, X: Array, out: Array | None = None) -> Array:
        return np.positive(self.layer.input_map(X), out=out)

    def network(self, p: Array, bias: Array | None) -> SingleNetwork:
        used = np.union1d(0, np.flatnonzero(p.any(axis=0)))  # other outputs have other layers
        tail, ones = Tail(1, np.zeros(len(p)), p[:, used]), np.eye(p.shape[1])[used]
        weights = np.vstack([0 * p[0] if bias is None else bias, ones])
        return SingleNetwork(self.layer, p[:0], tail, weights)


@dataclass(frozen=True, eq=False)
class Family:
    """Units at every overlap. The `usual` overlap is the likeliest before any row is seen."""

    layer: HiddenLayer
    usual: float = 1.0
    narrowest: float = 0.25
    smooth: bool = False
    log_prior: float = 0.0
    _bases: dict[float, Features] = field(default_factory=dict, init=False, repr=False)

    def with_kernel(self, kernel: Kernel) -> Family:
        return replace(self, layer=replace(self.layer, kernel=kernel))

    def as_line(self) -> Family:
        return replace(self, layer=replace(self.layer, centers=self.layer.centers[:0]))

    def at(self, overlap: float) -> Features:
        """The same object for the same overlap, so that outputs can share a layer."""
        layer = replace(self.layer, spreads=self.layer.spreads * overlap)
        basis = Features(layer, self.smooth) if len(layer) else Line(layer, smooth=False)
        return self._bases.setdefault(overlap, basis)


def source_units(source: RBFNetwork, job: Job) -> Family | None:
    """The source's own units if it is a small plain network; otherwise Gaussians on its centres."""
    layer = source.main_layer
    if not len(layer):
        return None
    while isinstance(source, ScaledNetwork):
        source = source.inner
    source = radial_part(source)
    is_plain = isinstance(source, SingleNetwork) and layer.mass is None
    if is_plain and len(layer) <= _SMALL_SOURCE and layer.kernel.formula.has_width:
        return Family(layer)
    Z, ones, chosen = layer.units.centers, np.ones(len(layer)), np.arange(len(layer))
    if len(layer) > _SUBSET:
        rng = job.rng("source centres")
        chosen = spread_out(untied(Z, rng), ones, _SUBSET, rng)
    gap = float(np.median(rule_spreads("nearest", Z[chosen], Z, ones)))
    gaussians = Kernel("gaussian")
    return Family(
        HiddenLayer(layer.input_map, gaussians, layer.centers[chosen], _GAPS_A_SPREAD * gap)
    )


def target_units(
    rows: Rows, job: Job, input_map: InputMap, kernel: Kernel, n_centers: int, *, smooth: bool
) -> Family:
    """Units from fuzzy c-means, as wide as their clusters; on the rows if there are that many."""

    def cluster(sample: Rows, Z: Array, count: int) -> Array:
        return fuzzy_c_means(Z, sample.weight, count, job.rng("centres"))

    centers = place_centers(rows, input_map, n_centers, cluster)
    rows = rows.head(center_sample_size(n_centers))
    Z, norm = input_map(rows.X), kernel.formula.norm
    spreads = rule_spreads("cluster", input_map(centers), Z, rows.weight, norm)
    typical = float(np.median(spreads))

    layer = HiddenLayer(input_map, kernel, centers, typical if smooth else spreads)
    return Family(layer, max(extent(Z, norm) / typical, 1.0), 2.0, smooth)


def _activations(layer: HiddenLayer, X: Array) -> Array:
    return layer.activations(layer.input_map(X))
