"""Normalising bodies by landmarks, and refining with such a model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.building.pipeline import build_model
from ShapePriorLib.cli import main
from ShapePriorLib.cohort import Failure
from ShapePriorLib.correspondence.frame import Frame
from ShapePriorLib.correspondence.landmarks import compute_structure_centres, read_named_points
from ShapePriorLib.correspondence.warping import Warp
from ShapePriorLib.fitting.warped_prior import warp_model_to_patient
from ShapePriorLib.geometry.alignment import align_to_mean
from ShapePriorLib.geometry.grid import Grid, Volume
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.tables.landmarks import Landmarks

RIBS = np.array([(x, y, z) for x in (-34, 46) for y in (-34, 34) for z in (-36, 36)] + [(0, 36, 0), (5, -36, 0)], float)
NAMES = tuple(f"Rib {number}" for number in range(len(RIBS)))


def make_body_transform(seed):
    """Return the random linear transform (3, 3) of the patient's body."""
    return np.eye(3) + np.random.default_rng(seed).normal(0, 0.1, (3, 3))


def make_landmarks(seed, missing=()):
    """Return the patient's landmarks in random order, so that they can only be matched by name."""
    kept = [index for index in np.random.default_rng(seed).permutation(len(RIBS)) if index not in missing]
    return Landmarks(f"p{seed}.mrk.json", tuple(NAMES[index] for index in kept), RIBS[kept] @ make_body_transform(seed))


def make_label_map(seed):
    """Return a label map with the organ as label 1, and a small block for each rib."""
    organ = Volume.from_image(make_organ(seed, spacing=2.5))
    voxels = organ.voxels.copy()
    for value, index in enumerate(np.rint(organ.grid.to_index(RIBS)).astype(int), 2):
        voxels[tuple(slice(i - 1, i + 2) for i in index)] = value
    grid = Grid(
        organ.grid.shape, organ.grid.origin @ make_body_transform(seed), organ.grid.steps @ make_body_transform(seed)
    )
    return Volume(voxels, grid).to_image()


def write_markups(landmarks, path):
    points = [{"label": name, "position": list(p)} for name, p in zip(landmarks.labels, landmarks.points, strict=True)]
    path.write_text(json.dumps({"markups": [{"coordinateSystem": "LPS", "controlPoints": points}]}))


def compute_dispersion(shapes):
    return np.linalg.norm(shapes - shapes.mean(axis=0), axis=2).mean()


@pytest.fixture(scope="module")
def transformed_cohort(cohort):
    return replace(
        cohort, points=np.array([points @ make_body_transform(seed) for seed, points in enumerate(cohort.points)])
    )


@pytest.fixture(scope="module")
def landmarks_by_case(transformed_cohort):
    return {name: make_landmarks(seed, missing=[seed]) for seed, name in enumerate(transformed_cohort.names)}


@pytest.fixture(scope="module")
def normalised_model(transformed_cohort, landmarks_by_case):
    return sp.learn(sp.normalise(transformed_cohort, landmarks_by_case))


@pytest.mark.parametrize("seed", range(5))
def test_warp_interpolates_landmarks_and_is_invertible(seed):
    rng = np.random.default_rng(seed)
    moving = RIBS @ make_body_transform(seed) + rng.normal(0, 3, RIBS.shape) + 500
    warp, points = Warp.from_point_pairs(moving, RIBS), rng.uniform(-40, 40, (50, 3))
    assert np.allclose(warp(moving), RIBS, atol=1e-3)
    assert np.allclose(warp.deform_points(warp.invert_deformation(points)), points, atol=0.02)


def test_frame_tolerates_missing_landmarks_and_ignores_rare_ones():
    patients = [{n: p + 100 * k for n, p in zip(NAMES, RIBS, strict=True) if n != NAMES[k]} for k in range(5)]
    patients[0]["Mole"] = np.zeros(3)
    frame = Frame.from_landmarks(patients)
    assert frame.names == NAMES
    assert np.allclose(frame.points - frame.points[0], RIBS - RIBS[0], atol=1e-6)


def test_names_ignore_case_and_slicers_default_prefix_but_must_differ():
    assert set(read_named_points(Landmarks("a/P7.mrk.json", ("P7-1", "Navel "), np.eye(3)[:2]))) == {"1", "navel"}
    with pytest.raises(sp.ShapePriorError, match="2 landmarks called 'navel'"):
        read_named_points(Landmarks("a", ("navel", "Navel"), np.eye(3)[:2]))


def test_normalisation_removes_the_body_transform(cohort, transformed_cohort, landmarks_by_case):
    shapes = sp.normalise(transformed_cohort, landmarks_by_case).shapes
    assert compute_dispersion(shapes - cohort.points) < 0.15 * compute_dispersion(
        transformed_cohort.points - cohort.points
    )
    assert np.allclose(shapes.mean(axis=(0, 1)), 0)


def test_cases_with_invalid_landmarks_are_excluded_individually(transformed_cohort, landmarks_by_case):
    absent, incomplete, rotated, swapped = transformed_cohort.names[:4]
    inputs = {name: landmarks for name, landmarks in landmarks_by_case.items() if name != absent}
    inputs[incomplete] = make_landmarks(1, missing=range(3, 10))
    inputs[rotated] = replace(make_landmarks(2), points=(make_landmarks(2).points + 60) * [-1, -1, 1])
    inputs[swapped] = Landmarks("", (*NAMES[:8], NAMES[9], NAMES[8]), RIBS @ make_body_transform(3))
    normalised = sp.normalise(transformed_cohort, inputs)
    reasons = {failure.name: failure.reason for failure in normalised.cohort.failures}
    assert len(normalised.shapes) == len(normalised.cohort.cases) == 8
    assert "no landmark file" in reasons[absent] and "3 of the 10" in reasons[incomplete]
    assert "RAS" in reasons[rotated] and "swapped" in reasons[swapped]


