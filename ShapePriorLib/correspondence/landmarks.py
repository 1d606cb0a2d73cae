"""A patient's named landmarks, from a file or from the other structures in the label map."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry.grid import Volume
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource
from ..io.cases.pairing import find_landmark_files
from ..io.images.formats import get_stem
from ..io.images.segment import Segment, round_labels
from ..io.images.segment_metadata import read_named_labels
from ..io.tables.landmarks import Landmarks, read_landmarks
from ..io.text import normalise_name

type LandmarkSource = FilePath | Landmarks
type NamedPoints = Mapping[str, Array]
"""LPS points (3,) by name."""


def read_named_points(source: LandmarkSource) -> NamedPoints:
    """Return the defined landmarks of `source` by name, ignoring letter case and Slicer's default name prefix."""
    landmarks = source if isinstance(source, Landmarks) else read_landmarks(source)
    # Slicer names the points of the list "patient7" patient7-1, patient7-2 and so on.
    prefix = normalise_name(Path(landmarks.name).name.partition(".")[0]) + "-"
    names = [normalise_name(label) for label in landmarks.labels]
    names = [name.removeprefix(prefix) if name.removeprefix(prefix).isdecimal() else name for name in names]
    defined = [row for row in zip(names, landmarks.points, landmarks.is_defined, strict=True) if row[0] and row[2]]
    for name, count in Counter(name for name, _, _ in defined).items():
        if count > 1:
            raise ShapePriorError(f"{landmarks.name}: has {count} landmarks called {name!r}; names must differ")
    return {name: point for name, point, _ in defined}


def read_segment_landmarks(segment: Segment, source: LandmarkSource) -> NamedPoints:
    """Return the landmarks for `segment`, as `read_named_points` does.

    If `source` is a directory, read the file in it that is named after the segment's file or parent directory.
    """
    if isinstance(source, Landmarks) or not Path(source).is_dir():
        return read_named_points(source)
    (pairing,) = find_landmark_files([CaseSource(get_stem(segment.name), segment.name)], source)
    if isinstance(pairing, ShapePriorError):
        raise ShapePriorError(f"{segment.name}: {pairing}")
    return read_named_points(pairing)


def compute_structure_centres(segment: Segment) -> NamedPoints:
    """Return the LPS centroid of every other structure in the label map of `segment`, by segment name or label value.

    Structures that touch the image border are omitted, because their centroids depend on the field of view.
    """
    names = {(entry.layer, entry.value): entry.name for entry in read_named_labels(segment.source.image, segment.name)}
    organ_labels, centres = {(label.layer, label.value) for label in segment.labels}, {}
    for layer in range(segment.layers.shape[-1]):
        voxels, stats = round_labels(segment.layers[..., layer]), sitk.LabelShapeStatisticsImageFilter()
        stats.ComputePerimeterOff()
        stats.Execute(Volume(voxels.astype(np.int32) if voxels.dtype.kind == "f" else voxels, segment.grid).to_image())
        for value in stats.GetLabels():
            if (layer, value) not in organ_labels and not stats.GetNumberOfPixelsOnBorder(value):
                name = names.get((layer, value)) or f"label {value}"
                centres[normalise_name(name)] = np.array(stats.GetCentroid(value))
    return centres
