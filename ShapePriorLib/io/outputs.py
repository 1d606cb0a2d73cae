"""Checking all outputs before any work starts, with the rules that the guard applies again at each write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ShapePriorError
from .atomic import FilePath, translate_write_errors
from .directories import create_staging_directory, remove_stale_directories
from .guard import get_guard
from .images.formats import get_image_suffix
from .images.integrity import find_data_files
from .ownership import read_record, remove_record

_DATA_SUFFIX_BY_HEADER = {".mhd": ".zraw", ".nhdr": ".raw.gz", ".seg.nhdr": ".raw.gz"}  # As ITK names them.


@contextmanager
def guard_outputs(writer: str, paths: Iterable[FilePath], *, overwrite: bool = False) -> Iterator[None]:
    """Check the outputs `paths`, then guard the block's writes as the command `writer` does, given `overwrite`."""
    with get_guard(writer, overwrite).activate():
        check_outputs(paths)
        yield


def check_outputs(paths: Iterable[FilePath], inputs: Iterable[object] = ()) -> None:
    """Raise `ShapePriorError` if one of `paths` is among the `inputs`, may not be replaced, or cannot be written."""
    paths, guard = list(paths), get_guard()
    check_distinct(paths, inputs)
    for path in paths:
        with translate_write_errors(path):
            for file in _list_output_files(path):
                guard.check_replaceable(file)
    for directory, path in {Path(os.path.realpath(path)).parent: path for path in paths}.items():
        with translate_write_errors(path):
            directory.mkdir(parents=True, exist_ok=True)
            with create_staging_directory(directory) as staging_directory:
                (staging_directory / Path(path).name).touch()
            remove_stale_directories(directory)


def check_distinct(outputs: Iterable[FilePath], inputs: Iterable[object]) -> None:
    """Raise `ShapePriorError` if writing `outputs` would replace one of `inputs`, other than in place.

    Links are followed, and the data files of detached headers count on both sides.
    """
    input_ids = set(map(_get_file_id, list_input_files(inputs))) - {None, *map(_get_file_id, get_guard().in_place)}
    for path in outputs:
        for file in _list_output_files(path):
            if _get_file_id(file) in input_ids:
                raise ShapePriorError(f"{file}: is also an input; choose another output")


def list_input_files(inputs: Iterable[object]) -> tuple[Path, ...]:
    """Return the absolute paths of those `inputs` that are paths, and of their detached data files."""
    files = [Path(path).absolute() for path in inputs if isinstance(path, str | os.PathLike)]
    for file in tuple(files):
        with suppress(OSError):  # Whoever reads the input reports the error.
            files += find_data_files(file)
    return tuple(files)


def find_stale_outputs(writer: str, paths: Iterable[Path]) -> list[Path]:
    """Return the files beside the outputs `paths` that the command `writer` wrote earlier, and is not writing now."""
    current = set(paths)
    siblings = {file for directory in {path.parent for path in current} for file in directory.glob("*")}
    return sorted(file for file in siblings - current if (record := read_record(file)) and record.writer == writer)


def remove_outputs(files: Iterable[Path]) -> None:
    """Remove `files`, which `check_outputs` has accepted, with their records."""
    for file in files:
        with translate_write_errors(file):
            file.unlink(missing_ok=True)
            remove_record(file)


def _list_output_files(path: FilePath) -> list[Path]:
    data_suffix = _DATA_SUFFIX_BY_HEADER.get(get_image_suffix(path))
    return [Path(path), *([Path(path).with_suffix(data_suffix)] if data_suffix else [])]


def _get_file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
