"""Row blocks on as many threads as BLAS is allowed.

Following BLAS lets `threadpool_limits` and joblib govern us too. A pool lives for one call, so a
forked child inherits no threads.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while anyone asks; the limit is global, so askers are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.allowed = 1
        self.limit = ExitStack()

    def allowed_threads(self) -> int:
        if self.holders:
            return self.allowed
        return min((lib.num_threads for lib in _blas().lib_controllers), default=0) or cpu_count()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.allowed = self.allowed_threads()
                self.limit.enter_context(_blas().limit(limits=1))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.close()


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
