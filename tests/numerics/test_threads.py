import threading

import pytest
from threadpoolctl import threadpool_info

from gapfit.numerics import threads


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)


def test_jobs_run_side_by_side_and_split_the_threads(four_cores):
    both = threading.Barrier(2, timeout=30)

    def job(name):
        both.wait()
        return name, threads.thread_count()

    assert threads.in_threads(job, "ab") == [("a", 2), ("b", 2)]
    assert threads.thread_count() == 4


def test_the_environment_limits_the_threads(four_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(threads.in_threads(lambda _: threading.get_ident(), "abc")) == {
        threading.get_ident()
    }


def test_blas_gets_its_threads_back_when_the_last_caller_leaves():
    def blas():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = blas()
    with threads.one_blas_thread:
        with threads.one_blas_thread:
            pass
        assert set(blas()) <= {1}
    assert blas() == before
