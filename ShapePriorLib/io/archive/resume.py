"""A cache of per-case results, which lets an interrupted batch resume."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import ShapePriorError
from ..atomic import FilePath, translate_write_errors
from ..directories import create_directory, get_shared_mode
from ..guard import Guard
from ..images.dicom.series import is_series
from ..images.integrity import find_data_files
from ..ownership import hash_file
from .records import encode_record
from .storage import load_archive, save_archive


def load_or_compute[T](
    cache_directory: FilePath | None,
    record_type: type[T],
    compute: Callable[[], T],
    *,
    inputs: Iterable[object],
    settings: object,
    is_valid: Callable[[T], bool] = lambda _: True,
) -> T:
    """Return `compute()`, a frozen dataclass of type `record_type`, or its copy in `cache_directory`.

    A cached value is reused only if the bytes of the `inputs`, the `settings` and the library's source are unchanged,
    and `is_valid(value)` is true. Timestamps and sizes are not trusted. Nothing is cached if `cache_directory` is None
    or an input is not a file.
    """
    files = [source for source in inputs if source is not None]
    if cache_directory is None or not (input_hash := hash_files(files)):
        return compute()
    path = Path(cache_directory, hash_value((_hash_source_code(), record_type.__name__, input_hash, settings)))
    with suppress(ShapePriorError):
        if is_valid(cached := load_archive(record_type, path)):
            return cached
    value = compute()
    if hash_files(files) == input_hash:  # Do not cache a value whose input changed during the computation.
        create_cache_directory(cache_directory)
        with Guard().allow_in_place([path]).activate():  # The entry may exist, outdated or damaged.
            save_archive(value, path)
    return value


def create_cache_directory(cache_directory: FilePath | None) -> None:
    """Create `cache_directory`, unless it is None, for the accounts that may write to its parent."""
    if cache_directory is None:
        return
    path = Path(cache_directory)
    with translate_write_errors(path):
        if path.exists() and not path.is_dir():
            raise ShapePriorError(f"{path}: is a file, but resuming needs a directory")
        path.parent.mkdir(parents=True, exist_ok=True)
        create_directory(path, get_shared_mode(path.parent))


def hash_files(files: Iterable[object]) -> str:
    """Return a digest of the names and bytes of `files` and their detached data files, or "" if one is unreadable."""
    digest = hashlib.sha256()
    try:
        for file in files:
            if not isinstance(file, str | os.PathLike) or not (Path(file).is_file() or is_series(file)):
                return ""
            data_files = find_data_files(Path(file))
            if data_files and not any(part.is_file() for part in data_files):  # The header names a list or a pattern.
                return ""
            digest.update(os.fsencode(Path(file).name))
            for part in filter(Path.is_file, (Path(file), *data_files)):
                digest.update(hash_file(part).encode())
    except OSError:
        return ""
    return digest.hexdigest()


def hash_value(value: Any) -> str:
    """Return a digest of `value`: nested dataclasses, arrays, tuples, numbers and strings, such as a model."""
    digest = hashlib.sha256()

    def hash_array(_: str, array: Array) -> None:
        digest.update(repr((array.shape, array.dtype.str)).encode() + np.ascontiguousarray(array).tobytes())

    digest.update(ascii(encode_record(value, hash_array)).encode())
    return digest.hexdigest()


@cache
def _hash_source_code() -> str:
    """Hash the library's source, because the version number does not change with every commit."""
    return hash_files(sorted(Path(__file__).parents[2].rglob("*.py")))
