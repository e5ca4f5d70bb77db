"""What all estimators share: checks, the seed, and showing what was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._estimators.parameters import SHARED_RULES, Rule
from sklearn_rbf._estimators.spread_warnings import warn_if_ignored, warn_if_too_narrow
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.patches import PatchNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.losses import Loss

Network = TypeVar("Network", bound=RBFNetwork)

# Squares of numbers beyond this overflow.
_LARGEST = 1e150


class RBFEstimator(BaseEstimator):
    """A family subclasses this with its `__init__`, its `_rules` and its `_train`."""

    _rules: dict[str, Rule] = {}
    network_: RBFNetwork

    def _train(self, rows: Rows, job: Job) -> Fit:
        raise NotImplementedError

    @contextmanager
    def _fitting(self, *, fresh: bool = True) -> Iterator[None]:
        """Check the parameters, and put the estimator back as it was if the block fails.

        Fitted state must therefore be replaced, never changed in place. Unless the block builds on
        it, `fresh` clears it first.
        """
        before = dict(vars(self))
        try:
            for name, rule in (SHARED_RULES | self._rules).items():
                if name in before:
                    rule.check(name, before[name])
            if fresh:
                for name in before:
                    if name.endswith("_") and not name.startswith("_"):
                        delattr(self, name)
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _job(self, loss: Loss) -> Job:
        state = getattr(self, "random_state", 0)
        if isinstance(state, np.random.Generator):
            state = state.integers(2**31)
        elif not isinstance(state, Integral):
            state = check_random_state(state).randint(2**31)
        return Job(loss, int(state), bool(getattr(self, "verbose", False)))

    def _effective_metric(self) -> Any:
        """Lengths and centres that the user gives are in the user's own units."""
        given = (getattr(self, name, "auto") for name in ("spread", "centers"))
        if is_auto(self.metric) and not all(isinstance(value, str) for value in given):
            return "euclidean"
        return self.metric

    def _warn_about_spread(self, network: RBFNetwork, rows: Rows) -> None:
        names = ("spread", "overlap")
        given = [name for name in names if not is_auto(getattr(self, name, "auto"))]
        if isinstance(network, PatchNetwork):  # whose units all have the coarse network's spread
            network = network.coarse
        if given and isinstance(network, SingleNetwork):
            warn_if_ignored(network.layer, given[0])
            warn_if_too_narrow(network.layer, rows.X)

    def _show(self, fit: Fit, flat_output: bool) -> None:
        """Set the public attributes that describe a fit."""
        shown = fit.chosen
        if isinstance(fit.network, SingleNetwork):
            shown = _describe(fit.network, flat_output) | shown
        for name, value in shown.items():
            setattr(self, f"{name}_", value)

    def _labelled(self, network: Network, flat_output: bool) -> Network:
        """The network with what it needs to take the user's own input."""
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        owner = type(self).__name__
        return replace(network, feature_names=names, flat_output=flat_output, owner=owner)

    def _fitted_network(self) -> Any:
        if "network_" not in vars(self):
            check_is_fitted(self, "network_")
        return self.network_


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}, expected ({n_samples},): one weight a row."
        )
    if (weight < 0).any():
        raise ValueError("Negative values in sample_weight. Use 0 to leave a row out.")
    if not weight.any():
        raise ValueError("sample_weight is all zero. At least one weight must be above zero.")
    check_magnitude(sample_weight=weight)
    return weight


def check_magnitude(**arrays: Array) -> None:
    for name, values in arrays.items():
        largest = max(values.max(), -values.min())
        if largest > _LARGEST or 0 < largest < 1 / _LARGEST:
            raise ValueError(
                f"The largest value in {name} is {largest:.3g}, whose square does not fit a float. "
                f"Rescale {name} to between {1 / _LARGEST:g} and {_LARGEST:g}."
            )


def _describe(network: SingleNetwork, flat_output: bool) -> dict[str, Any]:
    layer = network.layer
    intercept = network.tail_weights[:1].sum(axis=0)  # zero without a tail
    return {
        "kernel": layer.kernel.shown,
        "metric": layer.input_map.shown,
        "n_centers": len(layer),
        "centers": layer.centers,
        "spreads": layer.spreads if np.ndim(layer.spreads) else np.full(len(layer), layer.spreads),
        "weights": network.weights[:, 0] if flat_output else network.weights,
        "intercept": float(intercept[0]) if flat_output else intercept,
    }
