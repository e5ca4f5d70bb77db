"""A network whose outputs score classes."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from sklearn_rbf._data import Array
from sklearn_rbf._network.network import RBFNetwork


@dataclass(frozen=True, eq=False)
class Head:
    """Turns class scores into logits: `sharpness * link(scores) + bias`.

    The link is the identity, or `log(scores + floor)` for scores that are shares of one.
    """

    sharpness: Annotated[float, "positive"]
    bias: Annotated[Array, "finite classes"]
    floor: Annotated[float | None, "none | positive"] = None

    def logits(self, scores: Array) -> Array:
        linked = scores if self.floor is None else np.log(scores + self.floor)
        return self.sharpness * linked + self.bias

    def slopes(self, scores: Array) -> Array:
        inverse = np.ones_like(scores) if self.floor is None else scores + self.floor
        return self.sharpness / inverse


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierNetwork(RBFNetwork, ClassifierMixin):
    """`predict` gives labels, and `gradient` is that of `decision_function`.

    Its outputs are logits. Two classes have one, that of the second against the first.
    """

    inner: Annotated[RBFNetwork, "network features classes"]  # gives the scores
    head: Annotated[Head, "head classes"]
    classes: Annotated[Array, "labels classes"]

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def _outputs(self, X: Array) -> Array:
        return self._contrast(self.head.logits(self.inner.outputs(X)))

    def _jacobians(self, X: Array) -> Array:
        slopes = self.head.slopes(self.inner.outputs(X))
        return self._contrast(self.inner.jacobians(X) * slopes[:, :, None])

    def decision_function(self, X: ArrayLike) -> Array:
        """Logits, as (n_samples,) for two classes and (n_samples, n_classes) for more."""
        return super().predict(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Calibrated probabilities, as (n_samples, n_classes)."""
        return softmax(self._class_logits(X), axis=1)

    def predict(self, X: ArrayLike) -> Array:  # type: ignore[override]
        """The most probable label of each row."""
        return self.classes[self._class_logits(X).argmax(axis=1)]

    def _contrast(self, logits: Array) -> Array:
        return logits[:, 1:] - logits[:, :1] if len(self.classes) == 2 else logits

    def _class_logits(self, X: Any) -> Array:
        logits = self.answer(self.evaluate, X)
        return np.hstack([np.zeros_like(logits), logits]) if len(self.classes) == 2 else logits
