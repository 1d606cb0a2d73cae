"""A paired organ's model takes either side, or both under one label, and is built from such labels."""

from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.fitting.evidence.clicks import NO_CLICKS
from ShapePriorLib.fitting.painted_planes import Plane, find_painted_planes
from ShapePriorLib.fitting.warped_prior import reflect_model
from ShapePriorLib.geometry.grid import Grid, Region, Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.reflection import reflect_surface
from ShapePriorLib.geometry.sides import SideClassifier
from ShapePriorLib.io.images.dicom.terminology import create_description
from ShapePriorLib.io.images.segment_metadata import Label
from ShapePriorLib.worker.fits import WarmStartCache, propose_completion
from ShapePriorLib.worker.snapshot import SegmentSnapshot

GRID = Grid.from_bounds(np.array([[-170, -70, -90], [170, 70, 90]]), 2.5)
POSITIONS = GRID.compute_positions()
IS_LEFT = POSITIONS[..., 0] > 0


@cache
def load_kidney():
    return sp.load("kidney")


@cache
def make_kidney(side, seed=0, scale=1.0):
    surface = load_kidney().sample("pca", seed)
    surface = surface.with_points(scale * surface.points + [-70, 0, 0])
    return rasterise_surface(surface if side == "right" else reflect_surface(surface), GRID)


def make_ball(centre, radius):
    return np.linalg.norm(POSITIONS - centre, axis=-1) < radius


def keep_slices(mask, indices=(24, 36, 48)):
    return mask & np.isin(np.arange(len(mask)), indices)[:, None, None]


def to_image(voxels):
    return Volume(voxels.astype(np.uint8), GRID).to_image()


def split_voxels(voxels, grid=GRID):
    parts = SideClassifier.from_surface(load_kidney().surface, "right").split_region(Region.from_mask(voxels), grid)
    return {side: part.to_array(tuple(slice(0, n) for n in grid.shape)) for side, part in parts.items()}


@pytest.mark.parametrize(("organ", "code"), [("spleen", "78961009"), ("kidney", "64033007")])
def test_bundled_model_has_a_dicom_code(organ, code):
    pytest.importorskip("highdicom")
    label = Label(value=1, layer=0, name=sp.load(organ).organ_name)
    description = create_description(sitk.Image(1, 1, 1, sitk.sitkUInt8), label)
    assert description.SegmentedPropertyTypeCodeSequence[0].CodeValue == code


@pytest.mark.parametrize("organ", ["spleen", "kidney"])
def test_bundled_model_has_a_card_and_tail_maps(organ):
    model = sp.load(organ)
    assert model.organ_name == organ and organ in model.card and "CC BY-SA" in model.card
    assert model.significance and np.ptp(model.point_q) > 0.2 and 150e3 < model.surface.size < 250e3
    assert model.side == {"spleen": None, "kidney": "right"}[organ]


@pytest.mark.parametrize(
    "make_parts",
    [
        pytest.param(lambda right, left: (right, left), id="whole"),
        pytest.param(lambda right, left: (right, None), id="right only"),
        pytest.param(lambda right, left: (None, left), id="left only"),
        pytest.param(lambda right, left: (None, left & (np.abs(POSITIONS[..., 2]) > 8)), id="two pieces"),
        pytest.param(lambda right, left: (right | make_ball([70, 0, 0], 5), None), id="contralateral speck"),
        pytest.param(lambda right, left: (keep_slices(right), keep_slices(left, [30])), id="slices"),
        pytest.param(lambda right, left: (right, keep_slices(left, [30])), id="one side finished"),
        pytest.param(lambda right, left: (right & (np.abs(POSITIONS[..., 0] + 70) % 15 < 2.5), None), id="sagittal"),
        pytest.param(lambda right, left: (right | make_ball([-45, 0, 20], 65), left), id="tumour past the midline"),
        pytest.param(lambda right, left: (right | make_ball([-120, 0, 0], 35), None), id="lateral tumour"),
        pytest.param(lambda right, left: (right, make_kidney("left", scale=0.4)), id="atrophy"),
        pytest.param(lambda right, left: (right, make_ball([70, 0, -92], 8)), id="tip in the scan"),
    ],
)
def test_each_voxel_goes_to_its_own_side(make_parts):
    parts = zip(("right", "left"), make_parts(make_kidney("right"), make_kidney("left", 1)), strict=True)
    expected = {side: voxels for side, voxels in parts if voxels is not None}
    actual = split_voxels(np.logical_or.reduce(list(expected.values())))
    assert actual.keys() == expected.keys() and all(np.array_equal(actual[side], expected[side]) for side in expected)


