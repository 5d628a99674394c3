from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
from threadpoolctl import threadpool_info

from topictrail.models.threads import one_blas_thread


def blas_threads():
    np.eye(2) @ np.eye(2)
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_blas_limit_holds_in_any_thread_until_the_last_leaves():
    before, inside = blas_threads(), Barrier(2)

    def after_the_other_has_left():
        with one_blas_thread():
            inside.wait()
            inside.wait()
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            other = pool.submit(after_the_other_has_left)
            inside.wait()
        inside.wait()
        assert other.result() == {1}
    assert blas_threads() == before
