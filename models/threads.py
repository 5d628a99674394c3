"""The thread pool that runs kernels, and a limit on the threads of BLAS."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from numba import config
from threadpoolctl import ThreadpoolController


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` asks for. None or -1 is every core that this process may use."""
    cores = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return a shared pool. It is keyed by process too, because a fork inherits a pool but none of its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Map over threads, in order. The caller takes a share, which saves a thread's wake-up.

    It works from the front and the others from the back, so that repeated calls give each much the same items.
    """
    todo = list(items)
    threads = min(thread_count(n_jobs), len(todo))
    if threads <= 1:
        return [work(item) for item in todo]
    queue, results = deque(range(len(todo))), {}

    def drain(take: Callable[[], int]) -> None:
        while True:
            try:
                position = take()
            except IndexError:
                return
            results[position] = work(todo[position])

    helpers = [_pool(threads - 1, os.getpid()).submit(drain, queue.pop) for _ in range(threads - 1)]
    drain(queue.popleft)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(todo))]


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` by size and never by thread count, so sums come out the same on any machine."""
    return [slice(start, stop) for start, stop in pairwise([*range(0, length, size), length])]


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Find the loaded BLAS libraries, again after any import."""
    return ThreadpoolController()


class _SharedBlasLimit:
    """A limit on BLAS that is held from the first thread's entry to the last one's exit.

    OpenBLAS has one limit for the process, and threadpoolctl lets only the thread that set it change it. So a thread
    of our own sets and restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._held = threading.Lock(), 0, ExitStack()
        self._owner = ThreadPoolExecutor(1, thread_name_prefix="blas-limit")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._owner.submit(lambda: self._held.enter_context(_limit())).result()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._owner.submit(self._held.close).result()


@cache
def _shared_blas_limit(process: int) -> _SharedBlasLimit:
    return _SharedBlasLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread: its idle ones spin on our cores, and its sums depend on how many it has."""
    with _shared_blas_limit(os.getpid()), _limit():  # The second is for builds that have a limit a thread.
        yield


def _limit() -> AbstractContextManager[Any]:
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")
