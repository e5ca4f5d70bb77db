"""Row blocks on as many threads as BLAS is allowed, and the container has cores for.

Following BLAS lets `threadpool_limits` and joblib govern us too. A pool lives for one call, so a
forked child inherits no threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# Wraps the steps of a long loop, to show progress.
type Progress = Callable[[Iterable[Any]], Iterable[Any]]


class _ThreadState(threading.local):
    pool_size: int | None = None  # set inside a limit, when BLAS no longer tells, and on a pool
    blas_limit: int | None = None


_own = _ThreadState()
_cores = cache(cpu_count)  # unlike BLAS, it sees a container's quota
_undo: list[Callable[[], None]] = []  # for every thread's open limits


@cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


def _reserved() -> AbstractContextManager[Any]:
    """threadpoolctl reserves OpenBLAS for the thread that sets it, until that leaves a `limit`."""
    return _libraries("blas").select(user_api=[]).limit()


def thread_count() -> int:
    """How many threads this call may use; one inside a block that is already on a pool."""
    if _own.pool_size:
        return _own.pool_size
    # Apple's BLAS cannot be seen. scikit-learn's OpenMP then shows what the user asked for.
    seen = _libraries("blas").lib_controllers or _libraries("openmp").lib_controllers
    # The most, since other packages may bring a BLAS that is built for one thread.
    return min(max((lib.num_threads for lib in seen), default=_cores()), _cores())


@contextmanager
def limited_blas(limit: int) -> Iterator[None]:
    """Hold BLAS to at most `limit` threads.

    The count may be the whole process's. So a thread lowers only what is higher, and raises only
    what it still finds as it left it: it never puts back a limit that another has lifted since.
    """
    blas = _libraries("blas").lib_controllers
    higher = [(lib, count) for lib in blas if (count := lib.num_threads) > limit]

    def undo() -> None:
        for lib, count in higher:
            if lib.num_threads == limit:
                lib.set_num_threads(count)

    pool_size, before = thread_count(), (_own.pool_size, _own.blas_limit)
    with _reserved() if higher else nullcontext():
        try:
            _undo.append(undo)
            for lib, _ in higher:
                lib.set_num_threads(limit)
            if any(lib.num_threads > limit for lib, _ in higher):  # another thread has reserved it
                pool_size = 1  # since our threads and those of BLAS would fight over the cores
            _own.pool_size, _own.blas_limit = pool_size, min(limit, before[1] or limit)
            yield
        finally:
            undo()
            _undo.remove(undo)
            _own.pool_size, _own.blas_limit = before


def serial_blas() -> AbstractContextManager[None]:
    """For many small products, and for those on our own threads."""
    return limited_blas(1)


def _undo_limits() -> None:
    """A forked child has its parent's limits, but not the threads that would lift them."""
    for undo in reversed(_undo):
        with _reserved():
            undo()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_undo_limits)


def row_blocks(n_rows: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def thread_map[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in order. Wrap the call in `serial_blas` if `work` calls BLAS."""
    n_threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    turns, limit, pool_size = iter(range(len(items))), _own.blas_limit, _own.pool_size

    def take_turns() -> None:
        _own.pool_size = 1
        try:
            # With MKL or OpenMP, each thread has a count of its own.
            with limited_blas(limit) if limit else nullcontext():
                while (turn := next(turns, None)) is not None:
                    results[turn] = work(items[turn])
        finally:
            deque(turns, 0)  # an error or an interrupt cancels the items not yet begun

    # The caller works too. If it slept, new threads would start out sharing one core.
    with ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(take_turns) for _ in range(n_threads - 1)]
        try:
            take_turns()
        finally:
            _own.pool_size = pool_size
    for helper in helpers:
        helper.result()
    return results
