"""A unit on every sample, fitted to observed slopes as well as values."""
