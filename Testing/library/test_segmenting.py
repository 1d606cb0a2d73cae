"""Learning the appearance, and segmenting images with it."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib import synthetic
from ShapePriorLib.building.appearance import training
from ShapePriorLib.cli import main
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.io.cases.scans import check_scans, pair_scans
from ShapePriorLib.networks.appearance.perceptron import Perceptron
from ShapePriorLib.reporting.summaries import describe_model, list_cases

get_voxels = sitk.GetArrayFromImage


def make_case_2d(seed):
    """Return a 2D mask without spacing, randomly offset from the centre, and its image."""
    rng = np.random.default_rng(seed)
    mask = np.roll(get_voxels(make_organ(seed, dimension=2, spacing=1)), rng.integers(-6, 7, 2), (0, 1))
    return sitk.GetImageFromArray(mask), sitk.GetImageFromArray(render_image(mask, rng))


def render_image(mask, rng):
    """Return an image of a dark organ under stripes and shading, which no threshold can segment."""
    rows = np.indices(mask.shape)[-2]
    shade = 120 + 0.7 * rows + 14 * np.sin(rows / 2 + rng.uniform(0, 6))
    return (shade - 50 * ndimage.gaussian_filter(1.0 * mask, 0.8) + rng.normal(0, 5, mask.shape)).astype(np.uint8)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Ten cases as PNG files, and the model that the command builds from them."""
    root = tmp_path_factory.mktemp("cases")
    for kind in "masks", "images":
        (root / kind).mkdir()
    for seed in range(10):
        for kind, image in zip(("masks", "images"), make_case_2d(seed), strict=True):
            sitk.WriteImage(image, root / kind / f"case{seed}.png")
    arguments = ["build", root / "masks", "--images", root / "images", "--ssc", "-o", root / "m.shapeprior"]
    assert main(list(map(str, arguments))) == 0
    return root


@pytest.fixture(scope="module")
def model_2d(directory):
    return sp.load(directory / "m.shapeprior")


def test_the_perceptrons_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = Perceptron((rng.normal(size=(5, 6)), rng.normal(size=(7, 3))))
    features, targets = rng.normal(size=(9, 4)), rng.dirichlet(np.ones(3), 9)
    directions = [rng.normal(size=layer.shape) for layer in network.layers]

    def compute_loss(step):
        moved = Perceptron(
            tuple(layer + step * direction for layer, direction in zip(network.layers, directions, strict=True))
        )
        return -np.sum(targets * np.log(moved(features))) / len(features)

    slope = sum(
        np.sum(g * direction)
        for g, direction in zip(network.compute_gradients(features, targets), directions, strict=True)
    )
    assert slope == pytest.approx((compute_loss(1e-6) - compute_loss(-1e-6)) / 2e-6)


@pytest.mark.parametrize("seed", [20, 21])
def test_each_prior_gives_its_own_fit_and_finds_an_unseen_organ(model_2d, seed):
    mask, image = make_case_2d(seed)
    results = [model_2d.segment(image, prior) for prior in ("auto", "qexp", "rbm", "pca", "ssc")]
    assert all(compute_dice(get_voxels(result.mask), get_voxels(mask)) > 0.95 for result in results)
    assert all(np.abs(a.surface.points - b.surface.points).max() > 0.01 for a, b in combinations(results, 2))


def test_brightness_resolution_and_storage_do_not_matter(model_2d):
    image = make_case_2d(22)[1]
    expected = get_voxels(model_2d.segment(image).mask)
    rescaled = sitk.GetImageFromArray(get_voxels(image) * 40.0 - 1000)
    assert compute_dice(get_voxels(model_2d.segment(rescaled).mask), expected) > 0.995
    larger = sitk.GetImageFromArray(get_voxels(image).repeat(3, 0).repeat(3, 1))
    assert compute_dice(get_voxels(model_2d.segment(larger).mask)[1::3, 1::3], expected) > 0.98
    volume = sitk.JoinSeries([sitk.Flip(image, [False, True])])
    volume.SetOrigin((5, -80, 30))
    found = model_2d.segment(volume).mask
    assert (found.GetSize(), found.GetOrigin()) == (volume.GetSize(), volume.GetOrigin())
    assert compute_dice(get_voxels(found)[0, ::-1], expected) > 0.99


