import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=400, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The test processes share the cores. Tests of threads ask for more."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real_patches(monkeypatch):
    """Small inputs would otherwise be one patch, which is the direct solve."""
    monkeypatch.setattr("sklearn_rbf._methods.exact.patches.patch_solver.COARSE_UNITS", 20)
