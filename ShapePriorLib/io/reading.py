"""Error handling shared by every file reader."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ShapePriorError


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Reject a missing or empty `path`, and convert read errors in the block to a ShapePriorError that names it."""
    try:
        if not path.is_file():
            raise ShapePriorError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
        if not path.stat().st_size:
            raise ShapePriorError(f"{path}: is an empty file")
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ShapePriorError(f"{path}: is truncated or damaged; copy or download it again") from error
    except MemoryError as error:
        raise ShapePriorError(f"{path}: there is not enough memory to read it") from error
    except (OSError, RuntimeError) as error:
        raise ShapePriorError(f"{path}: cannot be read: {describe_error(error)}") from error


def describe_error(error: Exception) -> str:
    """Return the last line of the message of `error`, without ITK's prefix of class name and object address."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines() or [type(error).__name__]
    reason = re.sub(r"^.*(ERROR: (\w+\(\w+\): )?|\[nrrd\] \w+: )", "", lines[-1])
    return "".join(filter(str.isprintable, reason))[:200]
