"""The units `g` that may correct a source: its own, or new ones among the target's rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._hidden.centers import center_sample_size, place_centers
from sklearn_rbf._hidden.fuzzy import fuzzy_c_means
from sklearn_rbf._hidden.kmeans import spread_out, untied
from sklearn_rbf._hidden.lengths import extent, rule_spreads
from sklearn_rbf._network import HiddenLayer, InputMap, RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._network.wrappers import ScaledNetwork, radial_part
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.request import Request

# Each trial decomposes a matrix of this size. More rows hardly change the choices.
TUNING_ROWS = 400
# Up to this many units are reused as they are. Of more, a spread-out subset does as well.
_SMALL_SOURCE, _SUBSET = 1024, 256
# Gaussians this many gaps wide overlap enough to be smooth, and still differ.
_GAPS_A_SPREAD = 2.0
# Directions that the units span more weakly than this are rounding.
_SPANNED = 1e-11
# Beyond this many columns, a full matrix for a map does not repay its cost.
_MOST_WHITENED = 100
# A map learned from these very rows gains about this much evidence by chance alone.
_NATS_A_FEATURE = 1.5
# Simulations are as smooth as Gaussians, and real data often as rough as the last of these.
_KERNELS = Kernel("matern32"), Kernel("gaussian"), Kernel("matern12")


class Source(NamedTuple):
    outputs: Array  # at the prepared rows
    network: RBFNetwork | None  # None for a foreign source, which is known by its outputs alone


@dataclass(frozen=True, eq=False)
class Features:
    """Units as the programme's features.

    Plain features are the activations, so that the penalty is the weights' own norm. `smooth` ones
    are mixed so that it is the kernel's smoothness norm, as in a support vector machine.
    """

    layer: HiddenLayer
    smooth: bool = False

    def __len__(self) -> int:
        return self._mixing.shape[1] if self.smooth else len(self.layer)

    def __call__(self, X: Array) -> Array:
        H = self.layer.activations(self.layer.input_map(X))
        return H @ self._mixing if self.smooth else H

    @property
    def stands_for_kernel(self) -> bool:
        """Whether the features' inner products approach the kernel as units are added."""
        return self.smooth and self.layer.kernel.formula.decays

    def kernel_matrix(self, X: Array) -> Array:
        if self.stands_for_kernel and len(self.layer) >= len(X):
            return Features(replace(self.layer, centers=X))(X)
        features = self(X)
        return features @ features.T

    def network(self, p: Array, bias: Array | None) -> SingleNetwork:
        """The network for the features' weights `p`, which have a column for each output."""
        weights, tail = self._mixing @ p if self.smooth else p, Tail.constant(bias is not None)
        return SingleNetwork(self.layer, weights, tail, p[:0] if bias is None else bias[None])

    @cached_property
    def _mixing(self) -> Array:
        values, vectors = np.linalg.eigh(Features(self.layer)(self.layer.centers))
        spanned = np.abs(values) > _SPANNED * np.abs(values).max()
        return vectors[:, spanned] / np.sqrt(np.abs(values[spanned]))


class Line(Features):
    """The mapped columns themselves, which is what units become as they grow wide."""

    def __len__(self) -> int:
        return self.layer.input_map.linear.shape[-1]

    def __call__(self, X: Array) -> Array:
        return self.layer.input_map(X)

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

    def at(self, overlap: float) -> Features:
        """The same object for the same overlap, so that outputs can share a layer."""
        layer = replace(self.layer, spreads=self.layer.spreads * overlap)
        basis = Features(layer, self.smooth) if len(layer) else Line(layer)
        return self._bases.setdefault(overlap, basis)


