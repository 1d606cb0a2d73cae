"""The rules for replacing an existing file, which `write_atomically` applies to every write."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path
from typing import Self

from ..errors import ShapePriorError
from .ownership import hash_file, read_record


@dataclass(frozen=True)
class Guard:
    """What may be replaced while this guard is active.

    A command, named by `writer`, replaces only its own unchanged outputs, or with `overwrite` any file. Without a
    `writer`, as in `Model.save`, the caller has chosen the one file, so a file of the same kind is replaced. The
    resolved paths `in_place` may always be replaced.
    """

    writer: str = ""
    overwrite: bool = False
    in_place: frozenset[Path] = frozenset()

    @property
    def keeps_records(self) -> bool:
        """Whether writes are recorded. A file changed in place is not, because it is the user's only copy."""
        return bool(self.writer) and not self.in_place

    def allow_in_place(self, files: Iterable[Path]) -> Self:
        """Return a copy that may replace `files`, even if they are inputs."""
        return replace(self, in_place=frozenset(Path(realpath(file)) for file in files))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Apply this guard to the writes of the current thread. A job on another thread must activate it again."""
        token = _active_guard.set(self)
        try:
            yield
        finally:
            _active_guard.reset(token)

    def find_refusal(self, file: Path, is_same_kind: Callable[[Path], bool] = lambda _: True) -> str | None:
        """Return why `file`, a resolved path, may not be replaced, or None if it may or does not exist."""
        if file.exists() and not file.is_file():
            return f"is {'a directory' if file.is_dir() else 'a device'}; name a file"
        if self.overwrite or file in self.in_place or not file.exists() or not file.stat().st_size:
            return None
        if not self.writer:
            return None if is_same_kind(file) else "exists, and is a file of another kind; choose another output"
        record = read_record(file)
        if record is None or record.writer != self.writer:
            cause = f"exists, and was not written by `{self.writer}`"
        elif hash_file(file) not in record.digests:
            cause = f"was changed after `{self.writer}` wrote it"
        else:
            return None
        return f"{cause}; choose another output, move the file, or use --overwrite (overwrite=True in Python)"

    def check_replaceable(self, path: Path, is_same_kind: Callable[[Path], bool] = lambda _: True) -> None:
        """Raise `ShapePriorError` if the file that `path` resolves to may not be replaced."""
        if refusal := self.find_refusal(Path(realpath(path)), is_same_kind):
            raise ShapePriorError(f"{path}: {refusal}")


_active_guard: ContextVar[Guard | None] = ContextVar("active_guard", default=None)


def get_guard(writer: str = "", overwrite: bool = False) -> Guard:
    """Return the running command's guard, or outside a command a new one with `writer` and `overwrite`."""
    return _active_guard.get() or Guard(writer, overwrite)