@pytest.mark.parametrize("side", ["right", "left"])
def test_tilt_decides_the_side_of_a_cropped_kidney(side):
    organ = Region.from_mask(make_kidney(side))
    assert list(split_voxels(organ.voxels, GRID.crop(organ.box))) == [side]


def test_reflected_model_gives_the_reflected_pose_prior():
    model = load_kidney().get_fitting_model()
    pose, reflected = model.prior.pose, reflect_model(model)
    assert reflected.mean.size == pytest.approx(model.mean.size)
    assert np.array_equal(reflected.prior.pose.coupling, pose.coupling * np.array([-1, -1, 1, 1])[:, None])


def test_refine_corrects_each_side_and_keeps_an_atrophic_kidney():
    truth = make_kidney("right") | make_kidney("left", 1, 0.45)
    result = load_kidney().refine(to_image(truth & ~keep_slices(truth, [36]) | make_ball([-140, 50, 70], 6)))
    repairs = {(c.place.split(",")[0], c.artefact) for c in result.corrections if c.applied}
    assert repairs == {("right kidney", "islands"), ("right kidney", "empty slices"), ("left kidney", "empty slices")}
    refined = sitk.GetArrayFromImage(result.mask) > 0
    assert compute_dice(refined & IS_LEFT, truth & IS_LEFT) > 0.99 and compute_dice(refined, truth) > 0.99
    assert result.volume_after_ml == pytest.approx(refined.sum() * GRID.voxel_size / 1000)


def test_horseshoe_kidney_keeps_its_isthmus():
    isthmus = (np.abs(POSITIONS[..., 0]) < 70) & (np.hypot(POSITIONS[..., 1] + 5, POSITIONS[..., 2] + 30) < 12)
    result = load_kidney().refine(to_image(make_kidney("right") | make_kidney("left") | isthmus))
    assert not result.changed and any("horseshoe" in note for note in result.notes)


def test_refused_side_is_kept_obeys_clicks_and_is_flagged():
    block = (np.abs(POSITIONS - [70, 0, 0]) < [25, 60, 8]).all(axis=-1)
    image, click = to_image(make_kidney("right") | block), [70, 0, 12]
    result = load_kidney().refine(image, inside=[click])
    refined = sitk.GetArrayFromImage(result.mask) > 0
    assert refined[block].all() and result.mask[result.mask.TransformPhysicalPointToIndex(click)]
    assert any(note.startswith("Left kidney: It was left as it is") for note in result.notes)
    (finding,) = sp.check([image], load_kidney())
    assert finding.flagged and finding.reason.startswith("left kidney: ")


def test_check_passes_a_correct_pair():
    (finding,) = sp.check([to_image(make_kidney("right") | make_kidney("left", 1))], load_kidney())
    assert not finding.flagged


def test_refine_tries_the_other_side_if_the_position_misleads():
    result = load_kidney().refine(to_image(np.roll(make_kidney("right"), 56, axis=2)))
    assert result.suspected_defect is None and not result.changed


def test_bulging_cyst_is_not_removed_by_its_edge_with_the_parenchyma():
    kidney = make_kidney("right")
    cyst = make_ball(POSITIONS[kidney][POSITIONS[kidney][:, 0].argmin()] - [4, 0, 0], 14) & ~kidney
    values = np.select([kidney, cyst], [220, 0], -100) + np.random.default_rng(0).normal(0, 60, GRID.shape)
    result = load_kidney().refine(to_image(kidney | cyst), Volume(values.astype(np.float32), GRID).to_image())
    assert result.list_regions("remove", applied=False) and sitk.GetArrayFromImage(result.mask)[cyst].all()


