"""A unit on every sample in linear time: overlapping local fits, blended smoothly."""

from sklearn_rbf._methods.exact.patches.patch_solver import fit_patches
from sklearn_rbf._methods.exact.patches.patch_uncertainty import patch_uncertainty

__all__ = ["fit_patches", "patch_uncertainty"]
