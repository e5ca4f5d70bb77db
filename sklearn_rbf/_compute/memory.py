"""Refusing a job before it takes memory that is not there."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# Asking the system costs more than a job this small.
_ALWAYS_FITS = 2**27

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For Linux's control groups of version 2 and 1: the limit, the usage, and a prefix of statistics.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise a ValueError, with the size and the `remedy`, unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := min(_allowances())):
        raise ValueError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )


def _allowances() -> Iterator[int]:
    """The bytes left on the machine, and under the limit of each group around this process."""
    yield psutil.virtual_memory().available
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _FILES:
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # hidden from a container, or without a limit
                    yield _left_in(_GROUPS / controller / group, *_FILES[controller])


def _left_in(group: Path, limit: str, usage: str, prefix: str) -> int:
    left = int((group / limit).read_text()) - int((group / usage).read_text())
    with suppress(OSError):
        counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        # Cached files count as used, but give way.
        left += sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    return max(left, 0)
