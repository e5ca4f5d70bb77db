import numpy as np
import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real_patches(monkeypatch):
    """Small inputs would otherwise be one patch, which is the direct solve."""
    monkeypatch.setattr("sklearn_rbf._methods.exact.patches.patch_solver.COARSE_UNITS", 20)
