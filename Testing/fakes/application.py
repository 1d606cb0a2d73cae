"""Installation of the fakes under the module names that Slicer provides."""

import os
import sys
import unittest
from functools import cache
from pathlib import Path
from types import ModuleType

import slicer

from .headless import start_application_logic

sample_downloaders = {}


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(category, sampleName, uris, fileNames, thumbnailFileName, customDownloader):
        assert len(uris) == len(fileNames) and Path(thumbnailFileName).is_file()
        sample_downloaders[sampleName] = customDownloader


@cache
def install_fakes():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtCore import Signal

    from . import editor, qt, widgets

    class Application(qt.QObject):
        startupCompleted, aboutToQuit = Signal(), Signal()

        def topLevelWidgets(self):
            return qt.QApplication.topLevelWidgets()

        def setOverrideCursor(self, cursor):
            pass

        def restoreOverrideCursor(self):
            pass

    start_application_logic()
    sys.modules["qt"] = qt
    slicer.app = Application()
    slicer.qMRMLNodeComboBox = widgets.qMRMLNodeComboBox
    _register_module("ctk", widgets.ctkCollapsibleButton, widgets.ctkSliderWidget)
    _register_module("qSlicerSegmentationsEditorEffectsPythonQt", editor.qSlicerSegmentEditorScriptedEffect)
    _register_module("SegmentEditorEffects", editor.AbstractScriptedSegmentEditorEffect)
    _register_module("SampleData", SampleDataLogic)
    _register_module(
        "slicer.ScriptedLoadableModule",
        ScriptedLoadableModule,
        ScriptedLoadableModuleWidget,
        ScriptedLoadableModuleTest,
    )
    _register_module("slicer.i18n", tr=str, translate=lambda context, text: text)


def _register_module(name, *classes, **functions):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update({fake_class.__name__: fake_class for fake_class in classes}, **functions)
