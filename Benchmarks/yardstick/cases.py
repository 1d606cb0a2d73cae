"""The labelled scans that the yardstick scores on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ShapePriorLib.geometry.grid import Grid, Volume

# For each value of --set: the directory, the liver's label, and the labels that a mask may leak into.
DATASETS: dict[str, tuple[str, int, list[int]]] = {
    "ct": ("abdomen-ct", 6, [2, 4, 7, 9]),
    "mr": ("abdomen-mr", 1, [2]),
    "liver-ct": ("liver-ct", 1, []),
}
# For each other value of --organ: its bundled model, and its label in each set.
ORGANS = {
    "spleen": ("spleen", {"ct": 1, "mr": 4}),
    "right-kidney": ("kidney", {"ct": 2, "mr": 2}),
    "left-kidney": ("kidney", {"ct": 3, "mr": 3}),
}


@dataclass(frozen=True)
class Case:
    """One patient. `truth` and `neighbours` are boolean masks on the grid of `label_map`; `name` is its file name."""

    name: str
    label_map: sitk.Image
    scan: sitk.Image | None
    truth: np.ndarray
    neighbours: list[np.ndarray]

    @cached_property
    def spacing(self) -> np.ndarray:
        return get_spacing(self.label_map)

    @cached_property
    def intensities(self) -> np.ndarray:
        if self.scan is None:
            raise SystemExit(f"{self.name}: this kind of input needs a scan, and images/ has no file of that name")
        return sitk.GetArrayFromImage(self.scan)

    @property
    def scan_volume(self) -> Volume:
        return Volume(self.intensities, Grid.from_image(self.label_map))


def read_cases(directory: Path, label: int, neighbour_labels: list[int]) -> Iterator[Case]:
    """Yield each case in `directory`/labels that contains `label`, with its scan from `directory`/images if present."""
    for path in sorted((directory / "labels").iterdir()):
        label_map, scan_path = sitk.ReadImage(path), directory / "images" / path.name
        voxels = sitk.GetArrayFromImage(label_map)
        if label in voxels:
            scan = sitk.ReadImage(scan_path) if scan_path.exists() else None
            yield Case(path.name, label_map, scan, voxels == label, [voxels == other for other in neighbour_labels])


def get_spacing(image: sitk.Image) -> np.ndarray:
    """Return the voxel spacing of `image` in millimetres, in [z, y, x] order."""
    return np.array(image.GetSpacing()[::-1])


def convert_to_image(mask: np.ndarray, reference: sitk.Image) -> sitk.Image:
    """Return the boolean `mask` as an 8-bit image with the geometry of `reference`."""
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.CopyInformation(reference)
    return image


def convert_to_mask(image: sitk.Image) -> np.ndarray:
    """Return the foreground of `image` as a boolean array."""
    return sitk.GetArrayFromImage(image) > 0
