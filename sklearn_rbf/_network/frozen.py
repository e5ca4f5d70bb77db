"""What lets a network stand wherever a fitted scikit-learn estimator does."""

from contextlib import suppress
from copy import copy
from dataclasses import FrozenInstanceError
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers


class FrozenModel:
    """As in scikit-learn's `FrozenEstimator`, fitting and cloning leave the model as it is."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # A frozen dataclass refuses any attribute, but a pipeline notes private ones on its steps.
        if "__delattr__" in vars(cls):
            with suppress(AttributeError):  # another thread was first
                del cls.__setattr__, cls.__delattr__
        return super().__new__(cls)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super().__setattr__(name, value)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, **metadata: object) -> Self:
        """Do nothing, since a network never changes."""
        return self

    def score(
        self: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """R squared, or a classifier's accuracy."""
        from sklearn.metrics import accuracy_score, r2_score

        if hasattr(self, "classes"):
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        return r2_score(as_numbers(y, "y"), self.predict(X), sample_weight=sample_weight)

    @property
    def network_(self) -> Self:
        return self

    @property
    def classes_(self: Any) -> Array:
        return self.classes

    @property
    def feature_names_in_(self: Any) -> Array:
        if self.feature_names is None:
            raise AttributeError("This network was fitted on columns without names.")
        return np.array(self.feature_names, dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """A network has no parameters."""
        return {}

    def set_params(self, **params: object) -> Self:
        """A network has no parameters."""
        if params:
            raise ValueError(f"A network has no parameter {min(params)!r}. Fit an estimator anew.")
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """`score` takes any sample weights that are routed."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __sklearn_clone__(self) -> Self:
        return copy(self)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        classifies = hasattr(self, "classes")
        return Tags(
            estimator_type="classifier" if classifies else "regressor",
            target_tags=TargetTags(required=False, multi_output=not classifies),
            classifier_tags=ClassifierTags() if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True),  # the network says so itself where it does not
        )
