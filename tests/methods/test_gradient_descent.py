from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rbf import Kernel
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._data import prepare_rows
from sklearn_rbf._methods.gradient import adam
from sklearn_rbf._methods.gradient.committee import Committee, Parts
from sklearn_rbf._methods.gradient.descent import Pool
from sklearn_rbf._methods.gradient.inputs import FixedInputs, LearnedInputs
from sklearn_rbf._methods.gradient.learner import Learner, network_of
from sklearn_rbf._methods.gradient.supervised import fit_gradient
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import LogLoss, SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.metric.learned_map import flat
from sklearn_rbf._tuning.request import Request
from tests.helpers import finite_differences, rmse, surface

JOB = Job(SquaredLoss())


def random_parts(rng, n_outputs, d=3, width=5):
    shapes = [(2, d, width), (2, d, width), (2, n_outputs, width), (2, 1, n_outputs)]
    centers, logs, weights, bias = (rng.standard_normal(shape) for shape in shapes)
    return Parts(centers, logs / 2 - 2, weights, bias)


def random_rows(rng, n, n_outputs=1):
    X = rng.lognormal(size=(n, 3)) * [1, 100, 0.01]
    return prepare_rows(X, rng.standard_normal((n, n_outputs)), np.ones(n), 0)[0]


def slopes_of(loss, point):
    def at(rows):
        return np.array([loss(rows.reshape(point.shape))])

    return finite_differences(at, point.reshape(1, -1), 1e-6).reshape(point.shape)


@pytest.mark.parametrize(("n_outputs", "logits"), [(1, False), (2, False), (3, True)])
@pytest.mark.parametrize("name", PROFILES)
def test_gradients_of_the_loss_equal_finite_differences(rng, name, n_outputs, logits):
    committee = Committee(Kernel(name), 3, n_outputs, logits)
    parts = random_parts(rng, n_outputs)
    values = parts._replace(logs=parts.logs - 1).packed()
    Z, Y = rng.standard_normal((2, 7, 3)), rng.dirichlet(np.ones(n_outputs), (2, 7))
    _, d_values, d_points = committee.gradient(values, Z, Y, to_points=True)
    for found, expected in [
        (d_values, slopes_of(lambda v: committee.gradient(v, Z, Y)[0], values)),
        (d_points, slopes_of(lambda z: committee.gradient(values, z, Y)[0], Z)),
    ]:
        assert np.abs(expected).max() > 0.01
        assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("full", [False, True])
def test_gradient_for_the_input_map_equals_finite_differences(rng, full):
    inputs = LearnedInputs(random_rows(rng, 40), full=full, warped=True)
    committee, values = Committee(Kernel("gaussian"), 3, 1), random_parts(rng, 1).packed()
    point = inputs.adam.values + 0.2 * rng.standard_normal(inputs.adam.values.shape)
    curves, Y = inputs.curves.astype(float), rng.standard_normal((2, 20, 1))

    def run(point):
        shape = inputs.map_at(point)
        Z = shape(curves)
        loss, _, d_points = committee.gradient(values, Z.reshape(2, 20, 3), Y, to_points=True)
        return loss, flat(shape.gradients(curves, d_points.reshape(40, 3)), inputs.names)

    assert_allclose(run(point)[1], slopes_of(lambda p: run(p)[0], point), atol=1e-6)


@pytest.mark.parametrize("warped", [False, True])
def test_the_input_map_is_the_one_that_was_trained(rng, warped):
    rows = random_rows(rng, 50)
    inputs = LearnedInputs(rows, full=True, warped=warped)
    inputs.adam.average += 0.3 * rng.standard_normal(inputs.adam.average.shape)
    mapped = inputs.input_map()(rows.X)
    assert_allclose(mapped - mapped.mean(axis=0), inputs.at(slice(None)), atol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "laplacian", "cubic"])
def test_the_network_is_the_mean_of_the_members(rng, name):
    rows, parts = random_rows(rng, 30), random_parts(rng, 2)
    inputs = FixedInputs(rows, standardized_map(rows))
    members = Committee(Kernel(name), 3, 2).outputs(parts.packed(), inputs.Z)
    network = network_of(parts, Kernel(name), inputs)
    assert_allclose(network.evaluate(rows.X), members.mean(axis=0), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("n_outputs", "loss"), [(1, JOB.loss), (3, JOB.loss), (3, LogLoss())])
def test_compiled_steps_equal_those_on_numpy(rng, n_outputs, loss):
    rows, parts = random_rows(rng, 100, n_outputs), random_parts(rng, n_outputs, width=19)
    inputs = FixedInputs(rows, standardized_map(rows))
    batches, paces = rng.integers(100, size=(2, 15, 16)), adam.schedule(np.arange(1, 16), 0.01)
    Y = rng.dirichlet(np.ones(n_outputs), 100)
    small, large = (Learner(Kernel("gaussian"), loss, inputs, Y, parts) for _ in range(2))
    assert_allclose(large.run(batches, paces, 10**9), small.run(batches, paces, 15), rtol=1e-3)
    assert np.abs(small.adam.values - parts.packed()).max() > 0.1
    assert_allclose(large.adam.values, small.adam.values, atol=2e-3)
    assert_allclose(large.adam.average, small.adam.average, atol=2e-3)


def test_rows_are_drawn_in_proportion_to_their_weights(rng):
    pool = Pool(np.array([0.0, 1, 1, 1, 1]), rng)
    assert_array_equal(np.sort(np.r_[pool.draw(3), pool.draw(5)]), [1, 1, 2, 2, 3, 3, 4, 4])
    drawn = Pool(np.array([1.0, 0, 2, 7]), rng).draw(6000)
    assert_allclose(np.bincount(drawn) / 6000, [0.1, 0, 0.2, 0.7], atol=0.02)


def test_held_out_outputs_have_not_seen_their_rows(rng):
    X = rng.random((300, 2))
    rows = prepare_rows(X, surface(X)[:, None], np.ones(300), 0)[0]
    reversed_head = replace(rows, Y=np.vstack([rows.Y[:60][::-1], rows.Y[60:]]))
    request = Request(early_stopping=False, max_iter=60, n_centers=32)
    first, second = (
        fit_gradient(r, request, JOB, n_held_out=60).held_out().outputs
        for r in (rows, reversed_head)
    )
    assert rmse(first, rows.Y[:60]) < 0.1
    assert_array_equal(first.round(9), second.round(9))


def test_effort_buys_steps_and_units(rng):
    X = rng.random((1000, 2))
    rows = prepare_rows(X, (surface(3 * X) + rng.normal(0, 0.01, 1000))[:, None], np.ones(1000), 0)[
        0
    ]
    low, high = (fit_gradient(rows, Request(effort=e), JOB, n_held_out=0) for e in (0.0005, 0.02))
    assert len(low.network.layer) < len(high.network.layer)
    assert high.chosen["loss_curve"][-1] < 0.5 * low.chosen["loss_curve"][-1]
