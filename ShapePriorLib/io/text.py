"""Reading user-supplied text files, and comparing names."""

import unicodedata
from pathlib import Path

from ..errors import ShapePriorError
from .atomic import FilePath
from .limits import MAX_TEXT_BYTES, check_limit
from .reading import translate_read_errors


def read_text(path: FilePath) -> str:
    """Return the content of the UTF-8 file at `path`, without its byte-order mark."""
    with translate_read_errors(Path(path)):
        check_limit(Path(path).stat().st_size, MAX_TEXT_BYTES, "bytes", path)
        try:
            return Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise ShapePriorError(f"{path}: is not UTF-8 text; in a spreadsheet, save it as CSV UTF-8") from error


def normalise_name(name: str) -> str:
    """Return `name` with its letter case, whitespace and Unicode composition normalised, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_same_name(first: str, second: str) -> bool:
    """Return whether the names `first` and `second` are equal after normalisation."""
    return normalise_name(first) == normalise_name(second)
