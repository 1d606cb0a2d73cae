"""Slicer without Qt: the real scene and module logics, from the slicer-core wheel."""

import atexit
import colorsys
import shutil
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import slicer
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_OBJECT, vtkCollection, vtkLogger, vtkOutputWindow, vtkStringOutputWindow

MODULE_LOGIC_CLASSES = {
    "Colors": "vtkSlicerColorLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
}


@cache
def start_application_logic():
    """Create `slicer.mrmlScene` and `slicer.modules.NAME.logic()`, once, and return the application logic."""
    home = _create_home_directory()
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetTemporaryPath(str(home))
    application.SetHomeDirectory(str(home))
    application.SetShareDirectory("share")
    application.SetSliceLogics(vtkCollection())
    application.SetViewLogics(vtkCollection())

    cache_manager, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache_manager.SetRemoteCacheDirectory(str(home / "cache"))
    io_manager.SetCacheManager(cache_manager)
    scene.SetCacheManager(cache_manager)
    scene.SetDataIOManager(io_manager)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNewNodeByClass("vtkMRMLCrosshairNode")
    scene.AddObserver(scene.NodeAddedEvent, _observe_hidden_segmentation)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_hierarchy_item)

    slicer.modules = SimpleNamespace()
    for name, class_name in MODULE_LOGIC_CLASSES.items():
        logic = getattr(slicer, class_name)()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    return application


@contextmanager
def open_checked_scene():
    """Yield an empty scene. Fail on exit if VTK reported an error, or an observer or slot raised an exception."""
    start_application_logic()
    slicer.mrmlScene.GetSubjectHierarchyNode()  # Creates the node, which the application always has.
    output, exceptions = vtkStringOutputWindow(), []
    previous = vtkOutputWindow.GetInstance(), sys.excepthook
    vtkOutputWindow.SetInstance(output)
    sys.excepthook = lambda error_type, error, traceback: exceptions.append(error)
    try:
        yield slicer.mrmlScene
    finally:
        slicer.mrmlScene.Clear()
        vtkOutputWindow.SetInstance(previous[0])
        sys.excepthook = previous[1]
    if exceptions:
        raise exceptions[0]
    assert "ERROR" not in output.GetOutput(), output.GetOutput()


@calldata_type(VTK_OBJECT)
def _observe_hidden_segmentation(scene, event, node):
    """Slicer creates no subject hierarchy item for a hidden node, but its plugin needs one for each new segment."""

    def check_hierarchy_item(caller, event):
        assert scene.GetSubjectHierarchyNode().GetItemByDataNode(caller), f"{caller.GetName()} has no hierarchy item"

    if node.IsA("vtkMRMLSegmentationNode") and node.GetHideFromEditors():
        node.AddObserver(slicer.vtkSegmentation.SegmentAdded, check_hierarchy_item)


@calldata_type(VTK_OBJECT)
def _remove_hierarchy_item(scene, event, node):
    """Remove the subject hierarchy item of a segmentation, as Slicer's plugin logic does."""
    if node.IsA("vtkMRMLSegmentationNode") and not scene.IsClosing():
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


def _create_home_directory():
    """Create a temporary Slicer home with the two colour tables that label maps need and the wheel lacks."""
    home = Path(tempfile.mkdtemp(prefix="slicer-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_WARNING)
    rows = ["0 background 0 0 0 0"]
    for label in range(1, 256):
        red, green, blue = (int(255 * channel) for channel in colorsys.hsv_to_rgb(label * 0.382 % 1, 0.5, 0.9))
        rows.append(f"{label} {label} {red} {green} {blue} 255")
    (home / "share/ColorFiles").mkdir(parents=True)
    for name in ("GenericColors", "GenericAnatomyColors"):
        (home / f"share/ColorFiles/{name}.txt").write_text("\n".join(rows) + "\n")
    return home
