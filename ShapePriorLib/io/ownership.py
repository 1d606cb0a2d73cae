"""The record of which command wrote a file, and with what content.

Each output has a record of its own in a hidden directory beside it. Parallel workers therefore share no file, and the
records move with their directory. A record is named by a hash, and holds no file name.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .directories import create_directory

RECORD_DIRECTORY = ".shapeprior-outputs"


class Record(NamedTuple):
    """The command `writer` wrote the file, with the content that has one of the SHA-256 `digests`."""

    writer: str
    digests: list[str]


def read_record(file: Path) -> Record | None:
    """Return the record of `file`, or None if it is missing or unreadable."""
    try:
        writer, digests = json.loads(_get_record_path(file).read_bytes())
        return Record(str(writer), list(digests))
    except (OSError, TypeError, ValueError):
        return None


def write_record(file: Path, staged: Path, writer: str) -> None:
    """Record that `writer` is about to replace `file` by `staged`, which is in a staging directory.

    The digest of an unchanged earlier output is kept, so the record is true even if the replacement never happens.
    """
    digests, previous, path = [hash_file(staged)], read_record(file), _get_record_path(file)
    if previous and previous.writer == writer and file.exists() and (digest := hash_file(file)) in previous.digests:
        digests.append(digest)
    with suppress(PermissionError):  # Another account's record. Without one of its own, a file is only safer.
        create_directory(path.parent, file.parent.stat().st_mode)
        staged_record = staged.with_name(path.name)
        staged_record.write_text(json.dumps(Record(writer, digests)))
        staged_record.replace(path)


def remove_record(file: Path) -> None:
    """Remove the record of `file`, if it has one."""
    _get_record_path(file).unlink(missing_ok=True)


def hash_file(file: Path) -> str:
    """Return the SHA-256 digest of the bytes of `file`, in hexadecimal."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _get_record_path(file: Path) -> Path:
    return file.parent / RECORD_DIRECTORY / hashlib.sha256(os.fsencode(file.name)).hexdigest()[:32]
