import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from sklearn_rbf import KMeansRBFRegressor, RBFFeatures
from tests.helpers import QUERIES, U, finite_differences, rmse, surface


def test_features_are_the_kernel_at_the_centres():
    features = RBFFeatures(n_centers=8, spread=0.5).fit(U)
    assert_allclose(features.transform(QUERIES), rbf_kernel(QUERIES, features.centers_, gamma=4))
    assert_allclose(features.network_.predict(QUERIES), features.transform(QUERIES))
    slopes = finite_differences(features.transform, QUERIES)
    assert_allclose(features.network_.gradient(QUERIES), slopes, atol=1e-8)


def test_with_ridge_it_is_the_two_stage_regressor():
    layer = {"n_centers": 12, "spread": "cluster", "overlap": 3, "metric": "standardized"}
    pipeline = make_pipeline(RBFFeatures(**layer), Ridge(0.01)).fit(U, surface(U))
    regressor = KMeansRBFRegressor(alpha=0.01, **layer).fit(U, surface(U))
    assert_allclose(pipeline.predict(QUERIES), regressor.predict(QUERIES))


def test_defaults_suit_raw_columns():
    units = [1e4, 1]
    pipeline = make_pipeline(RBFFeatures(), Ridge(1e-3)).fit(U * units, surface(U))
    assert rmse(pipeline.predict(QUERIES * units), surface(QUERIES)) < 0.05


def test_normalised_features_sum_to_one_everywhere():
    features = RBFFeatures(normalize=True).fit(U)
    assert_allclose(features.transform(np.vstack([QUERIES, 1e4 * QUERIES])).sum(axis=1), 1)


def test_names_and_frames():
    frame = RBFFeatures(n_centers=2).set_output(transform="pandas").fit_transform(U)
    assert list(frame.columns) == ["rbffeatures0", "rbffeatures1"]


@pytest.mark.parametrize("labelled", [False, True])
def test_a_learned_metric_needs_y_and_uses_it(labelled):
    y = np.sin(6 * QUERIES[:, 0])
    features = RBFFeatures(metric="diagonal")
    with pytest.raises(ValueError, match="learned from y"):
        features.fit(QUERIES)
    scales = features.fit(QUERIES, np.where(y > 0, "up", "down") if labelled else y).metric_
    assert scales[0] > 3 * scales[1]
