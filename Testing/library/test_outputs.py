"""No command, `save` or export replaces a file that it should not, and each can replace its own output."""

import os
import pkgutil
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_image_like, save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.cli import commands, main
from ShapePriorLib.geometry.grid import Grid, Region
from ShapePriorLib.io import directories
from ShapePriorLib.io.archive.resume import create_cache_directory
from ShapePriorLib.io.cases.discovery import find_cases
from ShapePriorLib.io.guard import Guard
from ShapePriorLib.io.images.files import read_image, write_image
from ShapePriorLib.io.ownership import RECORD_DIRECTORY, read_record
from ShapePriorLib.io.tables.files import write_table

pytestmark = pytest.mark.usefixtures("short_rbm_training")

MASK = make_organ(20, dimension=2, spacing=1)
COMMAND_LINES = {
    "build": "@/labels --points 40 -o a.shapeprior --cohort a.cohort",
    "check": "@/mask.mhd --model @/a.shapeprior -o a.csv --report a.html",
    "compare": "@/a.cohort @/groups.csv --permutations 99 -o out --report a.html",
    "complete": "@/mask.mhd --model @/a.shapeprior -o a.nhdr",
    "correspond": "@/labels --points 40 -o a.cohort",
    "demo": "--cases 10 -o .",
    "evaluate": "@/a.cohort --folds 3 --sizes 5 -o a.csv --report a.html",
    "export": "@/a.shapeprior -o out",
    "export-cases": "@/a.cohort -o out",
    "extend": "@/a.cohort @/mask.mhd -o a.cohort",
    "import-points": "@/cases/particles -o a.cohort",
    "info": "@/a.cohort",
    "refine": "@/mask.mhd @/labels/0.nii.gz --model @/a.shapeprior -o out",
    "report": "@/a.shapeprior -o a.html",
    "segment": "@/scan.nii.gz --model @/a.shapeprior -o a.mhd",
}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    for seed in range(8):
        save_image(make_organ(seed, dimension=2, spacing=1), directory / f"labels/{seed}.nii.gz")
    cohort = sp.correspond(directory / "labels", points=40)
    cohort.save(directory / "a.cohort")
    sp.learn(cohort).save(directory / "a.shapeprior")
    sp.export_cases(cohort, directory / "cases")
    write_table(directory / "groups.csv", ["case", "group"], zip(cohort.names, "ab" * 4, strict=True))
    write_image(MASK, directory / "mask.mhd")
    voxels = sitk.GetArrayFromImage(MASK)
    scan = 100.0 * voxels + np.random.default_rng(0).normal(0, 20, voxels.shape)
    save_image(make_image_like(MASK, scan.astype(np.int16)), directory / "scan.nii.gz")
    return directory


@pytest.fixture
def data(data_directory, tmp_path, monkeypatch):
    """Change to a private copy of the data directory."""
    monkeypatch.chdir(shutil.copytree(data_directory, tmp_path / "data"))


@pytest.fixture
def run_cli(data_directory, capsys):
    """Return a function that runs a command line, with @ for the data directory, and returns (status, errors)."""
    return lambda line: (main([w.replace("@", str(data_directory)) for w in line.split()]), capsys.readouterr().err)


@pytest.fixture
def fast_commands(data_directory, monkeypatch):
    """Replace the slow computations that do not affect which files a command writes."""
    model, grid = sp.load(data_directory / "a.shapeprior"), Grid.from_image(MASK)
    organ = Region.from_mask(sitk.GetArrayFromImage(MASK) > 0)
    found = sp.Segmentation(read_image(MASK, "mask"), grid, organ, model.surface, np.ones(40), (), None, Mock())
    monkeypatch.setattr(sp.Model, "check_can_segment", Mock())
    monkeypatch.setattr(sp.Model, "segment", Mock(return_value=found))
    monkeypatch.setattr(sp.Model, "complete", sp.Model.refine)
    monkeypatch.setattr("ShapePriorLib.reporting.drawing.SUPERSAMPLING", 1)
    monkeypatch.setattr("ShapePriorLib.analysis.measures.SAMPLE_COUNT", 2)
    monkeypatch.setattr("ShapePriorLib.cli.demo.build", Mock(return_value=model))
    for name in "generate_mask", "add_leak", "add_gap", "keep_slices":
        monkeypatch.setattr(f"ShapePriorLib.cli.demo.{name}", Mock(return_value=MASK))
    scan = sitk.ReadImage(data_directory / "scan.nii.gz")
    monkeypatch.setattr("ShapePriorLib.cli.demo.generate_scan", Mock(return_value=scan))


