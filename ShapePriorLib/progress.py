"""The callback through which long operations report progress and are cancelled."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Receives the stage name, the completed step count and the total step count. It cancels by raising `Cancelled`."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Discard a progress report. This is the default callback."""