def test_truncated_structures_are_not_landmarks():
    label_map = make_label_map(0)
    points = compute_structure_centres(read_segment(label_map, 1))
    assert np.allclose([points[f"label {value}"] for value in range(2, 12)], RIBS @ make_body_transform(0), atol=2)
    assert len(points) == 10 and len(compute_structure_centres(read_segment(label_map[:, :, 4:], 1))) == 6


@pytest.mark.parametrize("prior", ["auto", "pca", "qexp", "rbm"])
def test_warped_prior_follows_the_patients_body_transform(normalised_model, model, prior):
    standard = normalised_model.get_fitting_model(prior)
    warped = warp_model_to_patient(
        standard, normalised_model.frame, read_segment(make_label_map(13), 1), make_landmarks(13)
    )
    expected = model.mean @ make_body_transform(13)
    errors = [
        np.linalg.norm(align_to_mean(shape, expected) - expected, axis=1).mean()
        for shape in (warped.prior.basis.mean, standard.mean.points)
    ]
    assert errors[0] < 0.4 * errors[1]


def test_missing_or_conflicting_landmarks_are_rejected(normalised_model, model, transformed_cohort, landmarks_by_case):
    mask = make_label_map(13)
    with pytest.raises(sp.ShapePriorError, match=r"needs the patient's landmarks \(rib 0, rib 1"):
        normalised_model.refine(mask, label=1)
    with pytest.raises(sp.ShapePriorError, match="not where its landmarks put it"):
        normalised_model.refine(
            mask, label=1, landmarks=replace(make_landmarks(13), points=make_landmarks(13).points + 50)
        )
    with pytest.raises(sp.ShapePriorError, match="no use for them"):
        model.refine(mask, label=1, landmarks=make_landmarks(13))
    with pytest.raises(sp.ShapePriorError, match="need the label maps"):
        sp.normalise(transformed_cohort, "auto")
    with pytest.raises(sp.ShapePriorError, match="no case has a landmark file; case 1"):
        sp.build([mask], landmarks={"nobody": make_landmarks(13)})
    with pytest.raises(sp.ShapePriorError, match="landmarks or images"):
        sp.build([mask], images=[mask], landmarks="auto")


def test_build_model_returns_the_final_cohort_and_applies_its_options(transformed_cohort, landmarks_by_case):
    landmarks, unreadable = dict(list(landmarks_by_case.items())[1:]), Failure("a", "unreadable")
    model, cohort = build_model(transformed_cohort, landmarks=landmarks, failures=[unreadable], scale=False, ssc=True)
    assert [failure.name for failure in cohort.failures] == ["a", "case 1"]
    assert model.cases == len(cohort.cases) == 11
    assert model.frame and model.ssc and not model.scaled


def test_build_model_saves_the_cohort_before_a_later_step_fails(transformed_cohort, landmarks_by_case, tmp_path):
    with pytest.raises(sp.ShapePriorError, match="too few cases"):
        build_model(
            transformed_cohort, landmarks=dict(list(landmarks_by_case.items())[:3]), cohort_path=tmp_path / "a.cohort"
        )
    assert sp.load_cohort(tmp_path / "a.cohort").names == transformed_cohort.names


@pytest.mark.parametrize(("options", "message"), [({"images": {}}, "no scan"), ({"landmarks": {}}, "no landmark file")])
def test_missing_scans_or_landmarks_are_rejected_before_any_stage_starts(options, message):
    stages = []
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.build([make_label_map(0), make_label_map(1)], 1, progress=lambda stage, *_: stages.append(stage), **options)
    assert not stages


@pytest.mark.parametrize("automatic", [False, True])
def test_the_command_builds_a_normalised_model_that_refines(tmp_path, automatic):
    for seed in range(6):
        sitk.WriteImage(make_label_map(seed), tmp_path / f"p{seed}.nrrd")
        write_markups(make_landmarks(seed, missing=[seed]), tmp_path / f"p{seed}_landmarks.mrk.json")
    landmarks, output = "auto" if automatic else str(tmp_path), str(tmp_path / "m.shapeprior")
    assert main(["build", str(tmp_path), "--label=1", "--points=150", "--landmarks", landmarks, "-o", output]) == 0
    built, damaged = sp.load(output), make_label_map(0)
    damaged[34:38, 19:23, 6:10] = 1
    sitk.WriteImage(damaged, tmp_path / "p0.nrrd")
    result = built.refine(tmp_path / "p0.nrrd", label=1, landmarks=None if automatic else tmp_path, accept="likely")
    assert len(built.frame.names) == 10
    if not automatic:
        (tmp_path / "p1_landmarks.mrk.json").unlink()
        checked, unpaired = sp.check([tmp_path / "p0.nrrd", tmp_path / "p1.nrrd"], built, 1, landmarks=tmp_path)
        assert checked.name == "p0" and checked.score is not None and not checked.failed
        assert unpaired.failed and "no landmark file" in unpaired.reason
    assert np.array_equal(sitk.GetArrayFromImage(result.mask), sitk.GetArrayFromImage(make_label_map(0)))
    if automatic:
        with pytest.raises(sp.ShapePriorError, match="0 of the 10 landmark structures"):
            built.refine(damaged == 1)