def test_hollow_renal_sinus_is_not_flagged():
    model = load_kidney()
    hilum = model.mean[model.hierarchy.residual.point_terms.scale[:, 0, 0].argmax()]
    kidney = rasterise_surface(model.surface, GRID)
    assert (kidney & (sinus := make_ball(hilum, 17))).sum() > 0.04 * kidney.sum()
    assert not sp.check([to_image(kidney & ~sinus)], model)[0].flagged


def test_slices_cut_by_the_side_of_the_image_are_read_as_axial():
    paint = np.zeros((20, 40, 12), bool)
    paint[[5, 10, 15], 5:35, 6:] = True
    grid = Grid(paint.shape, np.zeros(3), np.diag([5.0, 1, 1])[:, ::-1])
    assert find_painted_planes(Region.from_mask(paint), grid) == [Plane(0, 5), Plane(0, 10), Plane(0, 15)]


def test_complete_takes_a_massively_enlarged_spleen():
    spleen = sp.load("spleen")
    surface = spleen.surface.with_points(2.2 * spleen.mean)
    grid = Grid.from_bounds(surface.points, 5, 20)
    truth = rasterise_surface(surface, grid)
    completion = spleen.complete(Volume(keep_slices(truth, range(8, len(truth), 9)), grid).to_image())
    assert compute_dice(sitk.GetArrayFromImage(completion.mask), truth) > 0.9


def test_worker_completes_both_sides_from_different_slices():
    right, left = make_kidney("right"), make_kidney("left", 1)
    paint = keep_slices(right) | keep_slices(left, (22, 33, 46))
    snapshot = SegmentSnapshot("kidneys", GRID, Region.from_mask(paint))
    proposal = propose_completion(load_kidney(), snapshot, None, WarmStartCache(), NO_CLICKS)
    completed = paint | proposal.merge_regions("add").to_array(tuple(slice(0, n) for n in GRID.shape))
    assert compute_dice(completed & ~IS_LEFT, right) > 0.9 and compute_dice(completed & IS_LEFT, left) > 0.9
    assert proposal.interval_ml[0] < (right | left).sum() * GRID.voxel_size / 1000 < proposal.interval_ml[1]


def test_complete_extends_a_grid_cropped_to_the_paint_of_both_sides():
    truth = make_kidney("right") | make_kidney("left", 1)
    paint = Region.from_mask(keep_slices(truth))
    completion = load_kidney().complete(paint.to_volume(GRID).to_image())
    assert compute_dice(Volume.from_image(completion.mask).resample_to(GRID).voxels > 0.5, truth) > 0.9


@pytest.mark.usefixtures("short_rbm_training")
def test_build_splits_labels_by_side_and_counts_each_patient_once():
    masks = [to_image(make_kidney("right", seed) | make_kidney("left", 10 + seed)) for seed in range(3)]
    cohort = sp.correspond([*masks, to_image(make_kidney("left", 3))], points=150)
    names = [f"case {number}{suffix}" for number in (1, 2, 3) for suffix in ("", " (other side)")]
    assert cohort.names == [*names, "case 4 (other side)"] and not cohort.failures
    assert [cohort.surface(index).points[:, 0].mean() > 0 for index in range(7)] == [False, True] * 3 + [True]
    model = sp.learn(cohort)
    assert (model.side, model.cases, model.patients) == ("right", 7, 4)
    extended = sp.extend(cohort, [to_image(make_kidney("right", 4) | make_kidney("left", 5))])
    assert [case.mirrored for case in extended.cases[7:]] == [False, True]


def test_other_side_label_gives_a_paired_cohort():
    masks = [to_image(2 * make_kidney("right", seed) + 3 * make_kidney("left", 10 + seed)) for seed in range(2)]
    assert sp.correspond(sp.mirror(masks, 3, other_side=2), points=100).side == "left"