def read_files(directory="."):
    """Return the bytes of each file under `directory`, except those in hidden directories."""
    files = (file for file in Path(directory).rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if not any(part.startswith(".") for part in file.parts)}


@pytest.mark.parametrize("name", [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)])
def test_a_command_checks_each_file_that_it_writes_before_any_work(name, run_cli, fast_commands, tmp_path, monkeypatch):
    """A new command fails here until `COMMAND_LINES` has a line that makes it write every kind of output."""
    monkeypatch.chdir(tmp_path)
    line = f"{name} {COMMAND_LINES[name]} --progress json"
    assert run_cli(line)[0] == 0
    outputs = read_files()
    assert bool(outputs) == (name != "info") and all(read_record(file).writer == name for file in outputs)
    for file, content in outputs.items():
        file.write_bytes(content + b"edited")
        before = read_files()
        status, errors = run_cli(line)
        assert status == 1 and f"{file.name}: was changed" in errors and '"progress"' not in errors
        assert read_files() == before
        file.write_bytes(content)
    assert run_cli(line)[0] == 0
    for file in outputs:
        file.write_text("the user's")
    assert run_cli(f"{line} --overwrite")[0] == 0
    assert b"the user's" not in read_files().values()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("refine mask.mhd --model a.shapeprior -o scan.nii.gz", "scan.nii.gz: exists, and was not written by `refine`"),
        ("refine kept.mhd --model a.shapeprior -o mask.mhd --overwrite", "mask.zraw: is also an input"),
        ("refine mask.mhd --model a.shapeprior --image scan.nii.gz -o scan.nii.gz --overwrite", "is also an input"),
        ("refine kept.mhd mask.mhd --model a.shapeprior --in-place", "mask.zraw: would be the output of 2 cases"),
        ("check labels --model a.shapeprior -o groups.csv", "groups.csv: exists"),
        ("check labels --model a.shapeprior -o cases/scores.csv", "scores.csv: exists, and was not written by `check`"),
        ("correspond -o cases/surfaces/0.vtp cases/surfaces/1.vtp", "0.vtp: exists"),
        ("build labels -o a.cohort", "a.cohort: exists"),
        ("check labels --model a.shapeprior --resume groups.csv", "groups.csv: is a file"),
        ("build labels -o b.shapeprior --resume groups.csv", "groups.csv: is a file"),
        ("correspond labels -o b.cohort --resume groups.csv/cache", "cache: cannot be written"),
    ],
)
def test_a_command_leaves_other_files_alone(line, cause, data, run_cli):
    shutil.copy("mask.mhd", "kept.mhd")
    before = read_files()
    status, errors = run_cli(line)
    assert (status, errors.count("\n")) == (1, 1) and cause in errors and read_files() == before


def test_save_replaces_only_a_file_of_its_kind_that_is_not_its_input(data):
    model, cohort = sp.load("a.shapeprior"), sp.load_cohort("a.cohort")
    shutil.copy("mask.mhd", "kept.mhd")
    Path("other.zraw").write_text("the user's")
    Path("notes.html").write_text("<!DOCTYPE html><p>the user's")
    result, findings, before = model.refine("kept.mhd"), [sp.Finding(0.1, "")], read_files()
    saves = [
        (result.save, "labels/0.nii.gz", ["kept.mhd", "mask.mhd", "scan.nii.gz", "other.mhd"]),
        (model.save, "a.shapeprior", ["labels/1.nii.gz", "a.cohort"]),
        (cohort.save, "a.cohort", ["groups.csv", "a.shapeprior"]),
        (lambda path: sp.write_findings(findings, path), "new.csv", ["groups.csv"]),
        (lambda path: sp.report(path, findings=findings), "new.html", ["notes.html"]),
    ]
    for save, _, refused_paths in saves:
        for path in refused_paths:
            with pytest.raises(sp.ShapePriorError, match=r"is also an input|another kind"):
                save(path)
    assert read_files() == before
    for save, path, _ in [*saves, (result.save, "new.mhd", [])] * 2:
        save(path)
    assert Path("labels/0.nii.gz").read_bytes() != before[Path("labels/0.nii.gz")]
    assert not Path(RECORD_DIRECTORY).exists()


