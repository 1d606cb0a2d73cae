"""The client side of the worker protocol. The caller's event loop owns the process and its pipes."""

import json
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .calls import CachedArgument, Call, Steps
from .mailbox import Mailbox

# Replacing sys.path[0] makes the worker import this copy of the library, and nothing from its working directory.
# The paths are escaped to ASCII, because Slicer 5.10's launcher on Windows corrupts other characters in arguments.
_BOOTSTRAP_CODE = "import sys; sys.path[0] = {root!a}; from ShapePriorLib.worker.server import main; main({mailbox!a})"


@dataclass(frozen=True)
class ProgressUpdate:
    """The arguments of one `progress` callback in the worker."""

    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Reply:
    """The end of a call. `error` is None after success, one line after a failure, and empty after a cancellation."""

    error: str | None


class Client:
    """The protocol state for one worker process, which the caller starts with `command`.

    Each new process needs a new client.
    """

    def __init__(self) -> None:
        self._directory = TemporaryDirectory(prefix="shapeprior-", ignore_cleanup_errors=True)
        self.mailbox_directory = Path(self._directory.name)
        self._mailbox = Mailbox(self._directory.name)
        self._versions: dict[str, Hashable] = {}
        self._buffer = b""
        code = _BOOTSTRAP_CODE.format(root=str(Path(__file__).parents[2]), mailbox=self._directory.name)
        self.command = [sys.executable, "-c", code]

    def encode_request(self, call: Call) -> Steps[bytes]:
        """Write `call` to the mailbox, and return the bytes to send to the worker's standard input."""
        cached = [value for value in call.arguments if isinstance(value, CachedArgument)]
        stale = [value for value in cached if self._versions.get(value.name) != value.version]
        # A factory may not be picklable, so the call carries only each cached argument's name.
        stubs = [CachedArgument(a.name, None, object) if isinstance(a, CachedArgument) else a for a in call.arguments]
        values = {value.name: value.factory() for value in stale}
        self._mailbox.stop_requested = False
        yield from self._mailbox.write_message((Call(call.function, *stubs, **call.options), values))
        self._versions.update({value.name: value.version for value in stale})
        return b"\n"

    def request_stop(self) -> None:
        """Cancel the current call at its next progress callback.

        Killing the process is not sufficient where it is only a launcher of the interpreter.
        """
        self._mailbox.stop_requested = True

    def parse_output(self, output: bytes) -> Iterator[ProgressUpdate | Reply]:
        """Append `output` from the worker's standard output to the buffer, and yield each complete message."""
        *lines, self._buffer = (self._buffer + output).split(b"\n")
        # A launcher or a start-up script may print to the pipe before the worker redirects its standard output.
        for message in (json.loads(line) for line in lines if line.startswith(b'{"')):
            if "stage" in message:
                yield ProgressUpdate(**message)
            else:
                if "cache_invalidated" in message:  # An unexpected exception may have preceded the cache update.
                    self._versions.clear()
                yield Reply(message["error"])

    def read_result(self) -> Steps[Any]:
        """Return the value of the call that has just replied without an error."""
        return self._mailbox.pop_message()

    def close(self) -> None:
        """Delete the mailbox directory."""
        self._directory.cleanup()
