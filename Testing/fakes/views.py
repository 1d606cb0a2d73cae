"""Slicer's 3D and slice views, rendered off screen by the real displayable managers."""

import slicer
import vtk
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy

from .headless import start_application_logic


class View:
    def __init__(self, factory, managers, size):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(start_application_logic())
        for manager in (f"vtkMRML{name}" for name in managers):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)

    def render_image(self):
        self.renderer.ResetCameraClippingRange()
        self.window.Render()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        width, height = self.window.GetSize()
        pixels = vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
        return Image.fromarray(pixels.reshape(height, width, 3)[::-1].copy())

    def _attach_logic(self, logic, collection):
        logic.SetMRMLApplicationLogic(start_application_logic())
        logic.SetMRMLScene(slicer.mrmlScene)
        collection.AddItem(logic)
        return logic


class ThreeDView(View):
    MANAGERS = (
        "CameraDisplayableManager",
        "ViewDisplayableManager",
        "ModelDisplayableManager",
        "SegmentationsDisplayableManager3D",
        "MarkupsDisplayableManager",
        "ColorLegendDisplayableManager",
    )

    def __init__(self, size=(700, 560)):
        super().__init__(slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), self.MANAGERS, size)
        self.logic = self._attach_logic(slicer.vtkMRMLViewLogic(), start_application_logic().GetViewLogics())
        self.node = self.logic.AddViewNode("1")
        self.node.SetMappedInLayout(True)
        self.managers.SetMRMLDisplayableNode(self.node)


class SliceView(View):
    MANAGERS = ("ModelSliceDisplayableManager", "SegmentationsDisplayableManager2D", "ColorLegendDisplayableManager")

    def __init__(self, name="Red", orientation="Axial", size=(560, 560)):
        super().__init__(slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), self.MANAGERS, size)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.logic = self._attach_logic(slicer.vtkMRMLSliceLogic(), start_application_logic().GetSliceLogics())
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientation(orientation)
        self.node.SetMappedInLayout(True)
        self.logic.ResizeSliceNode(*size)
        self.managers.SetMRMLDisplayableNode(self.node)
        self.scan = vtk.vtkActor2D()
        self.scan.SetMapper(vtk.vtkImageMapper())
        self.scan.GetMapper().SetColorWindow(255)
        self.scan.GetMapper().SetColorLevel(127.5)
        self.scan.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.scan)

    def render_image(self):
        source = self.logic.GetImageDataConnection()
        self.scan.GetMapper().SetInputConnection(source)
        self.scan.SetVisibility(source is not None)
        return super().render_image()
