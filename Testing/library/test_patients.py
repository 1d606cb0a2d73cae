"""Repeat scans are found, named, and learned from once."""

from dataclasses import replace

import numpy as np
import pytest
from blobs import make_blobs

import ShapePriorLib as sp
from ShapePriorLib.analysis.terms import analyse_term, is_training_cohort
from ShapePriorLib.building.pipeline import build_model
from ShapePriorLib.cli.program import main
from ShapePriorLib.cohort import MIRRORED_NOTE, Case
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX
from ShapePriorLib.model.patients import group_by_patient
from ShapePriorLib.model.repeats import find_repeat_pairs

pytestmark = pytest.mark.usefixtures("short_rbm_training")

PATIENTS = [*range(14), 3, 3, 8]
NAMES = [f"scan{index:02}" for index in range(len(PATIENTS))]


@pytest.fixture(scope="module")
def repeated():
    """A cohort of 17 scans of the 14 `PATIENTS`. A repeat is moved, and has noise of 0.1 mm."""
    shapes, cells = make_blobs(14, 80)
    points = shapes[PATIENTS]
    points[14:] += 30 + np.random.default_rng(0).normal(0, 0.1, points[14:].shape)
    return sp.Cohort(points, cells, tuple(Case(name, 1.0) for name in NAMES))


def test_repeats_and_exact_duplicates_are_found(repeated):
    assert find_repeat_pairs(repeated.points, repeated.cells).tolist() == [[3, 14], [3, 15], [8, 16], [14, 15]]
    assert len(find_repeat_pairs(repeated.points[[0, 0, 0, 0, 1]], repeated.cells)) == 6


@pytest.mark.parametrize("diseased_count", [0, 3, 20])
def test_patients_with_the_same_deformity_stay_distinct(diseased_count):
    shapes, cells = make_blobs(40, 80)
    shapes[:diseased_count, 30:40] *= 1.6
    assert not len(find_repeat_pairs(shapes, cells))


def test_patients_who_share_a_site_s_protocol_stay_distinct():
    (shape,), cells = make_blobs(1, 80)
    *details, protocol = np.random.default_rng(0).normal(size=(40, *shape.shape))
    shapes = shape + np.r_[protocol + 0.55 * np.array(details[:10]), details[10:]]
    assert not len(find_repeat_pairs(shapes, cells))


def test_repeats_do_not_change_the_model(repeated, caplog):
    model, expected = sp.learn(repeated), sp.learn(repeated.points[:14], repeated.cells)
    assert (model.cases, model.patients, expected.patients) == (17, 14, 14)
    assert [message.split(",")[0] for message in caplog.messages] == [
        f"scan{index}: probably a repeat scan of scan{PATIENTS[index]:02}" for index in (14, 15, 16)
    ]
    np.testing.assert_array_equal(model.point_q, expected.point_q)
    np.testing.assert_array_equal(model.significance.edge_p, expected.significance.edge_p)
    np.testing.assert_allclose(model.mean, expected.mean, atol=0.03)
    np.testing.assert_allclose(model.pca.variances[:5], expected.pca.variances[:5], rtol=0.02)
    assert is_training_cohort(model, repeated)
    term = analyse_term(model, repeated, model.mean[0], edge=False)
    assert len(term.inliers) + len(term.outliers) == 14


def test_a_cohort_of_three_patients_has_gaussian_terms(repeated):
    model = sp.learn(repeated.points[[0, 3, 8, 14, 15, 16]], repeated.cells, patients=[0, 3, 8, 3, 3, 8])
    assert (model.point_q == 1).all() and not model.significant_points.any()


def test_one_patient_gives_a_model_of_its_scans_with_nothing_significant(repeated):
    model = sp.learn(repeated.points[:7], repeated.cells, patients=[0] * 7)
    assert (model.patients, len(model.pca.modes), model.significance.edge_p.min()) == (1, 6, 1)


def test_stated_patients_override_shapes_and_unknown_ones_do_not(repeated):
    groups = group_by_patient(repeated, {"scan00": "a", "scan01": "a", "scan08": "b", "scan16": "c", "scan02": np.nan})
    assert groups.first_of_patients.tolist() == [0, *range(2, 14), 16]
    assert groups.repeats == {"scan14": "scan03", "scan15": "scan03"}


def test_both_sides_are_one_patient_and_two_organs(repeated):
    cases = (*repeated.cases[:13], Case(NAMES[0] + OTHER_SIDE_SUFFIX, 1.0, notes=(MIRRORED_NOTE,)))
    groups = group_by_patient(replace(repeated, points=repeated.points[:14], cases=cases))
    assert (len(groups.first_of_patients), groups.weights.tolist(), groups.repeats) == (13, [1] * 14, {})


@pytest.mark.parametrize(
    ("patients", "message"),
    [([1, 2], "each of the 17 cases"), ({"x": 1}, "no key"), ("p.csv", "must be a list")],
)
def test_invalid_patients_are_rejected(repeated, patients, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.learn(repeated, patients=patients)


def test_building_warns_of_repeats_and_clears_stale_notes(repeated):
    with pytest.warns(UserWarning, match="probably a repeat scan of scan0[38]"):
        assert sp.build(repeated).patients == 14
    model, cohort = build_model(build_model(repeated)[1], patients=range(17))
    assert model.patients == 17 and not any("repeat" in note for case in cohort.cases for note in case.notes)


def test_command_takes_a_table_and_keeps_its_names_out_of_the_model(repeated, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    repeated.save("a.cohort")
    rows = (f"{name}.nii.gz,Secret{max(patient, 1)}\n" for name, patient in zip(NAMES, PATIENTS, strict=True))
    (tmp_path / "patients.csv").write_text("file,patient\n" + "".join(rows))
    assert main(["build", "a.cohort", "-o", "found.shapeprior"]) == 0
    output = capsys.readouterr()
    assert output.err.count("scan16: probably a repeat scan of scan08") == 1 and "17 of 14 patients" in output.out
    assert main(["build", "a.cohort", "--patients", "patients.csv", "--cohort", "b.cohort", "-o", "b.shapeprior"]) == 0
    assert sp.load("b.shapeprior").patients == sp.learn(sp.load_cohort("b.cohort")).patients == 13
    with np.load("b.shapeprior") as archive:
        assert b"Secret" not in archive["manifest.json"] and b"scan" not in archive["manifest.json"]


def test_an_incomplete_table_is_rejected_before_correspondence(tmp_path):
    (tmp_path / "patients.csv").write_text("case,patient\na,1\n")
    for name in "ab":
        (tmp_path / f"{name}.nrrd").write_text("unreadable")
    with pytest.raises(sp.ShapePriorError, match="no row for the case 'b'"):
        sp.build([tmp_path / "a.nrrd", tmp_path / "b.nrrd"], patients=tmp_path / "patients.csv")
