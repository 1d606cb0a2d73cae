"""A thin part that a case's surface omits is reported in the case's notes."""

import numpy as np
import SimpleITK as sitk
from saving import make_image_like
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.correspondence.grooming import groom_mask
from ShapePriorLib.geometry.grid import Grid, Region


def test_a_protrusion_that_the_surface_omits_is_noted(cohort):
    organ = make_organ(50)
    voxels = sitk.GetArrayFromImage(organ)
    voxels[24:36, 30:62, 30] = 1
    extended = sp.extend(cohort, [make_image_like(organ, voxels)])
    assert [any("omits thin parts" in note for note in case.notes) for case in extended.cases] == [False] * 12 + [True]


def test_a_protrusion_thinner_than_the_working_grid_is_noted():
    y, x = np.indices((1200, 1200))
    grid, disc = Grid((1200, 1200), np.zeros(2), np.eye(2)[::-1]), np.hypot(y - 400, x - 400) < 390
    spikes = (y % 40 == 0) & (abs(y - 400) < 200) & (x > 400) & (x < 1190)
    assert not groom_mask(Region.from_mask(disc), grid).notes
    (note,) = groom_mask(Region.from_mask(disc | spikes), grid).notes
    assert note.startswith("dropped thin parts of 3")
