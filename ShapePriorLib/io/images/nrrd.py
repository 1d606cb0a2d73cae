"""The length unit in an NRRD header, which SimpleITK neither reads nor writes."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import ShapePriorError, format_list
from .integrity import read_text_header

_MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("pixel", "px", "voxel"), 1.0),  # Uncalibrated, like a PNG.
}


def read_length_unit(path: Path) -> str | None:
    """Return the unit that the NRRD at `path` declares for its spacing and origin, or None if it declares none."""
    header = read_text_header(path)[0]
    has_axis_spacings = re.search(rb"(?im)^spacings: ", header)  # An older layout, with a unit for each array axis.
    pattern = rb"(?im)^units: (.*)" if has_axis_spacings else rb"(?im)^space ?units: (.*)"
    declared = re.findall(r'"([^"]*)"', b" ".join(re.findall(pattern, header)).decode(errors="replace"))
    units = list(dict.fromkeys(filter(None, declared)))
    scales = [get_mm_per_unit(unit) for unit in units]
    if any(scale != scales[0] for scale in scales):  # An unknown unit is NaN, which differs from itself.
        names = format_list(list(map(repr, units)), 3)
        raise ShapePriorError(f"{path}: has the space units {names}; expected one of m, cm, mm, um or nm on every axis")
    return units[0] if units else None


def convert_to_millimetres(image: sitk.Image, unit: str) -> None:
    """Convert the spacing and origin of `image`, in place, from a `unit` that `read_length_unit` returned."""
    scale = get_mm_per_unit(unit)
    image.SetSpacing(np.multiply(image.GetSpacing(), scale).tolist())
    image.SetOrigin(np.multiply(image.GetOrigin(), scale).tolist())


def write_length_unit(path: Path, unit: str) -> None:
    """Rewrite the NRRD at `path`, which SimpleITK wrote in millimetres, with its geometry in `unit`."""
    scale, (header, separator, voxels) = get_mm_per_unit(unit), path.read_bytes().partition(b"\n\n")
    lines = []
    for line in header.split(b"\n"):
        if line.startswith((b"space directions: ", b"space origin: ")):
            line = re.sub(rb"-?\d[^,)]*", lambda number: b"%.15g" % (float(number[0]) / scale), line)
        lines.append(line)
        if line.startswith(b"space origin: "):
            lines.append(b"space units:" + f' "{unit}"'.encode() * (line.count(b",") + 1))
    with path.open("wb") as stream:
        stream.writelines([b"\n".join(lines), separator, voxels])


def get_mm_per_unit(unit: str) -> float:
    """Return the length of `unit` in millimetres, or NaN if it is unknown."""
    return _MM_PER_UNIT.get(unit.strip().casefold().removesuffix("s"), np.nan)
