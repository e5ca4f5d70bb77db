from sklearn.utils import estimator_checks

from tests.helpers import public_estimators


@estimator_checks.parametrize_with_checks(public_estimators())
def test_common_checks(estimator, check):
    check(estimator)