@pytest.mark.parametrize("kind", ["blank", "noise", "inverted", "tiny"])
def test_an_image_without_the_organ_is_refused(model_2d, kind):
    grey, noise = get_voxels(make_case_2d(23)[1]), np.random.default_rng(0).random((104, 104))
    image = {"blank": 0 * grey + 90, "noise": noise, "inverted": 255 - grey, "tiny": noise[:2, :2]}[kind]
    with pytest.raises(sp.ShapePriorError, match="the organ was not found"):
        model_2d.segment(sitk.GetImageFromArray(image))


def test_a_model_without_appearance_or_of_another_dimension_is_rejected(model_2d):
    with pytest.raises(sp.ShapePriorError, match="build one with --images"):
        replace(model_2d, appearance=None).segment(make_case_2d(0)[1])
    with pytest.raises(sp.ShapePriorError, match="is 3D, and the model is 2D"):
        model_2d.segment(sitk.AdditiveGaussianNoise(100 * make_organ(spacing=4), 5, seed=1))


def test_scans_are_paired_before_any_work(directory, tmp_path):
    cases = [CaseSource(f"case{seed}", directory / "masks" / f"case{seed}.png") for seed in (1, 2)]
    assert pair_scans(cases, directory / "images") == {
        name: directory / "images" / f"{name}.png" for name, _, *_ in cases
    }
    image = make_case_2d(1)[1]
    for images, message in ([image], "not 1"), ({"case1": image}, "case2: no scan"), ([image, image[:90]], "90 x 104"):
        with pytest.raises(sp.ShapePriorError, match=message):
            check_scans(cases, pair_scans(cases, images))


def test_the_command_segments_a_directory_and_continues_past_a_bad_image(directory, tmp_path, capsys):
    mask, image = make_case_2d(24)
    sitk.WriteImage(image, tmp_path / "good.png")
    sitk.WriteImage(sitk.Cast(image, sitk.sitkFloat32), tmp_path / "good too.nii.gz")
    sitk.WriteImage(255 - image, tmp_path / "inverted.png")
    arguments = ["segment", str(tmp_path), "--model", str(directory / "m.shapeprior"), "--json", "-o"]
    assert main([*arguments, str(tmp_path / "out")]) == 1
    rows = json.loads(capsys.readouterr().out)
    assert [bool(row["error"]) for row in rows] == [False, False, True]
    assert all(
        row.keys() == {"file", "output", "volume_ml", "interval_ml", "support", "notes", "error"} for row in rows
    )
    assert rows[0]["volume_ml"] == pytest.approx(get_voxels(mask).sum() / 1000, rel=0.1) and rows[0]["support"] > 0.8
    assert sorted(file.name for file in (tmp_path / "out").glob("[!.]*")) == ["good too.nii.gz", "good.png"]
    for file in (tmp_path / "out").glob("[!.]*"):
        found = get_voxels(sitk.ReadImage(file))
        assert found.dtype == np.uint8 and compute_dice(found, get_voxels(mask)) > 0.95
    assert main([*arguments, str(tmp_path)]) != 0
    assert np.array_equal(get_voxels(sitk.ReadImage(tmp_path / "good.png")), get_voxels(image))


def test_a_3d_image_is_segmented(model, cohort, monkeypatch):
    monkeypatch.setattr(training, "LEVEL_COUNT", 2)
    monkeypatch.setattr(training, "EXAMPLES_PER_CASE", 1500)

    def make_scan(seed):
        mask = make_organ(seed, spacing=2.5)
        image = sitk.GetImageFromArray(render_image(get_voxels(mask), np.random.default_rng(seed)))
        image.CopyInformation(mask)
        return image

    scans = list(map(make_scan, range(12)))
    found = sp.learn_appearance(model, cohort, scans).segment(make_scan(20))
    assert compute_dice(get_voxels(found.mask), get_voxels(make_organ(20, spacing=2.5))) > 0.93
    scans[3].SetOrigin((500, 0, 0))
    with pytest.raises(sp.ShapePriorError, match="case 4: its scan does not cover it"):
        sp.learn_appearance(model, cohort, scans)


