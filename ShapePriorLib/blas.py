"""Limiting BLAS to one thread while the library runs.

The matrices are small and cases already run in parallel, so BLAS threads would mostly busy-wait. Slicer lacks
threadpoolctl; its worker process calls `set_blas_environment` instead, as the command does.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock

_THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_lock, _limit = Lock(), ExitStack()
_active_count = 0


def set_blas_environment() -> None:
    """Make one thread the process's default for BLAS. This has an effect only before numpy is imported."""
    for name in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, "1")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so it is reference-counted across threads."""
    global _active_count
    with _lock:
        _active_count += 1
        if _active_count == 1:
            with suppress(ImportError):
                from threadpoolctl import threadpool_limits

                _limit.enter_context(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _limit.close()
