"""Jobs that run unchanged either in this process or in the worker process.

A job is a generator that yields a `Call` for each long computation and is sent the call's return value. The code
between yields, such as reading and changing a scene, always runs in the caller's process. A job yields None
between the steps of that code, where a GUI may process its events.
"""

from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass
from typing import Any

from ..progress import Progress, ignore_progress


@dataclass(frozen=True)
class CachedArgument:
    """A large argument that the worker caches under `name`.

    `factory` creates the value. It is called, and its value is sent, only when `version` changes.
    """

    name: str
    version: Hashable
    factory: Callable[[], Any]


class Call:
    """A library `function` that takes a `progress` keyword, with its other `arguments` and `options`.

    Only positional arguments may be `CachedArgument` instances.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options

    def invoke_function(self, resolve: Callable[[CachedArgument], Any], progress: Progress) -> Any:
        """Call the function with `progress`, replacing each `CachedArgument` by the value that `resolve` returns."""
        arguments = [resolve(value) if isinstance(value, CachedArgument) else value for value in self.arguments]
        return self.function(*arguments, **self.options, progress=progress)


type Job[Value] = Generator[Call | None, Any, Value]
type Steps[Value] = Generator[None, Any, Value]
"""A job that makes no call."""


def run_in_process[Value](job: Job[Value], progress: Progress = ignore_progress) -> Value:
    """Run `job` to completion in this process, passing `progress` to each call, and return the job's value."""
    result = None
    while True:
        try:
            call = job.send(result)
        except StopIteration as end:
            return end.value
        result = call.invoke_function(lambda argument: argument.factory(), progress) if call else None
