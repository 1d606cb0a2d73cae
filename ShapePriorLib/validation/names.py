"""Refusing a segment whose name states another organ. A few painted slices cannot show that by their shape."""

import numpy as np

from ..fitting.refusal import RefusalError
from ..io.images.anatomy import identify_anatomy
from ..io.images.formats import get_image_suffix, get_stem
from ..io.images.segment import Segment


def check_organ_name(segment: Segment, organ_name: str) -> None:
    """Raise `RefusalError` if `segment` is named after another organ than `organ_name`, the model's, if that is known.

    The file's name counts only if it holds nothing else and has no number: `spleen.nii.gz` names an organ, whereas
    `spleen_12.nii.gz` may name a patient.
    """
    name, stem = segment.labels[0].name, get_stem(segment.name)
    is_file_name = not name and bool(get_image_suffix(segment.name)) and not any(map(str.isdecimal, stem))
    stated = identify_anatomy(stem if is_file_name else name).organ
    if not organ_name or stated in ("", organ_name):
        return
    if not is_file_name or np.count_nonzero(segment.layers) == segment.organ.voxel_count:
        reason = f"it is named after the {stated}, but the model is of the {organ_name}; choose a model of the {stated}"
        raise RefusalError(segment.name, f"{reason} with --model, or rename it", "another organ")
