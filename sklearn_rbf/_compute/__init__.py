"""Kernels, and the loops that evaluate many units at many points."""
