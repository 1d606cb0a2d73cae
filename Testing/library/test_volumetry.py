"""The table of volumes has a row for each case and organ, whatever happened to it."""

import csv
import json

import numpy as np
import pytest
from organ_pairs import POSITIONS, VOXEL_ML, get_voxels, make_pair, mislabel_lobe, to_image
from saving import save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.analysis.volumetry import measure_organ
from ShapePriorLib.cli import main
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.results.multi_organ import OrganResult
from ShapePriorLib.synthetic import keep_slices

LABELS = make_pair()
TUMOUR = np.linalg.norm(POSITIONS, axis=-1) < 7


@pytest.fixture
def directory(model, tmp_path, monkeypatch):
    """The working directory, with a model and three cases: mislabelled, with a tumour and one organ, and corrupt."""
    monkeypatch.chdir(tmp_path)
    model.save("blob.shapeprior")
    save_image(to_image(mislabel_lobe(LABELS)), tmp_path / "in/=1+1.nii.gz")
    save_image(to_image(np.where(TUMOUR, 3, LABELS == 1).astype(np.uint8)), tmp_path / "in/b.nii.gz")
    (tmp_path / "in/c.nii.gz").write_bytes(b"corrupt")
    return tmp_path


def read_rows(path="volumes.csv"):
    with open(path, newline="", encoding="utf-8") as stream:  # noqa: PTH123
        return list(csv.DictReader(stream))


def compute_volume_ml(voxels):
    return pytest.approx(VOXEL_ML * np.sum(voxels), abs=1e-3)


@pytest.mark.parametrize("command", ["refine -o out", "check --resume cache"])
def test_every_case_and_organ_has_a_row(command, directory, capsys):
    arguments = f"{command} in --organs blob.shapeprior=1+3,blob.shapeprior=2 --table volumes.csv".split()
    assert main(arguments) == 1
    rows, printed = read_rows(), capsys.readouterr()
    assert [(row["case"], row["organ"], row["label"], row["status"], row["flagged"]) for row in rows] == [
        ("'=1+1", "blob", "1+3", "ok", "True"),
        ("'=1+1", "blob", "2", "ok", "True"),
        ("b", "blob", "1+3", "ok", "False"),
        ("b", "blob", "2", "absent", "True"),
        ("c", "blob", "1+3", "failed", "True"),
        ("c", "blob", "2", "failed", "True"),
    ]
    assert float(rows[0]["volume_before_ml"]) == compute_volume_ml(mislabel_lobe(LABELS) == 1)
    assert [float(row["volume_after_ml"]) for row in rows[:2]] == [compute_volume_ml(v == LABELS) for v in (1, 2)]
    assert [row["tumour_ml"] and float(row["tumour_ml"]) for row in rows[:3]] == [0, "", compute_volume_ml(TUMOUR)]
    assert "labelled as blob (label 2)" in rows[0]["reason"] and rows[3]["volume_after_ml"] == ""
    assert len(printed.err.splitlines()) == 1 and "blob (label 2)" in printed.out
    assert main([*arguments, "--json"]) == 1  # From the cache.
    assert read_rows() == rows and len(json.loads(capsys.readouterr().out)) == len(rows)


@pytest.mark.parametrize("command", ["refine -o out", "check"])
def test_one_organ_has_a_row_for_a_case_without_its_label(command, directory):
    assert main(f"{command} in/b.nii.gz --model blob.shapeprior --label 2 --table volumes.csv".split()) == 1
    assert [(row["case"], row["organ"], row["status"]) for row in read_rows()] == [("b", "blob", "absent")]


@pytest.mark.parametrize(("own", "tumour", "label"), [(1, 2, "1,2"), (1, 2, "2,1"), (6, 2, "6,2")])
def test_the_tumour_is_told_from_the_organ_in_any_order_of_values(own, tumour, label):
    segment = read_segment(to_image(np.where(TUMOUR, tumour, own * (LABELS == 1)).astype(np.uint8)), label)
    assert measure_organ(OrganResult("blob", label, segment)).tumour_ml == compute_volume_ml(TUMOUR)


def test_nothing_is_written_if_no_organ_is_present(directory, capsys):
    assert main(["refine", "in/b.nii.gz", "--organs", "blob.shapeprior=7,blob.shapeprior=8", "-o", "out.nrrd"]) == 1
    assert "blob (label 8): no voxel" in capsys.readouterr().err and not (directory / "out.nrrd").exists()


def test_a_completion_has_its_interval(directory):
    save_image(keep_slices(make_organ(20)), directory / "paint.nrrd")
    assert (
        main(["complete", "paint.nrrd", "--model", "blob.shapeprior", "-o", "out.nrrd", "--table", "volumes.csv"]) == 0
    )
    (row,) = read_rows()
    names = "volume_before_ml", "interval_low_ml", "volume_after_ml", "interval_high_ml"
    assert np.all(np.diff([float(row[name]) for name in names]) > 0) and row["flagged"] == "False"


def test_an_organ_that_leaves_the_image_is_cut_off(model):
    result = sp.load_organs([(model, 1), (model, 2)]).refine(to_image(LABELS)[:63])
    rows = sp.measure_volumes(result)
    assert [(row.status, row.flagged) for row in rows] == [("ok", False), ("cut off", True)]
    np.testing.assert_array_equal(get_voxels(result.mask), LABELS[..., :63])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--table notes.csv", "was not written by `check`"),
        ("--table volumes.txt", "end the name in .csv"),
        ("--table a.csv -o a.csv", "both --table and --output"),
        ("--organs liver=1 --label 1", "label is for a single organ"),
    ],
)
def test_invalid_options_are_rejected_before_any_work(options, message, directory, capsys):
    (directory / "notes.csv").write_text("mine")
    assert main(f"check in {options}".split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out and (directory / "notes.csv").read_text() == "mine"