class Repertoire:
    """The families that one fit may choose from."""

    def __init__(self, rows: Rows, request: Request, job: Job, source: Source | None) -> None:
        self.request, self.job, self.source = request, job, source
        self._sample, self._network = rows.head(TUNING_ROWS), source.network if source else None
        self._sites = prepare_rows(rows.X, rows.Y, rows.weight, job.seed)[0]
        self.plain: list[Family] = []  # the programme's own units
        if self._network and len(self._network.main_layer):
            self.plain = [_source_units(self._network, job)]
        elif not is_free(request):
            count = request.n_centers or min(int(3 * np.sqrt(len(rows))), TUNING_ROWS)
            metric = "standardized" if request.metric is None else request.metric
            input_map = candidate_maps(rows, job, metric)[0]
            self.plain = [self._clustered(input_map, request.kernel, count, smooth=False)]

    def free(self, target_maps: list[InputMap]) -> list[Family]:
        """Also units among the target's rows, under the source's map and each of the target's."""
        request, (simplest, *learned) = self.request, target_maps
        n_features = self._sample.X.shape[1]
        if self.source and request.metric is None and n_features <= _MOST_WHITENED:
            simplest = _half_whitened(self._sample)
        maps = [self._network.main_layer.input_map, simplest] if self._network else [simplest]
        known, handicap = list(map(self.added, maps)), _NATS_A_FEATURE * n_features
        families = known + [replace(self.added(own), log_prior=-handicap) for own in learned]
        if not request.chooses_kernel:
            return self.plain + families
        lines = [Family(replace(own.layer, centers=own.layer.centers[:0])) for own in known]
        layers = [(own, replace(own.layer, kernel=k)) for k in _KERNELS for own in families]
        units = [replace(own, layer=layer) for own, layer in layers]
        return self.plain + (lines if self.source else []) + units

    def added(self, input_map: InputMap) -> Family:
        kernel = _KERNELS[0] if self.request.chooses_kernel else self.request.kernel
        return self._clustered(
            input_map, kernel, self.request.n_centers or TUNING_ROWS, smooth=True
        )

    def _clustered(self, input_map: InputMap, kernel: Kernel, count: int, smooth: bool) -> Family:
        """From fuzzy c-means, as wide as their clusters; on the rows if there are that many."""

        def cluster(sample: Rows, Z: Array, count: int) -> Array:
            return fuzzy_c_means(Z, sample.weight, count, self.job.rng("centres"))

        centers = place_centers(self._sites, input_map, count, cluster)
        rows = self._sites.head(center_sample_size(count))
        Z, norm = input_map(rows.X), kernel.formula.norm
        spreads = rule_spreads("cluster", input_map(centers), Z, rows.weight, norm)
        typical = float(np.median(spreads))
        layer = HiddenLayer(input_map, kernel, centers, typical if smooth else spreads)
        return Family(layer, max(extent(Z, norm) / typical, 1.0), 2.0, smooth)


def is_free(request: Request) -> bool:
    """C and overlap only have a meaning for the plain units, so either one holds us to them."""
    return request.C is None and request.overlap is None


def _source_units(source: RBFNetwork, job: Job) -> Family:
    """The source's own units if it is a small plain network; otherwise Gaussians on its centres."""
    layer = source.main_layer
    while isinstance(source, ScaledNetwork):
        source = source.inner
    is_plain = isinstance(radial_part(source), SingleNetwork) and layer.mass is None
    if is_plain and len(layer) <= _SMALL_SOURCE and layer.kernel.formula.has_width:
        return Family(layer)
    Z, ones, chosen = layer.units.centers, np.ones(len(layer)), np.arange(len(layer))
    if len(layer) > _SUBSET:
        rng = job.rng("source centres")
        chosen = spread_out(untied(Z, rng), ones, _SUBSET, rng)
    spread = _GAPS_A_SPREAD * float(np.median(rule_spreads("nearest", Z[chosen], Z, ones)))
    return Family(HiddenLayer(layer.input_map, Kernel("gaussian"), layer.centers[chosen], spread))


def _half_whitened(rows: Rows) -> InputMap:
    """Standardised columns, with less weight on what several of them repeat."""
    plain = standardized_map(rows)
    Z = plain(rows.X) * np.sqrt(rows.weight / rows.weight.sum())[:, None]
    variances, directions = np.linalg.eigh(Z.T @ Z)
    mixing = directions / np.sqrt(1 + variances) @ directions.T
    return replace(plain, linear=plain.linear[:, None] * mixing)
