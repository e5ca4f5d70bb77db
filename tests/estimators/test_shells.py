"""What every estimator shows its user."""

import re

import numpy as np
import pytest

import sklearn_rbf as rbf
from tests.helpers import U, label, public_estimators, surface


@pytest.mark.parametrize("model", public_estimators(), ids=label)
def test_the_docstring_describes_each_parameter_once(model):
    section = re.search(r"Parameters\n *-+\n(.*?)\n\n", type(model).__doc__, re.DOTALL)[1]
    entries = re.findall(r"^\w+(?:, \w+)*", section, re.MULTILINE)
    assert sorted(", ".join(entries).split(", ")) == sorted(model.get_params())


def test_a_users_subclass_keeps_its_own_entries():
    class Tilted(rbf.GRNNRegressor):
        """Mine.

        Parameters
        ----------
        tilt : float

        Examples
        --------
        None yet.
        """

    assert "tilt : float\nkernel : str" in Tilted.__doc__


@pytest.mark.parametrize("kind", [rbf.RegularizedRBF, rbf.RBFInterpolator, rbf.GRNNRegressor])
def test_a_warning_points_at_the_users_line(kind):
    with pytest.warns(UserWarning, match="so narrow") as caught:
        kind(spread=1e-4).fit(U, surface(U))
    assert caught[0].filename == __file__


def test_a_stream_does_not_show_the_linear_share_of_the_fit_before_it(rng):
    y = U[:, 0] + rng.normal(0, 0.1, len(U))
    model = rbf.KMeansRBFRegressor().fit(U, y)
    assert model.linear_share_ > 0
    network = model.partial_fit(U, y).network_
    assert hasattr(model, "linear_share_") == hasattr(network, "members")
    assert np.isfinite(model.predict(U)).all()
