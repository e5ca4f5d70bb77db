"""Weights for a given hidden layer."""
