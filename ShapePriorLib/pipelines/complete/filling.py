"""Labelling the unpainted voxels of a partly painted organ with the U-Net."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...fitting.evidence.intensity import IntensityEvidence
from ...fitting.fitting_model import FittingModel
from ...fitting.free_form import fit_free_form
from ...fitting.paint.sections import Sections
from ...fitting.painted_planes import Plane
from ...geometry.grid import Region, Volume
from ...io.images.segment import Segment
from ...networks.completion_unet import load_completion_unet
from ...networks.unet_input import PAINT_CHANNELS, UNetInput
from .slice_fit import FINE_SCHEDULE, SCAN_SCHEDULE, SliceFit

FAT_TOLERANCE = 0.5  # Working voxels by which raters overlap the surrounding fat.
UNPAINTED_PRIOR_WEIGHT = 5  # Keeps the network near the fit when it has no finished slice.
MIN_REMAINDER_FRACTION = 0.004  # Of the organ. With less beyond a painted block, the block is the organ's end.


def build_unet_input(model: FittingModel, fitted: SliceFit) -> UNetInput:
    """Return the network's input, after adding free-form detail to `fitted`, the fit of `model`."""
    schedule = SCAN_SCHEDULE if fitted.intensity else FINE_SCHEDULE
    surface = fit_free_form(model.prior.residual, fitted.evidence, fitted.fit, schedule[-1].search_radius)
    planes = [plane for plane in fitted.contours.planes if plane not in fitted.contours.partial_planes]
    return UNetInput.from_surface(surface, fitted.sections.region, fitted.sections.grid, planes, fitted.intensity)


def predict_organ_logits(inputs: UNetInput, intensity: IntensityEvidence | None) -> Volume:
    """Return the network's organ logits for `inputs`, made negative wherever `intensity` shows fat or air."""
    has_paint = inputs.channels[..., PAINT_CHANNELS].any()
    logits = load_completion_unet().predict_logits(inputs, 0 if has_paint else UNPAINTED_PRIOR_WEIGHT)
    if intensity is None:
        return logits
    distance = intensity.soft_tissue_distance.resample_to(inputs.grid, None).voxels / np.float32(intensity.spacing)
    return Volume(np.minimum(logits.voxels, 4 * (distance + FAT_TOLERANCE)), inputs.grid)


def exclude_finished_block(logits: Volume, sections: Sections, finished_planes: Sequence[Plane]) -> Volume:
    """Return `logits` such that nothing is added to a block of `finished_planes` along axis 0 of rotated `sections`."""
    finished, grid = set(finished_planes), sections.grid
    interior = [p.number for p in finished if p.axis == 0 and finished.issuperset(map(p.offset_by, (1, 2, 3)))]
    if not interior:
        return logits
    numbers = np.rint(grid.to_index(logits.grid.compute_positions())[..., 0])
    core = ndimage.binary_erosion(sections.region.to_volume(grid).threshold_on(logits.grid, 0.5))
    is_excluded = (np.isin(numbers, interior) | (numbers < min(interior))) & ~core
    return Volume(np.where(is_excluded, -np.abs(logits.voxels), logits.voxels), logits.grid)


def fill_unpainted_slices(segment: Segment, logits: Volume, finished_planes: Sequence[Plane]) -> Region:
    """Return the background voxels of `segment` with positive `logits`, except those on `finished_planes`."""
    predicted, finished = Region.from_mask(logits.voxels > 0), set(finished_planes)
    box = segment.grid.find_enclosing_box(logits.grid.crop(predicted.box).corners, logits.grid.spacing[0] / 2)
    grid, size = segment.grid.crop(box), predicted.voxel_count * logits.grid.voxel_size
    added = logits.threshold_on(grid, 0, -1) & segment.find_addable(box)
    for plane in finished_planes:
        slices, index = np.moveaxis(added, plane.axis, 0), plane.number - box[plane.axis].start
        if 0 <= index < len(slices):
            slices[index] = False
        for side, remainder in ((-1, slices[: max(index, 0)]), (1, slices[max(index + 1, 0) :])):
            is_in_block = finished.issuperset(plane.offset_by(-side * steps) for steps in (1, 2, 3))
            is_block_end = is_in_block and plane.offset_by(side) not in finished
            if is_block_end and np.count_nonzero(remainder) * grid.voxel_size < MIN_REMAINDER_FRACTION * size:
                remainder[:] = False
    return Region.from_mask(added, box)
