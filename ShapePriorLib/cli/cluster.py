"""Running cases on a Dask cluster. Dask is an optional dependency."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any

from ..errors import ShapePriorError

_CONNECT_TIMEOUT_SECONDS = 10


class _DaskExecutor(Executor):
    """Sends a function to the cluster once for all consecutive calls, because it may hold a model of many megabytes."""

    def __init__(self, client: Any) -> None:
        # With pure=True, Dask would return a cached result for a path whose file has changed.
        self._client, self._executor = client, client.get_executor(pure=False)
        self._function: Callable[..., Any] | None = None
        self._remote_function: Any = None

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        if function is not self._function:
            # Unlike scattered data, a task's result is computed again if its worker dies.
            self._remote_function = self._client.submit(operator.getitem, [function], 0, pure=False)
            self._function = function
        return self._executor.submit(operator.call, self._remote_function, *arguments, **options)


@contextmanager
def open_executor(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor for the Dask scheduler at `address`, or None, meaning local threads, if `address` is None."""
    if address is None:
        yield None
        return
    try:
        from dask import config
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ShapePriorError("--scheduler needs Dask: in the repository root, run pip install '.[dask]'") from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShapePriorError(f"{address}: no Dask scheduler responded; check --scheduler") from error
    with client, config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            yield _DaskExecutor(client)
        except KilledWorker as error:
            raise ShapePriorError(f"{address}: workers repeatedly died on one case; increase their memory") from error
        except CancelledError as error:
            raise ShapePriorError(f"{address}: lost the scheduler connection; rerun the command to resume") from error
