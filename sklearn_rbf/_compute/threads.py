"""Row blocks on as many threads as BLAS is allowed.

Following BLAS lets `threadpool_limits` and joblib govern us too. A pool lives for one call, so a
forked child inherits no threads.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
# Wraps the steps of a long loop, to show progress.
Progress: TypeAlias = Callable[[Iterable[Any]], Iterable[Any]]

_worker = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread for as long as the first thread to ask needs it.

    The limit is global, and threadpoolctl lets only the thread that set it lift it again.
    """

    def __init__(self) -> None:
        self.held = threading.Lock()
        self.allowed: int | None = None  # what BLAS had before, while it is held

    def allowed_threads(self) -> int:
        # The most, since other packages may bring a BLAS that is built for one thread.
        counts = (lib.num_threads for lib in _blas().lib_controllers)
        return self.allowed or max(counts, default=0) or cpu_count()

    @contextmanager
    def hold(self) -> Iterator[None]:
        if not self.held.acquire(blocking=False):
            yield
            return
        try:
            self.allowed = self.allowed_threads()
            with _blas().limit(limits=1):
                yield
        finally:
            self.allowed = None
            self.held.release()


_serial = _SerialBlas()
serial_blas = _serial.hold


def thread_count() -> int:
    """How many threads this call may use; one inside a block that is already on a pool."""
    return 1 if getattr(_worker, "active", False) else _serial.allowed_threads()


def row_blocks(n_rows: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def thread_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in order. Wrap the call in `serial_blas` if `work` calls BLAS."""
    n_threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(
        n_threads, initializer=setattr, initargs=(_worker, "active", 1)
    ) as pool:
        return list(pool.map(work, items))  # an interrupt cancels the items not yet begun
