"""The fakes expose only members of Slicer's own classes, and fail where PythonQt does."""

import json
from pathlib import Path

import pytest
import qt
from fakes import editor, widgets
from fakes.headless import open_checked_scene
from PySide6.QtCore import Signal

REAL_MEMBERS = json.loads(Path(widgets.__file__).with_name("widget-names.json").read_text())
FAKE_CLASSES = (
    widgets.ctkCollapsibleButton,
    widgets.ctkSliderWidget,
    widgets.qMRMLNodeComboBox,
    editor.qSlicerSegmentEditorScriptedEffect,
)


@pytest.mark.parametrize("fake_class", FAKE_CLASSES)
def test_fake_exposes_only_real_members_of_the_same_kind(fake_class):
    real = REAL_MEMBERS[fake_class.__name__]
    names = {kind: {name.partition("(")[0] for name in real[kind]} for kind in ("properties", "signals", "callables")}
    for name, member in vars(fake_class).items():
        if not name.startswith("_") and not hasattr(getattr(qt, real["qt_base"]), name):
            kind = "signals" if isinstance(member, Signal) else "callables" if callable(member) else "properties"
            assert name in names[kind], name


def test_qt_follows_pythonqts_rules():
    label = qt.QLabel("text")
    label.enabled = False
    assert label.text == "text" and not label.isEnabled()
    assert label.minimumSizeHint.width() > 0 and label.sizeHint.width() > 0
    with pytest.raises(AttributeError):
        label.colour = 1
    with pytest.raises(AttributeError):
        label.connect("clicked()", print)


def test_an_exception_in_a_slot_or_a_vtk_error_fails_a_test():
    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError), open_checked_scene():
        button.click()
    with pytest.raises(AssertionError, match="ERROR"), open_checked_scene() as scene:
        scene.AddNewNodeByClass("no such class")
