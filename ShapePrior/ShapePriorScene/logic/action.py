"""Actions that scripts call synchronously and the panel runs in a worker process."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any

from ShapePriorLib.progress import Progress, ignore_progress
from ShapePriorLib.worker.calls import Job, run_in_process


class action[Value]:
    """Decorates a method that returns a `Job`. Calling it runs the job in this process; `.job(...)` returns it."""

    def __init__(self, job: Callable[..., Job[Value]]) -> None:
        self.job = job
        update_wrapper(self, job)

    def __get__(self, instance: object, owner: type | None = None) -> action[Value]:
        return self if instance is None else action(MethodType(self.job, instance))

    def __call__(self, *arguments: Any, progress: Progress = ignore_progress, **options: Any) -> Value:
        return run_in_process(self.job(*arguments, **options), progress)