def test_a_file_changed_in_place_is_never_taken_for_an_output(data):
    sp.refine_files("a.shapeprior", "mask.mhd", in_place=True)
    with pytest.raises(sp.ShapePriorError, match="not written by"):
        sp.refine_files("a.shapeprior", "labels/0.nii.gz", "mask.mhd")
    assert not sp.refine_files("a.shapeprior", "labels/0.nii.gz", "mask.mhd", overwrite=True)[0].error


def test_an_output_edited_during_a_batch_is_kept(data):
    def edit_output(*_):
        Path("out/0.nii.gz").write_text("edited")

    with ThreadPoolExecutor(1) as pool:
        (summary,) = sp.refine_files("a.shapeprior", "labels/0.nii.gz", "out", executor=pool, progress=edit_output)
    assert "not written by" in summary.error and Path("out/0.nii.gz").read_text() == "edited"


def test_only_outputs_are_discounted_when_subdirectories_outnumber_the_cases(data):
    save_image(MASK, Path("study/0.nii.gz"))
    sp.refine_files("a.shapeprior", ["labels/0.nii.gz", "labels/1.nii.gz"], "study/refined")
    assert [case.name for case in find_cases("study")] == ["0"]
    shutil.copytree("labels", "study/labels")
    sp.export_maps(sp.load("a.shapeprior"), "study/labels")
    with pytest.raises(sp.ShapePriorError, match="the cases may be"):
        find_cases("study")


def test_records_move_with_their_directory_and_hold_no_names(data):
    cohort = sp.load_cohort("a.cohort")
    cohort = replace(cohort, cases=tuple(replace(case, name=f"smith{case.name}") for case in cohort.cases))
    sp.export_cases(cohort, "out")
    moved = Path("out").rename("moved")
    sp.export_cases(cohort, moved, scale=False)
    records = list(moved.rglob(f"{RECORD_DIRECTORY}/*"))
    assert len(records) == 28 and not any("smith" in record.name + record.read_text() for record in records)


def test_a_write_interrupted_after_its_record_can_be_repeated(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    with Guard("check").activate():
        write_table(path, ["first"], [])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(shutil, "copymode", Mock(side_effect=KeyboardInterrupt))
            write_table(path, ["second"], [])
        write_table(path, ["third"], [])
    assert path.read_text().strip() == "third"


@pytest.mark.parametrize("obstacle", ["none", "edited case", "no records"])
def test_an_export_removes_earlier_cases_and_no_other_file(obstacle, data):
    cohort = sp.load_cohort("a.cohort").without({"0": "", "1": ""})
    Path("cases/surfaces/mine.vtp").write_text("the user's")
    if obstacle == "edited case":
        Path("cases/markups/0.mrk.json").write_text("edited")
    elif obstacle == "no records":
        for directory in list(Path("cases").rglob(RECORD_DIRECTORY)):
            shutil.rmtree(directory)
    if obstacle != "none":
        before = read_files()
        with pytest.raises(sp.ShapePriorError, match="overwrite=True"):
            sp.export_cases(cohort, "cases")
        assert read_files() == before
    written = sp.export_cases(cohort, "cases", overwrite=obstacle != "none")
    assert set(read_files("cases")) == {*written, Path("cases/surfaces/mine.vtp")} and len(written) == 22


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize(("parent_mode", "expected"), [(0o755, 0o700), (0o770, 0o770), (0o1777, 0o700)])
def test_shared_directories_open_only_to_accounts_that_may_write_beside_them(parent_mode, expected, tmp_path):
    tmp_path.chmod(parent_mode)
    create_cache_directory(tmp_path / "cache")
    with directories.create_staging_directory(tmp_path, shared=True) as shared:
        assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "cache", shared)] == [expected] * 2


def test_staging_on_windows_avoids_the_mode_that_sets_a_private_acl(tmp_path, monkeypatch):
    monkeypatch.setattr(directories, "_IS_POSIX", False)
    monkeypatch.setattr(os, "mkdir", spy := Mock(wraps=os.mkdir))
    write_table(tmp_path / "a.csv", ["case"], [])
    assert {call.args[1] for call in spy.call_args_list} == {0o777}
