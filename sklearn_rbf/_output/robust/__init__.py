"""Weights under the epsilon-insensitive loss."""
