"""The module's entry point. Numerical libraries are imported on first use, so that Slicer starts quickly."""

import sys
import unittest
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from vtkmodules.vtkCommonCore import vtkCommand

from ShapePriorPanel.lazy_view import LazyView, View
from ShapePriorPanel.registration import register_module

# When installed, the library is next to this file. In a source tree it is in the parent directory.
if not Path(__file__).with_name("ShapePriorLib").is_dir():
    sys.path.append(str(Path(__file__).resolve().parents[1]))


class ShapePrior(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Shape Prior")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "Markups", "Plots", "SampleData"]
        parent.contributors = []
        parent.helpText = _(
            "Learn what an organ looks like from labelled volumes, then check, repair and finish segmentations. "
            "Liver, spleen and kidney models are included: press <b>Try a sample</b>, then <b>Refine</b>. "
            "The same tools are in the Segment Editor, as the <b>Shape prior</b> effect."
        )
        parent.acknowledgementText = _("For research use. Hover over the model's name to read its sources and terms.")
        main_window = slicer.util.mainWindow()
        if main_window and main_window.visible:  # Start-up is over: the module was added by drag-and-drop.
            register_module()
        else:
            slicer.app.connect("startupCompleted()", lambda: register_module())


class ShapePriorWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        register_module()  # Without a main window, a module that is added late misses `startupCompleted`.
        self._panel = LazyView(self._create_panel, self.layout.addWidget)

    @property
    def logic(self) -> Any:
        """The panel's `ShapePriorLogic`, which `slicer.util.getModuleLogic` returns."""
        from ShapePriorPanel.bench import shared_bench

        return shared_bench().logic

    def enter(self) -> None:
        self._panel.enter()

    def exit(self) -> None:
        self._panel.exit()

    def cleanup(self) -> None:
        self._panel.close()

    def _create_panel(self) -> View:
        from ShapePriorPanel.bench import shared_bench
        from ShapePriorPanel.panel import Panel

        return Panel(shared_bench(), self.layout)


class ShapePriorTest(ScriptedLoadableModuleTest):
    """The test case that Reload and Test runs. It clears the scene."""

    def runTest(self) -> None:
        unittest.defaultTestLoader.loadTestsFromName("ShapePriorSelfTest").debug()


class ShapePriorFileReader:
    """Slicer's file reader for models and cohorts, which enables drag-and-drop."""

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Shape model or cohort")

    def fileType(self) -> str:
        return "ShapePriorFile"

    def extensions(self) -> list[str]:
        return [_("Shape model") + " (*.shapeprior)", _("Shape cohort") + " (*.cohort)"]

    def load(self, properties: dict[str, Any]) -> bool:
        """Open `properties["fileName"]` and return whether that succeeded. Errors go to Slicer's user messages."""
        from ShapePriorLib.errors import ShapePriorError
        from ShapePriorPanel.bench import shared_bench

        try:
            shared_bench().logic.open(properties["fileName"])
        except ShapePriorError as error:
            self.parent.userMessages().AddMessage(vtkCommand.ErrorEvent, str(error))
            return False
        return True


def __getattr__(name: str) -> Any:
    """Import `ShapePriorLogic` lazily, for `from ShapePrior import ShapePriorLogic`."""
    if name != "ShapePriorLogic":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ShapePriorScene.logic import ShapePriorLogic

    return ShapePriorLogic
