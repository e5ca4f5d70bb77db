"""A unit on every sample: interpolation and the regularization network."""
