"""The result of segmenting an image."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..arrays import Array
from ..geometry.grid import Grid, Region, Volume
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.images.files import InputImage
from ..io.images.segment import Segment
from ..io.images.segment_metadata import Label
from ..io.images.voxels import get_array_view
from ..io.outputs import check_distinct
from .result import WarmStart, compute_volume_ml


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The `organ` on `grid`, its fitted `surface` with `support` (N,) from 0 to 1, and `notes`.

    `interval_ml` is a 90% interval for the volume, if a CT network found the organ. `start` speeds up the next call on
    the same image. `source` is the image as it was read, or None if it was a `Volume`.
    """

    source: InputImage | None
    grid: Grid
    organ: Region
    surface: Surface
    support: Array
    notes: tuple[str, ...]
    interval_ml: tuple[float, float] | None
    start: WarmStart
    input_files: tuple[Path, ...] = field(default=(), kw_only=True)
    organ_name: str = field(default="", kw_only=True)

    @cached_property
    def mask(self) -> sitk.Image:
        """1 inside the organ and 0 elsewhere, on the image's grid."""
        voxels = np.zeros(self.grid.shape, np.uint8)
        voxels[self.organ.box] = self.organ.voxels
        if not self.source:
            return Volume(voxels, self.grid).to_image()
        mask = sitk.GetImageFromArray(voxels.reshape(self.source.image.GetSize()[::-1]), isVector=False)
        mask.CopyInformation(self.source.image)
        return mask

    @property
    def volume_ml(self) -> float:
        """The organ's volume, or in 2D its area in mm² / 1,000."""
        return compute_volume_ml(self.organ, self.grid)

    def save(self, path: FilePath) -> None:
        """Write the mask to `path` as unsigned bytes, keeping the rest of a NIfTI input's header, or as a DICOM SEG.

        An existing file is replaced only if it is a label map, and not one of the `input_files`.
        """
        check_distinct([path], self.input_files)
        self.to_segment().save_image(self.mask, path, automatic=True)

    def to_segment(self) -> Segment:
        """Return the organ as label 1 of `mask`, with the image's header and DICOM references."""
        source = self.source or InputImage("the image", self.mask)
        header = source.header and source.header.replace_fields(datatype=2, bitpix=8, slope=1, intercept=0)
        layers = get_array_view(self.mask).reshape(*self.grid.shape, 1)
        source = replace(source, image=self.mask, header=header)
        return Segment(source, layers, self.grid, (Label(1),), self.organ, organ_name=self.organ_name)
