"""Recognising DICOM objects by content, and calling the DICOM libraries without exposing patient identifiers."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ....errors import ShapePriorError

_HEADER_BYTES = 4096
# The tag of MediaStorageSOPClassUID or SOPClassUID, four bytes of VR and length, and the UID after its storage root.
_SOP_CLASS = re.compile(rb"(?s)(?:\x02\0\x02\0|\x08\0\x16\0).{4}1\.2\.840\.10008\.5\.1\.4\.1\.1\.([\d.]+)")
_library_lock = threading.RLock()  # Warning filters and loggers are shared by all threads.


class DicomKind(Enum):
    """The kinds of DICOM object that are handled differently. Each value is the name in messages."""

    SLICE = "CT or MR slice"
    SEG = "SEG"
    ENHANCED = "enhanced multi-frame image"
    SURFACE = "surface segmentation"
    STRUCTURE_SET = "RT structure set"
    OTHER = "object"


_KIND_BY_SOP_CLASS = {
    **dict.fromkeys((b"2", b"4"), DicomKind.SLICE),
    **dict.fromkeys((b"2.1", b"2.2", b"4.1", b"4.4"), DicomKind.ENHANCED),
    **dict.fromkeys((b"66.4", b"66.7"), DicomKind.SEG),
    b"66.5": DicomKind.SURFACE,
    b"481.3": DicomKind.STRUCTURE_SET,
}
UNSUPPORTED_KINDS = (DicomKind.ENHANCED, DicomKind.SURFACE, DicomKind.STRUCTURE_SET)


@dataclass(frozen=True)
class DicomSource:
    """What a SEG output refers to: the `series_files` of its scan in slice order, and the input `seg_file`."""

    series_files: tuple[Path, ...] = ()
    seg_file: Path | None = None


def get_dicom_kind(source: object) -> DicomKind | None:
    """Return the kind of the file `source`, regardless of its name, or None if it is not a readable DICOM file."""
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return None
    try:
        with Path(source).open("rb") as stream:
            header = stream.read(_HEADER_BYTES)
    except OSError:
        return None
    has_preamble = header[128:132] == b"DICM"
    if (has_preamble or header.startswith((b"\x02\0", b"\x08\0"))) and (match := _SOP_CLASS.search(header)):
        return _KIND_BY_SOP_CLASS.get(match[1], DicomKind.OTHER)
    return DicomKind.OTHER if has_preamble else None


@contextmanager
def translate_dicom_errors(path: Path, failure: str = "is a truncated or invalid DICOM file") -> Iterator[None]:
    """Convert the block's library errors to a ShapePriorError that names `path` and the `failure`.

    The libraries' warnings, logs and error messages are dropped, because they quote values such as PatientName.
    """
    logger = logging.getLogger("pydicom")
    with _library_lock, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        except (ShapePriorError, MemoryError):
            raise
        except ImportError as error:
            raise ShapePriorError(
                f'{path}: DICOM SEG needs highdicom and pydicom 3, from the extra "dicom" or from Slicer 5.12; '
                "in Slicer 5.10, import or export it with the DICOM module"
            ) from error
        except Exception as error:  # A damaged file raises almost any type.
            attribute = re.search(r"has no attribute '(\w+)'", str(error))
            cause = f"no {attribute[1]}" if attribute else getattr(error, "strerror", None) or type(error).__name__
            raise ShapePriorError(f"{path}: {failure} ({cause})") from None
        finally:
            logger.disabled = was_disabled
