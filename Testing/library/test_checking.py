"""Ranking masks, diagnosing whole-mask defects, and screening a cohort."""

import csv
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_image_like, save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.analysis import checking
from ShapePriorLib.fitting.preprocessed_mask import PreprocessedMask
from ShapePriorLib.geometry.grid import Grid, Region, Volume, compute_dice
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.synthetic import add_gap, add_leak, generate_mask, generate_scan
from ShapePriorLib.validation import masks
from ShapePriorLib.validation.diagnosis import diagnose_mask


@pytest.fixture(scope="module")
def mask(liver):
    return generate_mask(liver, seed=3, spacing=4)


def flip_image(image, *axes):
    return make_image_like(image, np.flip(sitk.GetArrayFromImage(image), axes).copy())


def scale_spacing(image, factors):
    copy = image[:, :, :]
    copy.SetSpacing(np.multiply(image.GetSpacing(), factors))
    return copy


def make_ellipsoid(radii):
    grid = Grid.from_bounds(np.array([radii, np.negative(radii)], float), min(radii) / 8, min(radii) / 2)
    points = grid.compute_positions()
    return Volume(np.linalg.norm(points / radii, axis=-1) < 1, grid).to_image()


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the positional arguments of each call to the attribute `name` of `owner`."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def find_defect(model, image):
    mask = PreprocessedMask(Region.from_mask(sitk.GetArrayFromImage(image)), Grid.from_image(image))
    return diagnose_mask(model.get_fitting_model(), mask.samples, mask.radius, mask.is_in_field_of_view).defect


