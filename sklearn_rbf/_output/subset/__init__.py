"""Least squares on a few units out of many candidates."""
