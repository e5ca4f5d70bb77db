"""The conversions of docs/migrating.md, against the tools that they convert from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import Rbf, RBFInterpolator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.kernel_ridge import KernelRidge

import sklearn_rbf as rbf
from tests.helpers import QUERIES, U, surface

Y = surface(U)


@pytest.mark.parametrize(
    ("kernel", "power"), {"linear": 1, "thin_plate_spline": 2, "cubic": 3, "quintic": 5}.items()
)
def test_scipys_epsilon_goes_into_alpha_for_a_kernel_without_a_width(kernel, power):
    theirs = RBFInterpolator(U, Y, kernel=kernel, epsilon=4, smoothing=0.1)
    ours = rbf.RegularizedRBF(kernel=kernel, metric="euclidean", alpha=0.1 / 4**power).fit(U, Y)
    assert_allclose(ours.predict(QUERIES), theirs(QUERIES))


def test_the_legacy_epsilon_is_the_spread():
    theirs = Rbf(*U.T, Y, function="gaussian", epsilon=0.2)
    ours = rbf.RBFInterpolator(kernel="gaussian", spread=0.2, degree=-1).fit(U, Y)
    assert_allclose(ours.predict(QUERIES), theirs(*QUERIES.T))


@pytest.mark.parametrize(
    ("theirs", "kernel", "spread"),
    [
        (KernelRidge(kernel="rbf", gamma=5), "gaussian", 5**-0.5),
        (KernelRidge(kernel="laplacian", gamma=5), "laplacian", 1 / 5),
        (GaussianProcessRegressor(RBF(0.3), optimizer=None), "gaussian", np.sqrt(2) * 0.3),
        (GaussianProcessRegressor(Matern(0.3), optimizer=None), "matern32", 0.3),
    ],
)
def test_scikit_learns_widths(theirs, kernel, spread):
    ours = rbf.RegularizedRBF(kernel=kernel, spread=spread, alpha=0.1, degree=-1).fit(U, Y)
    assert_allclose(ours.predict(QUERIES), theirs.set_params(alpha=0.1).fit(U, Y).predict(QUERIES))


def test_a_matlab_unit_halves_at_its_spread():
    activations = 0.5 ** (((QUERIES[:, None] - U) ** 2).sum(axis=2) / 0.2**2)
    ours = rbf.GRNNRegressor(spread=0.2 / np.sqrt(np.log(2))).fit(U, Y)
    assert_allclose(ours.predict(QUERIES), activations @ Y / activations.sum(axis=1))
