"""Reading input files in the background, while the command imports its libraries."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_futures: dict[tuple[Callable[[Path], Any], Path], Future[Any]] = {}


@contextmanager
def prefetch_files(read: Callable[[Path], Any], paths: Iterable[Path]) -> Iterator[None]:
    """Start `read` on each of `paths`, for `read_prefetched` to collect within this context."""
    with ThreadPoolExecutor() as pool:
        try:
            _futures.update({(read, path): pool.submit(read, path) for path in paths})
            yield
        finally:
            _futures.clear()


def read_prefetched[Content](read: Callable[[Path], Content], path: Path) -> Content:
    """Return `read(path)`. A prefetched result is used only once, since the file may then be overwritten."""
    future: Future[Content] | None = _futures.pop((read, path), None)
    return future.result() if future else read(path)
