"""The hidden-layer parameters that the two-stage estimators and `RBFFeatures` share."""

from __future__ import annotations

from typing import Any

from sklearn_rbf._compute.kernel import as_kernel
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._hidden.spreads import SPREAD_RULES
from sklearn_rbf._methods.two_stage.placement import CENTER_RULES, LayerSpec

LAYER_RULES = {
    "centers": Rule(CENTER_RULES, array=True),
    "spread": Rule(("auto", *SPREAD_RULES), above=0, array=True),
    "fuzziness": Rule(("auto",), above=1),
}


def layer_spec(estimator: Any) -> LayerSpec:
    names = ("n_centers", "centers", "spread", "overlap", "normalize", "fuzziness")
    given = {name: getattr(estimator, name) for name in names}
    return LayerSpec(as_kernel(estimator.kernel), estimator._effective_metric(), **given)
