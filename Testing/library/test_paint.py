"""Completing synthetic livers from paint that is not a few exact slices, and from inputs that do not match."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_image_like
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, Volume, compute_dice
from ShapePriorLib.synthetic import add_gap, generate_scan, keep_slices

get_voxels = sitk.GetArrayFromImage
SPACING = 3  # Of `truth`, in millimetres.


def compute_heights(organ, direction):
    """Return each voxel's height in voxels above the centroid of `organ`, along the array `direction`."""
    offsets = np.moveaxis(np.indices(organ.shape), 0, -1) - ndimage.center_of_mass(organ)
    return offsets @ direction / np.linalg.norm(direction)


def compute_depths(slices):
    """Return each voxel's distance in voxels from the contour of its own axial slice."""
    return np.array([ndimage.distance_transform_edt(section) for section in slices])


def paint_tilted(organ, slices):
    return organ & np.isin(np.rint(compute_heights(organ, [1, 0.15, 0.1])), [-18, -6, 6, 16])


def paint_rotated_cross(organ, slices):
    directions = [2, 2, -1], [2, -1, 2], [-1, 2, 2]
    return organ & np.any([np.abs(compute_heights(organ, direction)) < 0.5 for direction in directions], axis=0)


def paint_with_sphere_brush(organ, slices):
    return ndimage.distance_transform_edt(compute_depths(slices) <= 3) <= 3


def paint_outlines_with_gaps(organ, slices):
    outlines = slices & (compute_depths(slices) <= 1.5)
    outlines[:, round(ndimage.center_of_mass(organ)[1])] = False
    return outlines


def paint_scribbles(organ, slices):
    _, y, x = np.indices(organ.shape)
    return (compute_depths(slices) > 2) & ((y + 4 * np.sin(x / 5)) % 9 < 2)


def paint_fragment(organ, slices):
    heights = compute_heights(organ, [-1, 0.5, -1]) + np.sin(np.indices(organ.shape)[1] / 3)
    return organ & (heights < np.percentile(heights[organ], 75))


@pytest.mark.parametrize(
    ("paint", "min_dice", "note"),
    [
        (paint_tilted, 0.92, "4 oblique slices"),
        (paint_rotated_cross, 0.9, "3 oblique slices"),
        (paint_with_sphere_brush, 0.91, "4 slices painted with a sphere brush"),
        (paint_outlines_with_gaps, 0.92, "outlines on 4 slices"),
        (paint_scribbles, 0.85, "scribbles on 4 slices"),
        (paint_fragment, 0.93, "fragment"),
    ],
)
def test_any_paint_is_kept_and_completed(liver, truth, painted, paint, min_dice, note):
    organ = get_voxels(truth) > 0
    voxels = paint(organ, get_voxels(painted) > 0)
    actual = liver.complete(make_image_like(truth, voxels.astype(np.uint8)))
    mask, (low, high) = get_voxels(actual.mask) > 0, actual.interval_ml
    assert note in actual.notes[0] and mask[voxels].all()
    assert compute_dice(mask, organ) > min_dice and low < organ.sum() * SPACING**3 / 1000 < high
    assert mask[ndimage.binary_erosion(organ, iterations=8)].mean() > 0.995


@pytest.mark.parametrize("has_scan", [False, True])
def test_slices_that_agree_on_a_part_give_that_part(any_liver, truth, scan, has_scan):
    organ = get_voxels(truth) > 0
    heights = compute_heights(organ, [0, 0, 1])
    part = organ & (heights < np.percentile(heights[organ], 50))
    actual = any_liver.complete(
        keep_slices(make_image_like(truth, part.astype(np.uint8)), 4), scan if has_scan else None
    )
    assert len(actual.painted) == 4 and get_voxels(actual.mask).sum() == pytest.approx(part.sum(), rel=0.1)


@pytest.mark.parametrize("shift", [(9, 0, 0), (0, 0, -20)])
def test_a_shifted_scan_is_not_used(any_liver, painted, completion, scan, shift):
    volume = Volume.from_image(scan)
    actual = any_liver.complete(painted, replace(volume, grid=replace(volume.grid, origin=volume.grid.origin + shift)))
    assert "not used" in actual.notes[0] and np.array_equal(get_voxels(actual.mask), get_voxels(completion.mask))


@pytest.mark.parametrize(("suffix", "has_scan"), [(".nii.gz", False), (".nrrd", True)])
def test_a_mask_cropped_to_its_paint_is_completed_on_a_larger_grid(
    liver, truth, painted, scan, tmp_path, suffix, has_scan
):
    box = ndimage.find_objects(get_voxels(painted))[0]
    sitk.WriteImage(painted[box[::-1]], tmp_path / f"cropped{suffix}")
    actual = liver.complete(tmp_path / f"cropped{suffix}", scan if has_scan else None)
    actual.save(tmp_path / f"whole{suffix}")
    restored = Volume.from_image(sitk.ReadImage(tmp_path / f"whole{suffix}")).resample_to(Grid.from_image(truth))
    assert "larger grid" in actual.notes[0] and np.all(restored.voxels[get_voxels(painted) > 0] > 0.99)
    assert compute_dice(restored.voxels > 0.5, get_voxels(truth)) > 0.93


@pytest.mark.parametrize("has_scan", [False, True])
def test_a_solid_with_a_rounded_gap_is_completed(liver, truth, scan, has_scan):
    actual = liver.complete(add_gap(truth, relative_radius=0.6), scan if has_scan else None)
    low, high = actual.interval_ml
    assert compute_dice(get_voxels(actual.mask) > 0, get_voxels(truth) > 0) > 0.98
    assert low < get_voxels(truth).sum() * SPACING**3 / 1000 < high


def test_a_rounded_resection_cavity_in_the_scan_is_not_filled(liver, truth):
    remnant = add_gap(truth, relative_radius=0.6)
    assert not liver.complete(remnant, generate_scan(remnant)).changed


def test_a_grid_that_ends_with_its_scan_is_kept(any_liver, painted, scan, completion):
    stop = completion.painted[-1].index + 1
    actual = any_liver.complete(painted[:, :, :stop], scan[:, :, :stop])
    assert actual.mask.GetSize()[2] == stop and "beyond the edge" in actual.notes[0]


def test_a_label_that_fills_the_unpainted_slices_is_named(liver, painted):
    voxels = get_voxels(painted)
    voxels[~voxels.any(axis=(1, 2))] = 7
    with pytest.raises(sp.ShapePriorError, match="under other labels, mostly 7"):
        liver.complete(make_image_like(painted, voxels), label=1)
