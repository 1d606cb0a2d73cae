"""The slices that a report shows of each flagged case."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import ImageColor

import ShapePriorLib as sp
from ShapePriorLib.analysis.overlay import MASK_BIT, REMOVE_BIT, sample_overlay
from ShapePriorLib.geometry.grid import Grid, Region, Volume
from ShapePriorLib.geometry.reflection import reflect_grid
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.reporting.html import MAX_SURFACE_FIGURES
from ShapePriorLib.reporting.overlays import ADD_COLOUR, MASK_COLOUR, REMOVE_COLOUR, plot_overlay

CENTRE = np.array([8.0, -8, 8])  # Left, anterior and superior.


def sample_cube(dimension=3, orientation="LPS", mirrored=False, with_scan=True):
    """Return the overlay of a cube at 100 HU in air, whose corner around `CENTRE` is at 250 HU and to be removed."""
    grid, centre = Grid.from_bounds(np.outer([-19.5, 19.5], np.ones(dimension)), 1), CENTRE[:dimension]
    is_inside = np.abs(grid.compute_positions()).max(axis=-1) < 12
    values = np.where(is_inside, 100 + 150 * (np.abs(grid.compute_positions() - centre).max(axis=-1) < 4), -1000)
    image = Volume(values, grid).to_image()
    image = sitk.DICOMOrient(image, orientation) if dimension == 3 else image
    segment, scan = read_segment(image > 0), Volume.from_image(image)
    if mirrored:
        segment, scan = (replace(item, grid=reflect_grid(item.grid)) for item in (segment, scan))
    correction = sp.Correction("remove", Region.from_mask(scan.voxels > 200), 0.5, centre, "", 1, None, False)
    return sample_overlay(segment, [correction], scan if with_scan else None, centre, mirrored=mirrored)


@pytest.mark.parametrize("options", [{}, {"orientation": "SRA"}, {"mirrored": True}])
def test_slices_follow_the_radiological_convention_and_match_the_scan(options):
    overlay = sample_cube(**options)
    is_removed = overlay.labels & REMOVE_BIT > 0
    offsets = [np.argwhere(plane).mean(axis=0) - len(plane) / 2 for plane in is_removed]
    assert np.sign(offsets).tolist() == [[-1, 1], [-1, 1], [-1, -1]]  # Upper right, upper right and upper left.
    assert np.median(overlay.grey[is_removed]) == 255 and np.median(overlay.grey[overlay.labels == 0]) == 0
    assert np.median(overlay.grey[overlay.labels == MASK_BIT]) == 255 * (100 + 150) // 400


@pytest.mark.parametrize("options", [{}, {"with_scan": False}, {"dimension": 2}])
def test_picture_shows_the_outline_and_only_the_proposed_kind_of_correction(options):
    colours = {colour for _, colour in plot_overlay(sample_cube(**options)).getcolors(2**16)}
    shown = [ImageColor.getrgb(colour) in colours for colour in (MASK_COLOUR, REMOVE_COLOUR, ADD_COLOUR)]
    assert shown == [True, True, False]


def test_report_has_a_picture_for_every_flagged_case(tmp_path):
    findings = [sp.Finding(0.9, "a leak", overlay=sample_cube(2))] * (MAX_SURFACE_FIGURES + 1)
    sp.report(tmp_path / "report.html", findings=[*findings, sp.Finding(None, "unreadable", failed=True)])
    assert (tmp_path / "report.html").read_text().count("<img") == len(findings)
