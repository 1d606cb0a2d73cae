"""One organ in a label map, and edits to it that preserve all other labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk

from ...arrays import Array, Box
from ...geometry.grid import Grid, Region
from ..atomic import FilePath
from .dicom.seg_writing import write_seg
from .files import InputImage, write_image
from .formats import DICOM_SUFFIXES, get_image_suffix
from .segment_metadata import Label, read_named_labels, reset_extent
from .voxels import copy_image, copy_metadata, get_array_view


@dataclass(frozen=True, eq=False, repr=False)
class Segment:
    """The `organ`, which is the union of the selected `labels`, on the `grid` of the whole label map.

    `layers` (*grid.shape, L) is a view of the voxels of `source`; L exceeds 1 only for a layered segmentation. With
    `has_fixed_grid`, no result may be on a larger grid. In a DICOM SEG, `organ_name` names the first label if it has no
    name. Create a Segment with `read_segment`.
    """

    source: InputImage
    layers: Array
    grid: Grid
    labels: tuple[Label, ...]
    organ: Region
    has_fixed_grid: bool = False
    organ_name: str = ""

    def __repr__(self) -> str:
        return f"<Segment {', '.join(map(str, self.labels))} of {self.name}>"

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def label_text(self) -> str:
        """The values of the labels, such as "1+2"."""
        return "+".join(str(label.value) for label in self.labels)

    def find_voxels(self, label: Label) -> Region:
        """Return the voxels of the organ that have `label`."""
        box = self.organ.box
        return Region.from_mask(
            self.organ.voxels & (round_labels(self.layers[box][..., label.layer]) == label.value), box
        )

    def find_occupant(self, indices: Array) -> int:
        """Return the commonest label value at the grid's `indices` (S, d), which must be labelled."""
        values, counts = np.unique(round_labels(self.layers[tuple(indices.T)]).max(axis=1), return_counts=True)
        return int(values[counts.argmax()])

    def find_addable(self, box: Box) -> Array:
        """Return a boolean array of the shape of `box`, true where a voxel may be added to the organ.

        These are background voxels, and voxels of other layers' segments that already overlap the organ.
        """
        block = round_labels(self.layers[box])
        is_free = block[..., self.labels[0].layer] == 0
        for layer, overlapping in self._overlapping_values.items():
            is_free &= np.isin(block[..., layer], overlapping)
        return is_free

    def find_removable(self, box: Box) -> Array:
        """Return a boolean array of the shape of `box`, true where the first label is the only selected one."""
        block = round_labels(self.layers[box])
        first, *others = self.labels
        is_removable = block[..., first.layer] == first.value
        for other in others:
            if other.layer != first.layer:
                is_removable &= block[..., other.layer] != other.value
        return is_removable

    def apply_edits(self, added: list[Region], removed: list[Region]) -> sitk.Image:
        """Return a copy of the label map with `added` set to the first label, and `removed` set to background.

        Only addable and removable voxels change. The grid, data type, metadata, other labels and other layers are
        preserved, except that the grid grows to hold an added region that reaches beyond it.
        """
        if (widths := self.measure_overhang(added)).any():
            added, removed = ([region.translate(widths[:, 0]) for region in regions] for regions in (added, removed))
            return self.pad(widths).apply_edits(added, removed)
        image = copy_image(self.source.image)
        for region in added:
            self.paint_region(image, Region(region.box, region.voxels & self.find_addable(region.box)))
        for region in removed:
            self.paint_region(image, Region(region.box, region.voxels & self.find_removable(region.box)), erase=True)
        return image

    def measure_overhang(self, regions: Iterable[Region]) -> Array:
        """Return the voxels (d, 2) by which the boxes of `regions` reach beyond each end of each axis of the grid."""
        widths = np.zeros((self.grid.dimension, 2), int)
        for region in (region for region in regions if region.voxels.size):
            sides = zip(region.box, self.grid.shape, strict=True)
            widths = np.maximum(widths, [(-side.start, side.stop - count) for side, count in sides])
        return widths

    def paint_region(self, image: sitk.Image, region: Region, *, erase: bool = False) -> None:
        """Set `region` to the first label, or with `erase` to background, in `image`, a copy of the label map."""
        first = self.labels[0]
        if not erase:
            reset_extent(image, first)
        layer = get_array_view(image, writable=True).reshape(self.layers.shape)[..., first.layer]
        layer[region.box][region.voxels] = 0 if erase else first.value

    def with_image(self, image: sitk.Image, organ: Region) -> Self:
        """Return the segment whose voxels are `organ` in `image`, an edited copy of the label map."""
        layers = get_array_view(image).reshape(self.layers.shape)
        return replace(self, source=replace(self.source, image=image), layers=layers, organ=organ)

    def pad(self, widths: Array) -> Self:
        """Return the segment with `widths` (d, 2) background voxels before and after each array axis of its grid."""
        layers, start = np.pad(self.layers, [*widths, (0, 0)]), widths[:, 0]
        grid = Grid(layers.shape[:-1], self.grid.to_world(-start), self.grid.steps)
        original, is_layered = self.source.image, layers.shape[-1] > 1
        image = sitk.GetImageFromArray(layers if is_layered else layers[..., 0], isVector=is_layered)
        image.SetOrigin(grid.origin.tolist())
        image.SetSpacing(original.GetSpacing())
        image.SetDirection(original.GetDirection())
        copy_metadata(original, image)
        for label in read_named_labels(image, self.name):
            reset_extent(image, label)
        source = replace(self.source, image=image, header=None)  # A NIfTI header describes the old grid.
        return replace(self, source=source, layers=layers, grid=grid, organ=self.organ.translate(start))

    def save_image(
        self, image: sitk.Image, path: FilePath, organs: Sequence[Self] = (), *, automatic: bool = False
    ) -> None:
        """Write `image`, from `apply_edits`, to `path` atomically, with the input's NIfTI header or NRRD unit.

        A DICOM SEG marks the `organs`, by default this one, as `automatic` or else as semi-automatic.
        """
        if get_image_suffix(path) in DICOM_SUFFIXES:
            labels = (replace(o.labels[0], name=o.labels[0].name or o.organ_name) for o in organs or [self])
            write_seg(image, path, self.source.dicom, *labels, automatic=automatic)
        else:
            header = self.source.header if image.GetSize() == self.source.image.GetSize() else None
            write_image(image, path, header, self.source.length_unit)

    @cached_property
    def _overlapping_values(self) -> dict[int, Array]:
        """For each other layer, 0 and the values of its unselected segments that overlap the organ."""
        block, values = round_labels(self.layers[self.organ.box]), {}
        for layer in set(range(block.shape[-1])) - {self.labels[0].layer}:
            selected = [label.value for label in self.labels if label.layer == layer]
            values[layer] = np.setdiff1d(np.union1d(block[..., layer][self.organ.voxels], [0]), selected)
        return values


def round_labels(voxels: Array) -> Array:
    """Round floating-point `voxels` of any shape. Labels scaled by a NIfTI header are only nearly integers."""
    return np.rint(voxels) if voxels.dtype.kind == "f" else voxels