def test_clicks_are_obeyed_and_steer_the_contour(model_2d):
    mask, image = make_case_2d(20)
    rows, columns = np.nonzero(get_voxels(mask))
    inside = int(columns.max()) + 4, int(rows[columns.argmax()])
    outside = int(columns.min()) + 4, int(rows[columns.argmin()])
    plain, clicked = model_2d.segment(image), model_2d.segment(image, inside=[inside], outside=[outside])
    assert [(each.mask[inside], each.mask[outside]) for each in (plain, clicked)] == [(0, 1), (1, 0)]
    assert np.abs(clicked.surface.points - plain.surface.points).max() > 1


@pytest.mark.parametrize(
    ("name", "spacing", "column", "scale"),
    [("a.png", 1, "pixels", 1), ("a.jpg", 25.4 / 72, "pixels", 1), ("a.nrrd", 0.5, "cm2", 0.0025)],
)
def test_area_is_in_pixels_unless_the_image_has_a_spacing(directory, tmp_path, capsys, name, spacing, column, scale):
    _, image = make_case_2d(24)
    image.SetSpacing([spacing] * 2)
    if name.endswith(".jpg"):
        Image.fromarray(get_voxels(image)).save(tmp_path / name, dpi=(72, 72), quality=95)
    else:
        sitk.WriteImage(image, tmp_path / name)
    outputs = ["--table", tmp_path / "a.csv", "-o", tmp_path / "found.nrrd"]
    assert main(list(map(str, ["segment", tmp_path / name, "--model", directory / "m.shapeprior", *outputs]))) == 0
    count, printed = np.count_nonzero(get_voxels(sitk.ReadImage(tmp_path / "found.nrrd"))), capsys.readouterr().out
    assert (f"{count:,} pixels" in printed, "cm²" in printed) == (column == "pixels", column == "cm2")
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True, usecols=range(6))
    assert table[f"area_after_{column}"] == pytest.approx(scale * count, abs=1e-3)


def test_models_findings_and_comparisons_of_png_files_are_in_pixels(directory, model_2d):
    cohort_2d = sp.correspond(directory / "masks")
    (finding,) = sp.check([synthetic.add_leak(make_case_2d(3)[0], (-1, -1))], model_2d)
    comparison = sp.compare(cohort_2d, ["a", "b"] * 5, permutations=20)
    texts = finding.reason, finding.format_measurements()[1], describe_model(model_2d)[0], list_cases(cohort_2d)
    for text in *texts, comparison.summary, comparison.unit:
        assert "pixels" in text and "cm²" not in text


def test_two_organs_are_segmented_without_overlap_and_measured(directory, tmp_path):
    mask, image = make_case_2d(24)
    sitk.WriteImage(image, tmp_path / "a.png")
    organs = f"{directory / 'm.shapeprior'}=5,{directory / 'm.shapeprior'}=7"
    arguments = ["segment", tmp_path / "a.png", "--organs", organs, "--table", tmp_path / "a.csv", "-o"]
    assert main([*map(str, arguments), str(tmp_path / "a.nii.gz")]) == 0
    found = get_voxels(sitk.ReadImage(tmp_path / "a.nii.gz"))
    assert set(np.unique(found)) <= {0, 5, 7} and compute_dice(found, get_voxels(mask)) > 0.95
    areas = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True, usecols=range(6))["area_after_pixels"]
    np.testing.assert_allclose(areas, [np.sum(found == value) for value in (5, 7)], atol=1e-3)
    with pytest.raises(sp.ShapePriorError, match="the organ model cannot segment"):
        sp.load_organs([(replace(sp.load(directory / "m.shapeprior"), appearance=None), 1)]).segment(image)
