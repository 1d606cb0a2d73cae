"""The library logs notes, such as skipped files, as warnings. The command and the panel show them in their own way."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[str], None]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record.getMessage())


@contextmanager
def redirect_notes(callback: Callable[[str], None]) -> Iterator[None]:
    """Call `callback` with each message that the library logs in the block, on any thread."""
    logger, handler = logging.getLogger(__package__), _CallbackHandler(callback)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
