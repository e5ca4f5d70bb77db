"""Refusing a job before it takes memory that is not there."""

import psutil

# Asking the system costs more than a job this small.
_ALWAYS_FITS = 2**27


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise a ValueError, with the size and the `remedy`, unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )
