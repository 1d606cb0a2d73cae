"""Creating working directories with the right permissions, and removing those that killed processes left."""

import os
import platform
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STAGING_PREFIX = f".shapeprior-{platform.node()}-"
_IS_POSIX = os.name == "posix"


def create_directory(path: Path, mode: int) -> None:
    """Create the directory `path` with the POSIX `mode`, whatever the umask, unless it exists.

    On Windows it inherits its parent's ACL. There, mode 0o700 would set an owner-only ACL, which its files would keep
    after a move.
    """
    if not _IS_POSIX:
        path.mkdir(exist_ok=True)
    elif not path.is_dir():
        path.mkdir(stat.S_IMODE(mode), exist_ok=True)
        with suppress(OSError):  # Some network file systems have no modes.
            path.chmod(stat.S_IMODE(mode) | path.stat().st_mode & stat.S_ISGID)


def get_shared_mode(parent: Path) -> int:
    """Return the mode that opens a directory only to the accounts that may write to `parent`, such as Dask workers.

    In a public temporary directory, which has the sticky bit, that is the owner alone.
    """
    mode = parent.stat().st_mode
    if mode & stat.S_ISVTX:
        return stat.S_IRWXU
    return stat.S_IRWXU | (stat.S_IRWXG if mode & stat.S_IWGRP else 0) | (stat.S_IRWXO if mode & stat.S_IWOTH else 0)


@contextmanager
def create_staging_directory(parent: Path, *, shared: bool = False) -> Iterator[Path]:
    """Yield a hidden temporary directory in `parent`: owner-only, or if `shared`, with `get_shared_mode`."""
    directory = parent / f"{_STAGING_PREFIX}{os.getpid()}-{secrets.token_hex(6)}"
    try:
        create_directory(directory, get_shared_mode(parent) if shared else stat.S_IRWXU)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def remove_stale_directories(parent: Path) -> None:
    """Remove the staging directories of killed processes from `parent`, because they may contain patient data."""
    if not _IS_POSIX:  # On Windows, signal 0 terminates the process instead of probing it.
        return
    for directory in parent.glob(f"{_STAGING_PREFIX}*"):
        try:
            os.kill(int(directory.name.removeprefix(_STAGING_PREFIX).partition("-")[0]), 0)
        except ProcessLookupError:
            shutil.rmtree(directory, ignore_errors=True)
        except (OSError, OverflowError, ValueError):
            continue
