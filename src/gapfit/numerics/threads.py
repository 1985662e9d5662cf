"""How many threads to use, and how rows are shared among them.

Kernels release the GIL and run on plain Python threads. Each of numba's own thread pools is either
unsafe after a fork, unsafe to call from two threads, or an extra install.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

Job = TypeVar("Job")
Result = TypeVar("Result")

_CELLS_PER_BLOCK = 1 << 18
_MOST_BLOCKS = 64

_share: ContextVar[int | None] = ContextVar("share_of_threads", default=None)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


def thread_count() -> int:
    """The threads that the caller may use: its share of the cores, within the usual limits."""
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return _share.get() or max(1, min([_cores(), *(int(n) for n in limits if n.isdecimal())]))


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Do the jobs side by side, and return their results in order.

    The threads are divided among the jobs, so that nested calls do not multiply them.
    """
    if len(jobs) < 2 or (available := thread_count()) == 1:
        return [work(job) for job in jobs]
    workers = min(available, len(jobs))

    def work_on_a_share(job: Job) -> Result:
        _share.set(available // workers)
        return work(job)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(copy_context().run, work_on_a_share, job) for job in jobs]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def over_rows(work: Callable[[slice], Result], shape: tuple[int, ...]) -> list[Result]:
    """Do the work on blocks of a table's rows, in threads.

    The blocks depend on the shape alone, so sums over them do not change with the thread count.
    """
    rows, columns = shape
    step = max(_CELLS_PER_BLOCK // max(columns, 1), rows // _MOST_BLOCKS) + 1
    return in_threads(work, [slice(start, start + step) for start in range(0, rows, step)])


class _OneBlasThread:
    """Holds BLAS to one thread, lest its threads and ours multiply.

    The limit is the whole process's, so it is lifted only when the last caller leaves.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._limits = threadpool_limits(1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()
