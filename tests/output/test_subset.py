import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from sklearn_rbf import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._output.subset import candidates
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from tests.helpers import U, surface

SHARE = np.linspace(1, 3, len(U)) / np.linspace(1, 3, len(U)).sum()
Y = np.column_stack([surface(U), 5 + U[:, 0] * U[:, 1]])
LAYER = HiddenLayer(InputMap(np.zeros(2), np.ones(2)), Kernel("gaussian"), U[:25], 0.4)
H, PENALTY = LAYER.activations(U), 1e-4


@pytest.fixture(params=["columns", "products"])
def pool(request, monkeypatch):
    monkeypatch.setattr(candidates, "FEW_CANDIDATES", 0 if request.param == "columns" else 25)
    pool = NestedFits(Candidates(LAYER, U, Y, SHARE), [], PENALTY)
    assert pool.candidates.needs_columns(PENALTY) == (request.param == "columns")
    return pool


def ridge(units, rows=slice(None)):
    return Ridge(PENALTY).fit(H[rows][:, units], Y[rows], SHARE[rows])


def plain_error(units):
    return SHARE @ ((ridge(units).predict(H[:, units]) - Y) ** 2).sum(axis=1)


def penalised_error(units):
    return plain_error(units) + PENALTY * (ridge(units).coef_ ** 2).sum()


def test_steps_agree_with_refits_after_adds_and_drops(pool):
    basis = pool.of([3, 9, 1, 20, 7]).basis(10)
    basis.drop(9)
    basis.add(12)
    basis.drop(3)
    basis.add(9)
    units = list(basis.chosen)
    assert sorted(units) == [1, 7, 9, 12, 20]
    error, others = penalised_error(units), [j for j in range(25) if j not in units]

    def assert_best(found, gains):
        assert found[0] == max(gains, key=gains.get)
        assert_allclose(found[1], gains[found[0]], rtol=1e-6)

    def without(unit):
        return [j for j in units if j != unit]

    assert_best(basis.best(), {j: error - penalised_error([*units, j]) for j in others})
    assert_best(basis.best_swap(7), {j: error - penalised_error([*without(7), j]) for j in others})
    unit, cost = basis.weakest()
    assert_best((unit, -cost), {j: error - penalised_error(without(j)) for j in units})


def test_nested_fits_agree_with_refits(pool):
    units = [4, 17, 2, 11, 8]
    fits = pool.of(units)
    assert_allclose(fits.errors.sum(axis=1), [plain_error(units[:k]) for k in range(1, 6)])
    weights, bias = fits.weights()
    assert_allclose(weights.T, ridge(units).coef_)
    assert_allclose(bias, ridge(units).intercept_)
    for size, left in zip([2, 5], fits.left_out([2, 5], Rows.of(U, Y, SHARE).head(6))):
        first = units[:size]
        refits = [ridge(first, np.arange(len(U)) != i).predict(H[[i]][:, first]) for i in range(6)]
        assert_allclose(Y[:6] - left.residuals, np.vstack(refits))


def test_products_from_many_blocks(monkeypatch):
    for name, size in {"_BLOCK": 200, "_KEPT": 400, "WHOLE_MATRIX": 10}.items():
        monkeypatch.setattr(candidates, name, size)
    own = Candidates(LAYER, U, Y, SHARE)
    expected = np.cov(np.hstack([H, Y]).T, aweights=SHARE, bias=True)
    assert_allclose(own.gram, expected[: len(own)], atol=1e-14)
    assert_allclose(own.variances, expected.diagonal()[: len(own)])
    assert_allclose(own.means, SHARE @ H)
    refit = ridge([6, 2], slice(1, None)).predict(H[:1, [6, 2]])
    for n_rows in (5, 50):  # within the rows that are kept, and beyond them
        (left,) = NestedFits(own, [6, 2], PENALTY).left_out([2], Rows.of(U, Y, SHARE).head(n_rows))
        assert_allclose(Y[:1] - left.residuals[:1], refit)
