"""Fixed and learned input maps."""
