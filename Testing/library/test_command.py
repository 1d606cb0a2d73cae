"""The `shapeprior` command: its help, output, error messages and exit statuses."""

import csv
import json
import os
import pkgutil
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import ANY, Mock

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from saving import make_image_like, save_image
from shapes import make_organ
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import ShapePriorLib as sp
from ShapePriorLib.cli import commands, main
from ShapePriorLib.cli.program import build_parser
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.synthetic import add_leak, generate_mask, generate_scan, keep_slices

COMMAND = [sys.executable, "-m", "ShapePriorLib"]
ROOT = Path(__file__).parents[2]
TRUTH = make_organ(30, spacing=2)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory, model):
    directory = tmp_path_factory.mktemp("data")
    for seed in range(6):
        save_image(make_organ(seed, spacing=2.5), directory / f"labels/case {seed}.nii.gz")
    save_image(add_leak(TRUTH, relative_radius=0.6), directory / "leak.nii.gz")
    save_image(keep_slices(TRUTH), directory / "painted.nii.gz")
    save_image(make_image_like(TRUTH, sitk.GetArrayFromImage(TRUTH + add_leak(TRUTH))), directory / "two.nii.gz")
    (directory / "cut.mha").write_bytes(save_image(TRUTH, directory / "cut.mha").read_bytes()[:-200])
    model.save(directory / "organ.shapeprior")
    return directory


@pytest.fixture
def run_cli(data_directory, tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line, with @ for the data directory, and returns (status, out, err)."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main([word.replace("@", str(data_directory)) for word in line.split()]), *capsys.readouterr())


def compute_truth_dice(path):
    return compute_dice(sitk.GetArrayFromImage(sitk.ReadImage(path)), sitk.GetArrayFromImage(TRUTH))


def test_help_imports_no_numerical_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, cwd=ROOT
    )
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in process.stderr.decode().splitlines()}
    assert b"refine" in process.stdout and "argparse" in imported
    assert not imported & {"numpy", "scipy", "SimpleITK", "vtkmodules", "matplotlib", "PIL", "tqdm"}


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_the_correcting_commands_import_no_library_that_they_may_not_need():
    script = "import sys, ShapePriorLib.batch; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())
    assert "scipy.ndimage" in imported
    assert not imported & {"scipy.interpolate", "scipy.optimize", "scipy.stats", "vtkmodules.vtkIOXML", "PIL"}


@pytest.mark.parametrize("name", [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)])
def test_examples_in_each_command_help_parse(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    lines = capsys.readouterr().out.partition("Example:")[2].replace("\\\n", "").splitlines()
    examples = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("  shapeprior ")]
    assert name in [example[0] for example in examples]
    assert all(build_parser().parse_args(example).run for example in examples)


@pytest.mark.usefixtures("short_rbm_training")
def test_label_maps_become_a_cohort_and_then_a_model(run_cli, data_directory):
    status, out, _ = run_cli("correspond @/labels --points 100 -o a.cohort")
    assert status == 0 and "Dice" in out
    assert "case 5" in run_cli("info a.cohort")[1]
    assert run_cli("build a.cohort --rigid --ssc --criterion aic -o a.shapeprior")[0] == 0
    info = json.loads(run_cli("info a.shapeprior --json")[1])
    assert (info["cases"], info["points"], info["scaled"]) == (6, 100, False) and "ssc" in info["priors"]
    assert info["holds_shapes"] and "holds the 6 training shapes" in run_cli("info a.shapeprior")[1]
    assert "training shapes" not in run_cli("info @/organ.shapeprior")[1]


@pytest.mark.usefixtures("short_rbm_training")
def test_build_continues_after_a_corrupt_case_and_exits_non_zero(run_cli):
    status, _, err = run_cli("build @/labels @/cut.mha --points 100 -o new/a.shapeprior")
    assert status == 1 and "cut.mha" in err
    assert sp.load("new/a.shapeprior").cases == 6


def test_refine_and_complete_write_masks_and_print_summaries(run_cli, data_directory):
    status, out, err = run_cli("refine @/leak.nii.gz --model @/organ.shapeprior --accept likely -o a.nrrd")
    assert (status, err) == (0, "") and "removed" in out
    assert 1 - compute_truth_dice("a.nrrd") < (1 - compute_truth_dice(data_directory / "leak.nii.gz")) / 2
    (report,) = json.loads(run_cli("complete @/painted.nii.gz --model @/organ.shapeprior -o b.nrrd --json")[1])
    assert compute_truth_dice("b.nrrd") > 0.9 and len(report["painted"]) == 5 and report["output"] == "b.nrrd"


