"""Scripts run in a process of their own, where BLAS has two threads and nobody holds a limit."""

import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_rbf import Kernel, RegularizedRBF
from sklearn_rbf._compute import threads
from sklearn_rbf._compute.threads import serial_blas, thread_count, thread_map
from tests.helpers import U, surface

START = """
import os, numpy as np, sklearn_rbf as rbf
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from sklearn_rbf._compute.threads import serial_blas, thread_count

def counts():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

other = ThreadPoolExecutor(1)
assert counts() == {2}
"""
OVERLAPS = """
for limit in (1, 3):  # another thread's limit ends inside ours
    theirs = other.submit(lambda: threadpool_limits(limit).__enter__()).result()
    with serial_blas():
        other.submit(theirs.__exit__, None, None, None).result()
    assert counts() == {2}

theirs = serial_blas()  # ours ends inside another of ours
with serial_blas():
    assert (counts(), thread_count()) == ({1}, 2)
    other.submit(theirs.__enter__).result()
other.submit(theirs.__exit__, None, None, None).result()
assert counts() == {2}

def limited():
    with threadpool_limits(1):
        return counts()

assert other.submit(limited).result() == {1}  # others may set a limit again

X = np.random.default_rng(0).random((100, 2))
with ThreadPoolExecutor(3) as pool:
    list(pool.map(lambda _: rbf.RegularizedRBF(kernel="matern32").fit(X, X[:, 0]), range(3)))
assert counts() == {2}

"""
FORK = """
theirs = serial_blas()
other.submit(theirs.__enter__).result()
if not os.fork():
    os._exit((counts(), thread_count()) != ({2}, 2))
assert os.wait()[1] == 0
other.submit(theirs.__exit__, None, None, None).result()
"""

pytestmark = pytest.mark.skipif(
    threads._cores() < 2 or not threads._libraries("blas"), reason="needs two cores and a BLAS"
)


@pytest.mark.parametrize("script", [OVERLAPS, FORK], ids=["overlaps", "fork"])
def test_blas_gets_its_threads_back(script):
    if script is FORK and sys.platform != "linux":
        pytest.skip("only Linux forks safely")
    two = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "2")
    subprocess.run([sys.executable, "-c", START + script], env=os.environ | two, check=True)


def test_a_serial_blas_of_another_package_does_not_take_our_threads():
    script = """
import cvxpy, threadpoolctl
from sklearn_rbf._compute.threads import thread_count
with threadpoolctl.threadpool_limits(2):
    assert thread_count() == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_count_for_each_thread_is_limited_on_the_pool_too(monkeypatch):
    class PerThread(threading.local):
        num_threads = 2

        def set_num_threads(self, count):
            self.num_threads = count

    blas = PerThread()
    monkeypatch.setattr(threads._libraries("blas"), "lib_controllers", [blas])
    with serial_blas():
        assert thread_map(lambda _: blas.num_threads, range(4)) == [1] * 4
    assert blas.num_threads == 2


@pytest.mark.parametrize("limit", [1, 2])
def test_openmp_speaks_for_a_blas_that_cannot_be_seen(limit, monkeypatch):
    monkeypatch.setattr(threads._libraries("blas"), "lib_controllers", [])
    with threadpool_limits(limit, user_api="openmp"):
        assert thread_count() == limit


def test_a_quota_holds_our_threads_and_those_of_blas(monkeypatch):
    blas, seen = threads._libraries("blas").lib_controllers, set()

    def profile(t):
        seen.update([thread_count(), *(lib.num_threads for lib in blas)])
        return 1 / (1 + t**2)

    monkeypatch.setattr(threads, "_cores", lambda: 1)
    with threadpool_limits(2):
        before = threadpool_info()
        RegularizedRBF(kernel=Kernel(profile=profile), spread=1, alpha=1).fit(U, surface(U))
        assert (seen, threadpool_info()) == ({1}, before)
