import numpy as np
import pytest
from scipy.special import expit

import sklearn_rbf as rbf


@pytest.mark.parametrize(
    "kind", [rbf.KMeansRBFClassifier, rbf.RegularizedRBFClassifier, rbf.GradientRBFClassifier]
)
@pytest.mark.parametrize(("class_weight", "odds"), [(None, 1 / 4), ("balanced", 1), ({1: 12}, 3)])
def test_probabilities_are_those_of_the_weighted_classes(kind, class_weight, odds, rng):
    """Two unit normals, one apart, have log odds of x plus the log of their weights' ratio."""
    y = np.arange(800) % 5 // 4
    X, x = (rng.normal(size=800) + y - 0.5)[:, None], np.linspace(-1, 1, 9)
    model = kind(class_weight=class_weight, metric="euclidean").fit(X, y)
    misses = model.predict_proba(x[:, None])[:, 1] - expit(x + np.log(odds))
    assert np.abs(misses).mean() < 0.06
