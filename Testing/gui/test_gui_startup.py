"""Slicer's start-up with the module added from a source tree."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STARTUP_SCRIPT = """
import sys, types, slicer
from fakes import application, editor
application.install_fakes()
import ShapePrior
import qt
main_window = qt.QWidget()
main_window.objectName, main_window.visible = "qSlicerMainWindow", sys.argv[1] == "drop"
ShapePrior.ShapePrior(types.SimpleNamespace())
if sys.argv[1] == "startup":
    assert not editor.registered_effects
    slicer.app.startupCompleted.emit()
(effect,) = editor.registered_effects
assert effect.name == "Shape prior" and not effect.self().icon().isNull()
assert len(application.sample_downloaders) == 2
assert not {"scipy", "SimpleITK"} & sys.modules.keys()
import ShapePriorLib
print(ShapePriorLib.__file__)
"""
FIRST_USE_SCRIPT = """
import sys, threading, time, types, slicer
from fakes import application, editor
application.install_fakes()
import ShapePrior, qt
importing_threads = {}
sys.addaudithook(lambda event, args: event == "import" and importing_threads.setdefault(args[0], threading.get_ident()))
window = qt.QWidget()
qt.QVBoxLayout(window)
module = ShapePrior.ShapePriorWidget(window)
module.setup()
module.enter()
node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
host = editor.SegmentEditor(node, node.GetSegmentation().AddEmptySegment(), None).host
host.activate()
frames, deadline = (window, host.optionsFrame()), time.monotonic() + 100
placeholders = [label for frame in frames for label in frame.findChildren(qt.QLabel)]
assert [label.text for label in placeholders] == 2 * ["Loading the shape models..."]
while not all(any(box.currentText == "Liver" for box in frame.findChildren(qt.QComboBox)) for frame in frames):
    assert time.monotonic() < deadline
    qt.QApplication.processEvents()
assert all(label.isHidden() for label in placeholders)
assert threading.get_ident() not in (importing_threads["scipy"], importing_threads["SimpleITK"])
slicer.app.aboutToQuit.emit()
"""


def run_script(directory, script, *arguments):
    """Run `script` in a new interpreter, and return its standard output."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "ShapePrior"), str(ROOT / "Testing")])}
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
    return process.stdout


@pytest.mark.parametrize("event", ["startup", "drop"])
def test_loading_registers_effect_and_finds_library_without_importing_scipy(tmp_path, event):
    assert str(ROOT / "ShapePriorLib") in run_script(tmp_path, STARTUP_SCRIPT, event)


def test_first_use_of_panel_and_effect_imports_library_on_another_thread(tmp_path):
    run_script(tmp_path, FIRST_USE_SCRIPT)
