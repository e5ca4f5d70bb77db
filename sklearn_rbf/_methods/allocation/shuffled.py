"""Moved."""

from sklearn_rbf._methods.allocation.stream import fit_allocating as fit_allocating
