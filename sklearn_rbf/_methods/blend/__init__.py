"""The blend: which networks are trained, and what share each gets."""
