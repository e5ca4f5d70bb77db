"""Pictures of fitted models, in the style of scikit-learn's displays. They need matplotlib."""

from sklearn_rbf.plot._errors import GridSearchDisplay, LossCurveDisplay
from sklearn_rbf.plot._fit import FitDisplay
from sklearn_rbf.plot._relevance import RelevanceDisplay
from sklearn_rbf.plot._surface import SurfaceDisplay

__all__ = [
    "FitDisplay",
    "GridSearchDisplay",
    "LossCurveDisplay",
    "RelevanceDisplay",
    "SurfaceDisplay",
]
