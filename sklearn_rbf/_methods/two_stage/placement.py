"""The first stage of a two-stage network: centres by a rule, then spreads by a rule."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.competitive import competitive_learning
from sklearn_rbf._hidden.fuzzy import auto_fuzziness, fuzzy_c_means
from sklearn_rbf._hidden.grid import grid_centers, points_a_side
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._hidden.nearest import distinct_centers
from sklearn_rbf._hidden.spreads import rule_spreads
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._tuning.job import Job, is_auto
from sklearn_rbf._tuning.sampled_rows import SAMPLED_ROWS

CENTER_RULES = ("kmeans", "competitive", "fcm", "random", "grid")

# Centres from this many rows each give the same error as centres from all of them.
_ROWS_A_CENTER = 20
_LEAST_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """A user's hidden-layer parameters; any but the kernel may be "auto"."""

    kernel: Kernel
    metric: Any = "auto"
    n_centers: int | str = "auto"
    centers: Any = "kmeans"
    spread: Any = "auto"
    overlap: float | str = "auto"
    normalize: bool = False
    fuzziness: float | str = "auto"

    @property
    def has_width(self) -> bool:
        return not self.kernel.formula.power

    @property
    def given_count(self) -> int | None:
        if not isinstance(self.centers, str):
            return len(self.centers)
        if not is_auto(self.n_centers):
            return int(self.n_centers)
        return len(self.spread) if np.ndim(self.spread) else None

    @property
    def given_overlap(self) -> float | None:
        if not is_auto(self.overlap):
            return float(self.overlap)
        return None if self.has_width and isinstance(self.spread, str) else 1.0

    def is_rule(self, name: str) -> bool:
        return isinstance(self.centers, str) and self.centers == name

    def check(self, rows: Rows) -> None:
        """Refuse at once what cannot be built on these rows."""
        n_features = rows.X.shape[1]
        if not isinstance(self.centers, str) and np.shape(self.centers)[1:] != (n_features,):
            raise ValueError(
                f"centers has shape {np.shape(self.centers)}, but X has {n_features} features. "
                f"Give an array of shape (n_centers, {n_features})."
            )
        if self.normalize and not self.kernel.formula.decays:
            raise ValueError(
                f"Normalised units must fade with distance, and {self.kernel.name!r} grows. Use "
                "normalize=False, or a kernel such as 'gaussian'."
            )
        if self.is_rule("grid"):
            points_a_side(self.given_count or 1, int(np.count_nonzero(rows.x_moments[1])))


def center_sample_size(n_centers: int) -> int:
    """How many of the shuffled rows the rules look at."""
    return max(_LEAST_SAMPLE, _ROWS_A_CENTER * n_centers)


class Placement:
    """About `count` centres behind an input map, ready to be given spreads."""

    def __init__(self, rows: Rows, job: Job, spec: LayerSpec, input_map: InputMap, count: int):
        self.spec, self.input_map = spec, input_map
        self._spreads: dict[str, Array] = {}
        if not isinstance(spec.centers, str):
            self.centers = np.array(spec.centers, dtype=float, order="C")
        else:
            # Merged centres are placed afresh, so that asking for their number gives these ones.
            count = min(count, len(rows))
            while len(centers := self._place(rows, job, count)) < count:
                count = len(centers)
            self.centers = centers
        self._sample = rows.head(center_sample_size(len(self.centers)))

    def __len__(self) -> int:
        return len(self.centers)

    def layer(self, spread: Any, overlap: float) -> HiddenLayer:
        spreads = self.spreads(spread) * overlap if self.spec.has_width else self._extent
        mass = np.ones(len(self)) if self.spec.normalize else None
        return HiddenLayer(self.input_map, self.spec.kernel, self.centers, spreads, mass)

    def spreads(self, spread: Any) -> Array:
        """One for each centre, before overlap, from a rule's name or from numbers."""
        if isinstance(spread, str):
            if spread not in self._spreads:
                self._spreads[spread] = self._by_rule(spread, self.input_map(self.centers))
            return self._spreads[spread]
        if np.ndim(spread) and np.shape(spread) != (len(self),):
            raise ValueError(
                f"spread has shape {np.shape(spread)}, but there are {len(self)} centres. Give "
                "one number, or one for each centre."
            )
        return np.full(len(self), spread, dtype=float)

    def overlap_for(self, rule: str, width: float) -> float:
        """The overlap that makes a typical unit `width` times the gap between centres."""
        return float(width * np.median(self.spreads("nearest")) / np.median(self.spreads(rule)))

    def shown(self, spread: Any, overlap: float) -> dict[str, Any]:
        """The choices to show. A kernel with no width accepts only "auto" without a warning."""
        spread = np.array(spread, dtype=float) if np.ndim(spread) else spread
        shown = {"spread": spread, "overlap": overlap}
        if not self.spec.has_width:
            shown = dict.fromkeys(shown, "auto")
        if self.spec.is_rule("fcm"):
            shown["fuzziness"] = self._fuzziness(self._points)
        return shown

    def _place(self, rows: Rows, job: Job, count: int) -> Array:
        rule, sample = self.spec.centers, rows.head(center_sample_size(count))
        if rule == "grid":
            sample = rows.head(SAMPLED_ROWS)
            return grid_centers(sample.X, sample.x_moments[1] > 0, count)
        if rule == "random" or count == len(rows):
            centers = rows.X[:count]
        else:
            Z = self.input_map(sample.X)
            cluster: Any = {
                "kmeans": kmeans,
                "competitive": competitive_learning,
                "fcm": partial(fuzzy_c_means, fuzziness=self._fuzziness(Z)),
            }[rule]
            centers = self.input_map.inverse(cluster(Z, sample.weight, count, job.rng("centers")))
        return centers[distinct_centers(self.input_map(centers))]

    def _fuzziness(self, Z: Array) -> float:
        given = self.spec.fuzziness
        return auto_fuzziness(Z.shape[1]) if is_auto(given) else float(given)

    def _by_rule(self, rule: str, centers: Array) -> Array:
        norm = self.spec.kernel.formula.norm
        return rule_spreads(rule, centers, self._points, self._sample.weight, norm)

    @cached_property
    def _points(self) -> Array:
        return self.input_map(self._sample.X)

    @property
    def _extent(self) -> float:
        """A spread that keeps the values of a kernel with no width near one."""
        centers = self.input_map(self.centers)
        reach = np.sqrt(np.var(centers, axis=0).sum())
        return float(reach or self._by_rule("cluster", centers[:1])[0])
