"""How kernels are compiled, and the threads that run them."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, TypeVar

from numba import config, njit
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL: numba's own threads abort when two tasks call in at once."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}
    try:
        return njit(cache=True, **options)(function)  # type: ignore[call-overload]
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return njit(**options)(function)  # type: ignore[call-overload]


def thread_count(n_jobs: int | None) -> int:
    """None or -1 is every core that this process may use."""
    cores = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process as well, because a fork inherits a pool but none of its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None) -> list[Result]:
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
    """Looked for again after an import, which may have brought another library."""
    return ThreadpoolController()


def one_openmp_thread() -> AbstractContextManager[Any]:
    """OpenMP's threads spin at every barrier: on a busy machine a one-second fit takes minutes."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="openmp")


_blas_limits: list[Any] = []
_blas_lock = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's idle threads spin on the cores that ours need, and its sums depend on how many it has.

    The limit is the whole process's, so whichever thread leaves undoes the newest, and the first stays to the end.
    """
    with _blas_lock:
        _blas_limits.append(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
