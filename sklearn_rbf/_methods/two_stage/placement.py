"""Moved."""

from sklearn_rbf._methods.two_stage.layer_search import CENTER_RULES as CENTER_RULES
