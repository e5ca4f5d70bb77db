"""Moved."""

from sklearn_rbf._methods.two_stage.both_stages import add_batch as add_batch
