"""A fake of the Segment Editor's effect host. Like the real one, it forwards to `vtkSlicerSegmentEditorLogic`."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from . import qt

registered_effects = []


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        registered_effects.append(self.scriptedEffect)

    def xyToRas(self, xy, viewWidget):
        ras = [0.0] * 3
        slicer.vtkSlicerSegmentEditorLogic.XyzToRas([*xy, 0], ras, viewWidget.mrmlSliceNode())
        return ras


class qSlicerSegmentEditorScriptedEffect:
    name = title = ""
    perSegment = requireSegments = showEffectCursorInSliceView = True

    def __init__(self, parent):
        self._frame, self._active, self._logic, self._effect = qt.QFrame(), False, None, None
        qt.QFormLayout(self._frame)

    def setPythonSource(self, path):
        """As in Slicer, import the file under its directory's name and instantiate the class named after the file."""
        assert "\\" not in path
        package_name, name = Path(path).parent.name, Path(path).stem
        if not hasattr(sys.modules.get(package_name), name):
            spec = importlib.util.spec_from_file_location(package_name, path)
            sys.modules[package_name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[package_name])
        self._effect = getattr(sys.modules[package_name], name)(self)

    def self(self):
        return self._effect

    def active(self):
        return self._active

    def activate(self):
        self._active = True
        self._effect.updateGUIFromMRML()
        self._effect.activate()

    def deactivate(self):
        self._active = False
        self._effect.deactivate()

    def optionsFrame(self):
        return self._frame

    def addOptionsWidget(self, widget):
        self._frame.layout().addRow(widget)

    def parameterSetNode(self):
        return self._logic.GetSegmentEditorNode()

    def confirmCurrentSegmentVisible(self):
        return 1  # ConfirmedWithoutDialog

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    def sourceVolumeImageData(self):
        return self._logic.GetAlignedSourceVolume() if self._logic.UpdateAlignedSourceVolume() else None


class SegmentEditor:
    """An editor with a clone of the registered effect, set up in the order that the real one uses."""

    def __init__(self, segmentation, segment_id, scan):
        self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSegmentEditorNode(self.node)
        self.logic.SetSegmentationNode(segmentation)
        self.logic.SetSourceVolumeNode(scan)
        self.logic.SetCurrentSegmentID(segment_id)
        (prototype,) = registered_effects
        self.host = prototype.self().clone()
        self.host._logic = self.logic
        self.effect = self.host.self()
        self.effect.setMRMLDefaults()
        self.effect.setupOptionsFrame()

    def paint_voxels(self, voxels):
        """Add a mask on the editor's grid to the selected segment, as a stroke of the Paint effect does."""
        self.logic.ResetModifierLabelmapToDefault()
        stroke = self.logic.GetModifierLabelmap()
        vtk_to_numpy(stroke.GetPointData().GetScalars())[:] = voxels.ravel()
        self.logic.SaveStateForUndo()
        node, segment_id = self.logic.GetSegmentationNode(), self.logic.GetCurrentSegmentID()
        self.logic.ModifySegmentByLabelmap(node, segment_id, stroke, self.logic.ModificationModeAdd, True, False)

    def click_in_view(self, view, position, *, shift=False):
        """Scroll the slice node `view` to the RAS `position`, and click there. Return whether the effect used it."""
        view.JumpSliceByCentering(*position)
        view.SetXYZOrigin(20, -30, 0)  # Pan, so that the pixel is not the centre and its two coordinates differ.
        ras_to_xy, interactor = vtk.vtkMatrix4x4(), vtk.vtkGenericRenderWindowInteractor()
        vtk.vtkMatrix4x4.Invert(view.GetXYToRAS(), ras_to_xy)
        interactor.SetEventPosition(*map(round, ras_to_xy.MultiplyPoint([*position, 1])[:2]))
        interactor.SetShiftKey(shift)
        widget = SimpleNamespace(className=lambda: "qMRMLSliceWidget", mrmlSliceNode=lambda: view)
        events = (
            vtk.vtkCommand.MouseMoveEvent,
            vtk.vtkCommand.LeftButtonPressEvent,
            vtk.vtkCommand.LeftButtonReleaseEvent,
        )
        was_used = [self.effect.processInteractionEvents(interactor, event, widget) for event in events]
        assert all(isinstance(value, bool) for value in was_used)  # Slicer accepts no other type.
        return any(was_used)

    def close(self):
        self.effect.cleanup()
        self.logic.SetSegmentEditorNode(None)
        self.logic.SetMRMLScene(None)
