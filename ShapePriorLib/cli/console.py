"""A command's output: its result on standard output, and progress and messages on standard error."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, Self, TextIO

from ..errors import Cancelled

_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"


class Console:
    """Prints progress in the `style` bar, json or none, and the result as text or, with `as_json`, as JSON.

    Work is cancelled once `stop_file` exists. `failed` records whether `print_error` has been called.
    """

    def __init__(self, style: str | None = None, *, as_json: bool = False, stop_file: str | None = None) -> None:
        self.failed = False
        self._style = style or ("bar" if sys.stderr.isatty() else "none")
        self._as_json, self._stop_file = as_json, stop_file
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def report_progress(self, stage: str, done: int, total: int) -> None:
        """Report that `done` of `total` steps of `stage` are finished. This is the library's progress callback."""
        if self._stop_file and Path(self._stop_file).exists():
            raise Cancelled
        if self._style == "json":
            self._print_event(event="progress", stage=stage, done=int(done), total=int(total))
        elif self._style == "bar":
            self._update_bar(stage, done, total)

    def print_result(self, text: str, data: Any) -> None:
        """Print the command's result: `text`, or `data` with `--json`."""
        if self._as_json:
            text = json.dumps(data, indent=2, default=_to_json_value)
        if text:
            self._print_escaped(text, sys.stdout)

    def print_note(self, message: str) -> None:
        """Print an informational `message`."""
        self._print_message("note", message, message)

    def print_error(self, message: str) -> None:
        """Print an error `message`, and make the exit status non-zero. The command may continue."""
        self.failed = True
        self._print_message("error", message, f"shapeprior: error: {message}")

    def print_stopped(self) -> None:
        """Report that the command was cancelled."""
        message = "Stopped. No output was left half written."
        self._print_message("stopped", message, message)

    def _print_message(self, event: str, message: str, line: str) -> None:
        if self._style == "json":
            self._print_event(event=event, message=message)
        else:
            self._print_escaped(line.replace("\n", r"\n"), sys.stderr)

    def _print_event(self, **fields: object) -> None:
        print(json.dumps(fields), file=sys.stderr, flush=True)

    def _print_escaped(self, text: str, stream: TextIO) -> None:
        """Print `text` with control characters escaped, because it may contain untrusted names."""
        self._close_bar()
        escaped = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
        encoding = stream.encoding or "utf-8"
        print(escaped.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)

    def _update_bar(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if self._bar is None or (self._bar.desc, self._bar.total) != (stage, total):
            self._close_bar()
            self._bar = tqdm(desc=stage, total=total, leave=False, bar_format=_BAR_FORMAT, dynamic_ncols=True)
        self._bar.update(done - self._bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard what native code writes to standard output and error, while Python's own streams keep working.

    ITK's readers print warnings there, which would corrupt JSON output.
    """
    with ExitStack() as stack, Path(os.devnull).open("wb") as null_device:
        for stream, redirect in (sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr):
            if stream is not None and any(stream is original for original in (sys.__stdout__, sys.__stderr__)):
                stream.flush()
                descriptor = stream.fileno()
                duplicate = os.fdopen(os.dup(descriptor), "w", 1, stream.encoding, "backslashreplace")
                stack.enter_context(duplicate)
                stack.callback(os.dup2, duplicate.fileno(), descriptor)
                stack.enter_context(redirect(duplicate))
                os.dup2(null_device.fileno(), descriptor)
        yield


def _to_json_value(value: Any) -> Any:
    """Convert numpy arrays and scalars to Python values, and anything else, such as a path, to a string."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
