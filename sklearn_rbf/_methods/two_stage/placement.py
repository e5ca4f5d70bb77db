"""The first stage of a two-stage network: centres by a rule, then spreads by a rule."""

from functools import cache, partial
from typing import Any

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.centers import center_sample_size, grid_centers, grid_side, place_centers
from sklearn_rbf._hidden.competitive import competitive_learning
from sklearn_rbf._hidden.fuzzy import auto_fuzziness, fuzzy_c_means
from sklearn_rbf._hidden.kmeans import kmeans
from sklearn_rbf._hidden.lengths import extent, rule_spreads
from sklearn_rbf._network import HiddenLayer, InputMap
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.request import EXTENT, Request

CENTER_RULES = ("kmeans", "competitive", "fcm", "random", "grid")


def check_layer(rows: Rows, request: Request) -> None:
    """Refuse at once what cannot be built on these rows."""
    n_features, centers = rows.X.shape[1], request.centers
    if not isinstance(centers, str) and centers.shape[1:] != (n_features,):
        raise ValueError(
            f"centers has shape {centers.shape}, but X has {n_features} features. "
            f"Give an array of shape (n_centers, {n_features})."
        )
    if request.normalize and not request.kernel.formula.decays:
        raise ValueError(
            f"Normalised units must fade with distance, and {request.kernel.name!r} grows. Use "
            "normalize=False, or a kernel such as 'gaussian'."
        )
    if center_rule(request) == "grid":
        grid_side(request.n_centers or 1, int(np.count_nonzero(rows.x_moments[1])))


def center_rule(request: Request) -> str | None:
    return request.centers if isinstance(request.centers, str) else None


class Placement:
    """About `count` centres behind an input map, ready to be given spreads."""

    def __init__(self, rows: Rows, request: Request, job: Job, input_map: InputMap, count: int):
        self._request, self._input_map, rule = request, input_map, center_rule(request)
        self._fuzziness = request.fuzziness or auto_fuzziness(input_map.linear.shape[-1])
        methods: dict[str | None, Any] = {
            "kmeans": kmeans,
            "competitive": competitive_learning,
            "fcm": partial(fuzzy_c_means, fuzziness=self._fuzziness),
        }

        def cluster(sample: Rows, Z: Array, count: int) -> Array:
            return methods[rule](Z, sample.weight, count, job.rng("centers"))

        if not isinstance(request.centers, str):
            self.centers = request.centers
        elif rule == "grid":
            sample = rows.head(budget.SAMPLED_ROWS)
            self.centers = grid_centers(sample.X, sample.x_moments[1] > 0, min(count, len(rows)))
        else:
            clustering = cluster if rule in methods else None
            self.centers = place_centers(rows, input_map, count, clustering)
        self._sample = rows.head(center_sample_size(len(self)))
        self._by_rule = cache(self._rule_spreads)

    def __len__(self) -> int:
        return len(self.centers)

    def layer(self, rule: str, width: float) -> tuple[HiddenLayer, Chosen]:
        """Unless the user has said otherwise, units are typically `width` gaps wide, by `rule`."""
        request = self._request
        spread = rule if request.spread is None else request.spread
        if isinstance(spread, np.ndarray) and spread.shape != (len(self),):
            raise ValueError(
                f"spread has shape {spread.shape}, but there are {len(self)} centres. Give "
                "one number, or one for each centre."
            )
        spreads = self._by_rule(spread) if isinstance(spread, str) else np.full(len(self), spread)
        overlap = request.fixed_overlap or float(
            width * np.median(self._by_rule("nearest")) / np.median(spreads)
        )
        chosen: Chosen = {"spread": spread, "overlap": overlap}
        if center_rule(request) == "fcm":
            chosen["fuzziness"] = self._fuzziness
        mass = np.ones(len(self)) if request.normalize else None
        layer = HiddenLayer(self._input_map, request.kernel, self.centers, spreads * overlap, mass)
        return layer, chosen

    def _rule_spreads(self, rule: str) -> Array:
        Z, norm = self._input_map(self._sample.X), self._request.kernel.formula.norm
        if rule == EXTENT:
            return np.full(len(self), extent(Z, norm))
        return rule_spreads(rule, self._input_map(self.centers), Z, self._sample.weight, norm)
