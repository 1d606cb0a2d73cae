"""The cohorts of the bundled spleen and kidney. Each data set needs a correction of its own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.cohort import Cohort
from ShapePriorLib.geometry.alignment import align_shapes, fit_pose
from ShapePriorLib.geometry.masks import find_truncating_faces
from ShapePriorLib.geometry.sides import SideClassifier
from ShapePriorLib.io.cases.discovery import CaseSource, find_cases
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX

from .data import DATA_DIRECTORY

POINT_COUNT = 1000  # About 4 mm apart on these organs, which is twice as fine as the liver's 1,300.
ORIGINAL_SPLEENS = range(10, 22)  # The other cases were rebuilt from aligned meshes.
KIDNEY_DIRECTORY, KIDNEY_LABELS = DATA_DIRECTORY / "kidney", [1, 2, 3]  # The kidney, tumours and cysts.
MAX_LESION_FRACTION = 0.125


def make_spleen_cohort() -> Cohort:
    """Return the cohort of spleens, with the rebuilt cases rotated as one to the mean orientation of the originals."""
    cohort = sp.correspond(DATA_DIRECTORY / "spleen", 1, POINT_COUNT)
    is_original = np.array([int(Path(name).name.removeprefix("spleen_")) in ORIGINAL_SPLEENS for name in cohort.names])
    rebuilt, original = (align_shapes(cohort.points[group]).mean(axis=0) for group in (~is_original, is_original))
    rotated = fit_pose(rebuilt, original, scale=False)(cohort.points)
    return replace(cohort, points=np.where(is_original[:, None, None], cohort.points, rotated))


def make_kidney_cohort() -> Cohort:
    """Return the screened cohort of whole kidneys without a large lesion, with the left ones mirrored."""
    return replace(sp.screen(sp.correspond(list(_select_healthy_kidneys()), None, POINT_COUNT)), side="right")


def _select_healthy_kidneys() -> Iterator[CaseSource]:
    for case in find_cases(KIDNEY_DIRECTORY):
        segment = case.read_segment(KIDNEY_LABELS)
        classifier = SideClassifier.from_pair(segment.organ, segment.grid)
        for side, organ in classifier.split_region(segment.organ, segment.grid).items() if classifier else ():
            lesion_fraction = np.mean(segment.layers[organ.box][organ.voxels] != KIDNEY_LABELS[0])
            if lesion_fraction < MAX_LESION_FRACTION and not find_truncating_faces(organ, segment.grid):
                name = case.name + OTHER_SIDE_SUFFIX * (side == "left")
                yield CaseSource(name, replace(segment, organ=organ), mirrored=side == "left")