@pytest.mark.parametrize(
    ("method", "flags", "expected"),
    [
        (
            "refine",
            "--accept likely --sensitivity 0.9 --allow add",
            {"accept": "likely", "sensitivity": 0.9, "allow": "add"},
        ),
        ("complete", "", {}),
    ],
)
def test_options_reach_the_model(method, flags, expected, run_cli, data_directory, monkeypatch):
    spy = Mock(side_effect=sp.ShapePriorError("stopped by the test"))
    monkeypatch.setattr(sp.Model, method, spy)
    shared_flags = "--model @/organ.shapeprior --prior pca --label 1 --image ct.nii --landmarks a.fcsv -o a.nrrd"
    ct = generate_scan(TRUTH)
    save_image(ct, Path("ct.nii"))
    assert run_cli(f"{method} @/leak.nii.gz {shared_flags} {flags}")[0] == 1
    segment, scan = spy.call_args.args
    assert segment.name == str(data_directory / "leak.nii.gz")
    assert np.array_equal(scan.voxels, sitk.GetArrayViewFromImage(ct))
    assert spy.call_args.kwargs == expected | {
        "prior": "pca",
        "landmarks": Path("a.fcsv"),
        "progress": ANY,
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("refine none.nii.gz -o old.nii.gz --overwrite", "none.nii.gz: no such file"),
        ("refine @/two.nii.gz -o old.nii.gz --overwrite", "two.nii.gz: holds several labels (1, 2)"),
        ("refine @/two.nii.gz --label 6 -o old.nii.gz --overwrite", "two.nii.gz: has no label 6"),
        (
            "refine @/leak.nii.gz --model lung -o old.nii.gz",
            "lung: no such file; the bundled models are: kidney, liver, spleen",
        ),
        ("refine @/leak.nii.gz --model @/leak.nii.gz -o old.nii.gz", "not a ShapePrior model"),
        ("refine @/leak.nii.gz -o a.stl", "a.stl: end the name in"),
        ("refine @/labels --prior ssc -o out", "no prior 'ssc'"),
        ("refine @/organ.shapeprior -o old.nii.gz --overwrite", "is not an image of a known format"),
        ("refine @/leak.nii.gz --label , -o old.nii.gz --overwrite", "no label was chosen; it holds 1"),
        ("build @/labels --label 9 -o a.shapeprior", "no case can be used; left out case 0"),
        ("refine @/labels -o old.nii.gz", "need a directory"),
        ("refine old.nii.gz -o old.nii.gz", "also an input"),
        ("build @/leak.nii.gz -o a.shapeprior", "too few cases"),
        ("build -o old.nii.gz @/labels", "is an image's name"),
        ("build @/labels -o old.nii.gz/a.shapeprior --progress json", "cannot be written"),
        ("export @/organ.shapeprior -o old.nii.gz", "cannot be written"),
    ],
)
def test_invalid_input_prints_one_error_line_and_changes_no_file(line, cause, run_cli, tmp_path):
    (tmp_path / "old.nii.gz").write_text("old")
    status, out, err = run_cli(line)
    assert (status, out, err.count("\n")) == (1, "", 1) and cause in err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_control_characters_in_names_are_escaped(run_cli):
    assert "\\x1b[2J" in run_cli("info \x1b[2J")[2]


def test_export_writes_q_maps_in_lps(run_cli, model):
    assert run_cli("export @/organ.shapeprior -o maps")[0] == 0
    points, edges = (vtkXMLPolyDataReader(file_name=f"maps/{name}.vtp").update().output for name in ("points", "edges"))
    np.testing.assert_allclose(vtk_to_numpy(points.GetPoints().GetData()), model.mean)
    np.testing.assert_allclose(vtk_to_numpy(points.GetPointData().GetArray("q")), model.point_q, rtol=1e-6)
    np.testing.assert_allclose(vtk_to_numpy(edges.GetCellData().GetArray("q")), model.edge_q, rtol=1e-6)
    np.testing.assert_array_equal(vtk_to_numpy(edges.GetLines().GetConnectivityArray()), model.edges.ravel())
    assert points.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    rows = list(csv.DictReader(Path("maps/edges.csv").read_text().splitlines()))
    np.testing.assert_allclose([float(row["q"]) for row in rows], model.edge_q, atol=1e-4)
    assert run_cli("export @/organ.shapeprior -o raw --raw")[0] == 0
    default, raw = (np.ptp(np.asarray(Image.open(f"{name}/q.png")), axis=-1) > 30 for name in ("maps", "raw"))
    assert raw.mean() > 2 * default.mean()


def test_json_progress_is_valid_and_stop_file_or_sigterm_cancels(data_directory, tmp_path):
    line = [*COMMAND, "correspond", data_directory / "cut.mha", data_directory / "labels", "-o", tmp_path / "a.cohort"]
    line += ["--progress", "json", "--stop-file", tmp_path / "stop"]
    for stop in lambda process: (tmp_path / "stop").touch(), lambda process: process.send_signal(signal.SIGTERM):
        with subprocess.Popen(line, stderr=subprocess.PIPE, cwd=ROOT) as process:
            events = [json.loads(process.stderr.readline()) for _ in range(3)]
            stop(process)
            events += map(json.loads, process.stderr)
        assert events[0] == {"event": "progress", "stage": "Reading", "done": 0, "total": 7}
        assert (events[-1]["event"], process.returncode) == ("stopped", 130)
        (tmp_path / "stop").unlink(missing_ok=True)
        assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_a_progress_bar(run_cli, monkeypatch):
    import termios

    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with (
        os.fdopen(controller, "rb", 0) as screen_output,
        os.fdopen(terminal, "w") as stream,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stream)
        run_cli("refine @/cut.mha @/two.nii.gz --model @/organ.shapeprior -o out")
        assert b"Refining:   0%|" in screen_output.read(4096)


def test_the_demo_repairs_an_unseen_liver(run_cli, monkeypatch):
    monkeypatch.setattr("ShapePriorLib.cli.demo.generate_mask", partial(generate_mask, spacing=4))
    monkeypatch.setattr("ShapePriorLib.cli.demo.build", partial(sp.build, points=400))
    status, out, err = run_cli("demo -o demo --cases 10 --json")
    scores = json.loads(out)
    assert status == 0 and "synthetic" in err
    assert scores["dice_after"] > scores["dice_before"] + 0.02 and scores["dice_completed"] > 0.9
    assert sp.load(scores["model"]).cases == 10 and Path(scores["picture"]).exists()
