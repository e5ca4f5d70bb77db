"""Two-stage networks against scikit-fuzzy, and against `Nystroem` with `Ridge`."""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.common import peak_bytes, print_table, race, rmse
from sklearn_rbf import KMeansRBFRegressor
from sklearn_rbf._hidden.fuzzy import fuzzy_step


def fuzzy(options):
    """30 iterations on 20,000 rows and 50 centres, from the same start."""
    from skfuzzy import cmeans

    def row(n_features, fuzziness):
        rng = np.random.default_rng(0)
        means = 3 * rng.normal(size=(50, n_features))
        X = means[rng.integers(50, size=20_000)] + rng.normal(size=(20_000, n_features))
        memberships = np.eye(50)[:, rng.integers(50, size=len(X))]
        start = cmeans(X.T, 50, fuzziness, 0, 3, init=memberships)

        def ours():
            centers = start[0]
            for _ in range(30):
                centers = fuzzy_step(X, np.ones(len(X)), centers, fuzziness)[0]
            return centers

        def theirs():
            return cmeans(X.T, 50, fuzziness, 0, 30, init=start[1])[0]

        (own, centers), (peer, expected) = race(ours, theirs, repeats=2)
        return n_features, fuzziness, own, peer, peer / own, float(np.abs(centers - expected).max())

    header = ["Features", "Fuzziness", "Ours, s", "scikit-fuzzy, s", "Speed-up", "Centres differ"]
    print_table(header, (row(*case) for case in [(2, 2.0), (8, 2.0), (8, 1.25), (8, 1.3)]))


def many_rows(options):
    """500,000 rows, 8 features and 500 given centres. The peer's penalty differs, as it whitens."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(510_000, 8))
    truth = np.sin(X[:, :4]).sum(axis=1) + X[:, 4] * X[:, 5] / 2
    X, X_test, y = X[10_000:], X[:10_000], truth[10_000:] + 0.1 * rng.normal(size=500_000)

    def row(spread, alpha):
        features = Nystroem(gamma=spread**-2, n_components=500).fit(X[:500])
        ours = KMeansRBFRegressor(centers=X[:500], spread=spread, alpha=alpha)
        ours.fit(X[:20_000], y[:20_000])
        (own, _), (peer, ridge) = race(
            lambda: ours.fit(X, y), lambda: Ridge(alpha).fit(features.transform(X), y), repeats=2
        )
        models = ours, make_pipeline(features, ridge)
        errors = (rmse(model.predict(X_test), truth[:10_000]) for model in models)
        return (
            spread,
            alpha,
            own,
            peer,
            peer / own,
            peak_bytes(lambda: ours.fit(X, y)) / 1e6,
            *errors,
        )

    header = ["Spread", "Alpha", "Ours, s", "Peer, s", "Speed-up", "Our MB", "RMSE", "Peer's RMSE"]
    print_table(header, (row(*case) for case in [(3.0, 1e-3), (12.0, 1e-9)]))


CASES = {"fuzzy": fuzzy, "many_rows": many_rows}
