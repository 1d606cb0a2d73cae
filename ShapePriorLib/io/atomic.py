"""Atomic file output. Every output is written through `write_atomically`, and so passes the active guard."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..errors import ShapePriorError
from .directories import create_staging_directory
from .guard import get_guard
from .ownership import write_record

type FilePath = str | os.PathLike[str]
_MAX_FIRST_LINE_BYTES = 4096


@contextmanager
def write_atomically(path: FilePath, is_same_kind: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Yield a staging path with the same file name, which replaces `path` if the block succeeds and the guard agrees.

    Other files written in the staging directory, such as the data file of a detached header, are moved first.
    `is_same_kind` tells whether an existing file is of the kind being written. By default their first lines, such as
    a table's headings, must be equal.
    """
    guard, destination = get_guard(), Path(os.path.realpath(path))
    with translate_write_errors(path):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with create_staging_directory(destination.parent) as directory:
            staged = directory / Path(path).name
            yield staged
            sidecars = {file: destination.with_name(file.name) for file in directory.iterdir() if file != staged}
            # A command has checked its outputs already, but a file may have been edited during the work.
            for target in (Path(path), *sidecars.values()):
                guard.check_replaceable(target, is_same_kind or partial(_has_same_first_line, staged))
            moves = sidecars | {staged: destination}
            for file, target in moves.items():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
                if guard.keeps_records:
                    write_record(target, file, guard.writer)
                if target.exists():
                    shutil.copymode(target, file)  # Preserve restrictive permissions.
            for file, target in moves.items():
                file.replace(target)


@contextmanager
def translate_write_errors(path: FilePath) -> Iterator[None]:
    """Turn an OSError into a `ShapePriorError` that names the output `path`."""
    try:
        yield
    except OSError as error:
        raise ShapePriorError(f"{path}: cannot be written: {error.strerror or error}") from error


def _has_same_first_line(staged: Path, existing: Path) -> bool:
    with staged.open("rb") as first, existing.open("rb") as second:
        return first.readline(_MAX_FIRST_LINE_BYTES).strip() == second.readline(_MAX_FIRST_LINE_BYTES).strip()
