"""A unit on every sample in linear time: overlapping local fits, blended smoothly."""

from sklearn_rbf._training.patches.fit import fit_patches
from sklearn_rbf._training.patches.uncertainty import patch_uncertainty

__all__ = ["fit_patches", "patch_uncertainty"]
