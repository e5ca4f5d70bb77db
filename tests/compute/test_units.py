import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from sklearn_rbf import Kernel
from sklearn_rbf._compute.block_units import BlockUnits
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._compute.triangles import factor_in_place, inverse_diagonal
from sklearn_rbf._compute.units import COMPILED_PAIRS, Units
from tests.helpers import finite_differences

KERNELS = [*map(Kernel, PROFILES), Kernel("inverse_multiquadric", exponent=1.7)]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("spread_shape", [(), (700,), (700, 6)])
def test_compiled_loops_agree_with_numpy(rng, kernel, spread_shape):
    centers, weights = rng.normal(size=(700, 6)), rng.normal(size=(700, 2))
    Z = np.vstack([rng.normal(size=(20, 6)), centers[:3], np.full((1, 6), 90.0)])
    spreads = rng.uniform(1, 4, spread_shape)
    plain, fused = Units(kernel, centers, spreads), Units(kernel, centers, spreads, COMPILED_PAIRS)
    H = plain.activations(Z)
    assert_allclose(fused.activations(Z), H, rtol=1e-13, atol=1e-15)
    assert_allclose(fused.weighted_sum(Z, weights), H @ weights, rtol=1e-10, atol=1e-12)
    gradient = plain.weighted_gradient(Z, weights)
    assert_allclose(fused.weighted_gradient(Z, weights), gradient, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("workload", [0, COMPILED_PAIRS], ids=["numpy", "compiled"])
def test_stacked_blocks_agree_with_each_alone(rng, kernel, workload):
    Z, G = rng.normal(size=(3, 37, 4)).round(1), rng.normal(size=(3, 37, 37))
    stacked = BlockUnits(kernel, Z, workload)
    values = np.tril(stacked.fill(np.zeros(G.shape)))
    gradient = stacked.gradient(G.copy(), np.zeros(G.shape))
    for k, points in enumerate(Z):
        units, pairs = Units(kernel, points, 1.0), np.tril(G[k], -1) + np.tril(G[k], -1).T
        assert_allclose(values[k], np.tril(units.activations(points)), rtol=1e-12, atol=1e-15)
        expected = 2 * np.einsum("iif->if", units.weighted_gradient(points, pairs))
        assert_allclose(gradient[k], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "kernel",
    [*KERNELS, Kernel(profile=lambda t: 1 / (1 + t**3)), Kernel(profile=np.cos, norm="manhattan")],
    ids=lambda kernel: kernel.name,
)
def test_gradient_equals_finite_differences(rng, kernel):
    units = Units(kernel, rng.normal(size=(15, 3)), rng.uniform(1, 3, (15, 3)))
    Z, weights = rng.normal(size=(10, 3)), rng.normal(size=(15, 2))
    expected = finite_differences(lambda Z: units.weighted_sum(Z, weights), Z)
    for count in (1, 10):  # fewer points than outputs, and more
        gradient = units.weighted_gradient(Z[:count], weights)
        assert_allclose(gradient, expected[:count], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("gaussian", lambda A, B: rbf_kernel(A, B, gamma=1.5**-2)),
        ("laplacian", lambda A, B: laplacian_kernel(A, B, gamma=1 / 1.5)),
        ("matern12", Matern(1.5, nu=0.5)),
        ("matern32", Matern(1.5, nu=1.5)),
        ("matern52", Matern(1.5, nu=2.5)),
    ],
)
def test_kernels_match_scikit_learn(rng, name, oracle):
    A, B = rng.normal(size=(9, 4)), rng.normal(size=(7, 4))
    assert_allclose(Units(Kernel(name), B, 1.5).activations(A), oracle(A, B))


def test_known_values():
    t = np.array([0, 0.5, 1, 2])
    assert_allclose(Kernel("reflected_sigmoid")(t), 1 / (1 + np.exp(t**2)))
    assert_allclose(Kernel("wendland")(t), np.maximum(1 - t, 0) ** 4 * (4 * t + 1))


@pytest.mark.parametrize("n_features", [1, 3, 12])
def test_wendland_is_positive_definite_in_the_dimension_of_the_data(rng, n_features):
    Z = rng.random((150, n_features))
    H = Units(Kernel("wendland"), Z, np.sqrt(n_features)).activations(Z)
    assert np.linalg.eigvalsh(H)[0] > -1e-12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gauss"}, "Unknown kernel"),
        ({"name": "cubic", "exponent": 2}, "takes an exponent"),
        ({"name": "cubic", "norm": "manhattan"}, "built in"),
    ],
)
def test_bad_kernels_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Kernel(**arguments)


@pytest.mark.parametrize(("size", "precision"), [(5, float), (300, np.float32), (1100, float)])
def test_the_inverse_diagonal_of_a_factor_made_in_panels(rng, size, precision):
    root = rng.normal(size=(size, size))
    matrix = root @ root.T / size + np.eye(size)
    factor = matrix.astype(precision)
    assert factor_in_place(factor)
    expected = np.linalg.inv(matrix).diagonal()
    assert_allclose(inverse_diagonal(factor), expected, rtol=100 * np.finfo(precision).eps)
