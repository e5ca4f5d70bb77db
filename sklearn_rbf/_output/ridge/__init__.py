"""Penalised least squares on a given hidden layer."""
