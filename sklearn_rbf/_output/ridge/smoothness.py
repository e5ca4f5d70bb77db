"""Moved."""

from sklearn_rbf._output.ridge.problem import Penalty as Penalty
