"""Running a function over many cases with per-case error isolation, and running two tasks concurrently."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from functools import partial

from .blas import limit_blas_threads
from .errors import ShapePriorError
from .progress import Progress, ignore_progress

MAX_THREAD_COUNT = 8  # Each thread holds its own working grids, so memory is the limit on large machines.


def get_thread_count() -> int:
    """Return the number of CPUs that this process may run on, up to `MAX_THREAD_COUNT`."""
    # os.process_cpu_count needs Python 3.13, and Slicer ships 3.12.
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cpu_count or 1, MAX_THREAD_COUNT)


def map_cases[Item, Value](
    function: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    stage: str,
    executor: Executor | None = None,
    max_thread_count: int = MAX_THREAD_COUNT,
    progress: Progress = ignore_progress,
) -> list[Value | ShapePriorError]:
    """Return `function(item)`, or the error that it raised, for each of `items` in order.

    The other arguments are as for `map_items`.
    """
    call = partial(_call_catching_errors, function)
    return map_items(call, items, stage=stage, executor=executor, max_thread_count=max_thread_count, progress=progress)


@limit_blas_threads()
def map_items[Item, Value](
    function: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    stage: str,
    executor: Executor | None = None,
    max_thread_count: int = MAX_THREAD_COUNT,
    progress: Progress = ignore_progress,
) -> list[Value]:
    """Return `function(item)` for each of `items` in order. The first error cancels the remaining calls.

    The calls run on `executor`, or by default on at most `max_thread_count` threads. `progress` receives `stage` after
    each item.
    """
    with nullcontext(executor) if executor else ThreadPoolExecutor(min(get_thread_count(), max_thread_count)) as pool:
        progress(stage, 0, len(items))
        futures = [pool.submit(function, item) for item in items]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(stage, done, len(items))
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


def run_concurrently[First, Second](first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Call `first` and `second` on two threads and return both results. This is faster only if they release the GIL."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(second)
        return first(), future.result()


@limit_blas_threads()
def _call_catching_errors[Item, Value](function: Callable[[Item], Value], item: Item) -> Value | ShapePriorError:
    try:
        return function(item)
    except ShapePriorError as error:
        # A copy has no traceback, which would keep the case's full-size volume in memory.
        return ShapePriorError(*error.args)
    except (ArithmeticError, LookupError, MemoryError, RuntimeError, ValueError) as error:
        return ShapePriorError(f"unexpected {type(error).__name__}: {' '.join(str(error).split())}")