@pytest.mark.parametrize(
    ("corrupt", "kind"),
    [
        (lambda mask: flip_image(mask, 2), "mirrored"),
        (lambda mask: flip_image(mask, 1), "mirrored"),
        (lambda mask: flip_image(mask, 0), "upside down"),
        (lambda mask: flip_image(mask, 0, 2), "upside down"),
        (lambda mask: flip_image(mask, 1, 2), "turned"),
        (lambda mask: scale_spacing(mask, (1.4, 1.4, 0.25)), "wrong spacing"),
        (lambda mask: scale_spacing(mask, 10), "wrong spacing"),
        (lambda mask: make_ellipsoid((30, 25, 55)), "another organ"),
    ],
)
def test_each_defect_is_diagnosed_with_its_kind(liver, corrupt, kind):
    defect = find_defect(liver, corrupt(generate_mask(liver, seed=1, spacing=4)))
    assert (defect.kind, defect.is_certain) == (kind, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_badly_damaged_liver_has_no_certain_defect(liver, seed):
    rng = np.random.default_rng(seed)
    damaged = add_gap(add_leak(generate_mask(liver, seed, spacing=4), rng.normal(size=3), 0.8), rng.normal(size=3), 0.8)
    defect = find_defect(liver, damaged[:, :, 28:] if seed % 2 else damaged)
    assert not (defect and defect.is_certain)


def test_a_childs_liver_has_no_certain_defect(liver, mask):
    assert not find_defect(liver, scale_spacing(mask, 0.5)).is_certain


def test_faults_rank_first_with_their_size_and_location(liver, mask):
    leaking = add_leak(mask, direction=(0, 1, -1))
    cases = {"good": mask, "leak": leaking, "gap": add_gap(mask), "cut": mask[:, :, :40], "mirror": flip_image(mask, 2)}
    ranked = sp.check([CaseSource(*case) for case in cases.items()], liver)
    found = {finding.name: finding for finding in pickle.loads(pickle.dumps(ranked))}
    assert [finding.flagged for finding in ranked] == [True] * 4 + [False]
    assert ranked[-1].name == "good" and ranked[-1].reason == "nothing stands out"
    assert [found[name].accident for name in ("leak", "cut", "mirror")] == ["", "cut off", "mirrored"]
    assert "too little" in found["gap"].reason

    leak, excess = found["leak"], Volume.from_image(leaking - mask)
    assert "too much, posterior inferior" in leak.reason
    assert float(leak.reason.split()[1]) == pytest.approx(excess.voxels.sum() * excess.grid.voxel_size / 1000, rel=0.3)
    assert excess.interpolate_at(leak.centre[None])[0] > 0.5
    assert excess.interpolate_at(leak.surface.points[[leak.surprise.argmax()]])[0] > 0.1
    assert leak.surprise.max() > 2 * found["good"].surprise.max()


def test_a_deliberately_mirrored_case_is_checked_in_its_patients_space(liver, mask):
    leaking = flip_image(add_leak(mask, direction=(-1, 0, 0)), 2)
    (finding,) = sp.check(sp.mirror(leaking, names="*"), liver)
    assert not finding.accident and "left" in finding.reason
    assert Volume.from_image(leaking - flip_image(mask, 2)).interpolate_at(finding.centre[None])[0] > 0.5
    assert finding.surface.size > 0


def test_every_file_gets_a_row_and_every_readable_one_a_score(model, tmp_path):
    good = make_organ(40, spacing=2)
    save_image(good, tmp_path / "=1+1.nii.gz")
    save_image(good * 0, tmp_path / "empty.nii.gz")
    save_image(good + add_leak(good), tmp_path / "two.nii.gz")
    save_image(make_organ(1, dimension=2), tmp_path / "flat.nrrd")
    save_image(
        make_image_like(good, np.pad([[[1]]], [(5, n - 6) for n in good.GetSize()]).astype(np.uint8)),
        tmp_path / "dot.nii.gz",
    )
    (tmp_path / "broken.nii.gz").write_bytes(b"half a download")
    findings = sp.check(tmp_path, model)
    assert {f.name: (f.score, f.failed) for f in findings if f.flagged} == {
        "dot": (1, False),
        "empty": (1, False),
        "flat": (1, False),
        "two": (1, True),
        "broken": (None, True),
    }
    sp.write_findings(findings, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open() as table:
        assert [row["case"] for row in csv.DictReader(table)][-2:] == ["'=1+1", "broken"]


@pytest.mark.parametrize(("axes", "kind"), [((), ""), ((2,), "mirrored")])
def test_each_mask_is_diagnosed_once(liver, mask, monkeypatch, axes, kind):
    diagnoses = record_calls(monkeypatch, masks, "diagnose_mask")
    (finding,) = sp.check(flip_image(mask, *axes), liver)
    assert (finding.accident, len(diagnoses)) == (kind, 1)


@pytest.mark.parametrize("error", [ValueError("singular"), sp.ShapePriorError("singular")])
def test_an_error_other_than_a_refusal_gives_no_score(liver, mask, monkeypatch, error):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr(sp.Model, "refine", raise_error)
    (finding,) = sp.check(mask, liver)
    assert finding.score is None and finding.failed and "singular" in finding.reason


def test_a_resumed_check_recomputes_only_the_files_that_changed(model, tmp_path, monkeypatch):
    for seed in (40, 41):
        save_image(make_organ(seed, spacing=2), tmp_path / f"in/{seed}.nii.gz")
    with ThreadPoolExecutor(1) as executor:
        before = sp.check(tmp_path / "in", model, executor=executor, resume=tmp_path / "cache")
    save_image(add_leak(make_organ(41, spacing=2), relative_radius=0.7), tmp_path / "in/41.nii.gz")
    reads = record_calls(monkeypatch, checking, "read_mirrored_segment")
    after = sp.check(tmp_path / "in", model, resume=tmp_path / "cache")
    assert [case.name for case, _ in reads] == ["41"] and after[0].name == "41" and after[0].flagged
    assert after[1].to_row() == next(finding for finding in before if finding.name == "40").to_row()


@pytest.mark.usefixtures("short_rbm_training")
def test_build_excludes_and_reports_misoriented_cases():
    good = [make_organ(seed, spacing=2.5) for seed in range(9)]
    bad = [CaseSource("left", flip_image(good.pop(), 2)), CaseSource("inverted", flip_image(good.pop(), 0))]
    with pytest.warns(UserWarning) as warned:
        model = sp.build([*good, *bad], points=200)
    messages = " ".join(str(warning.message) for warning in warned)
    assert model.cases == 7 and "left out left: it is mirrored" in messages and "inverted: it is upside" in messages


def test_screening_leaves_a_clean_cohort_unchanged(cohort):
    assert sp.screen(cohort).cases == cohort.cases


@pytest.mark.parametrize("scale", [1, 1.6])
def test_screening_keeps_an_unusual_case_with_one_note(cohort, scale):
    points = cohort.points.copy()
    points[3, :, 0] += 0.9 * np.maximum(points[3, :, 0] - 12, 0)
    points[3] *= scale
    screened = sp.screen(sp.screen(replace(cohort, points=points)))
    assert not screened.failures
    assert [sum("unusual" in note for note in case.notes) for case in screened.cases] == [0, 0, 0, 1] + [0] * 8


def test_screening_keeps_a_cohort_that_mixes_left_and_right():
    cases = [make_organ(seed, dimension=2, spacing=0.5) for seed in range(15)]
    mixed = sp.correspond([flip_image(case, 1) if number % 3 == 0 else case for number, case in enumerate(cases)])
    assert len(sp.screen(mixed).cases) == 15
    one = sp.screen(sp.correspond([flip_image(cases[0], 1), *cases[1:]]))
    assert [failure.name for failure in one.failures] == ["case 1"]


def test_check_uses_the_scan_and_estimates_the_dice(liver, mask):
    remnant, voxels = add_gap(mask), sitk.GetArrayFromImage(mask)
    cases = [CaseSource("gap", remnant), CaseSource("resection", remnant)]
    gap, resection = sp.check(cases, liver, images=[generate_scan(mask), generate_scan(remnant)])
    assert (gap.name, gap.flagged, resection.flagged) == ("gap", True, False)
    assert gap.estimated_dice == pytest.approx(compute_dice(sitk.GetArrayFromImage(remnant), voxels), abs=0.015)
    assert gap.to_row()["volume_ml"] == pytest.approx(sitk.GetArrayFromImage(remnant).sum() * 0.064)


def test_an_empty_slice_is_flagged(liver, mask):
    voxels = sitk.GetArrayFromImage(mask)
    voxels[np.argwhere(voxels)[:, 0].min() + 4] = 0
    (finding,) = sp.check(make_image_like(mask, voxels), liver)
    assert finding.flagged and "empty slices" in finding.reason


def test_a_greatly_enlarged_small_organ_is_not_blamed_on_the_spacing(model):
    defect = find_defect(model, scale_spacing(make_organ(40, spacing=2), 2.3))
    assert (defect.kind, defect.is_certain) == ("", False) and "unusually large" in defect.reason
