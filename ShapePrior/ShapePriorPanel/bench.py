"""State shared by the panel and the effect: the logic, the worker processes and scene change notifications."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import slicer
from vtkmodules.vtkCommonCore import vtkCommand

import ShapePriorLib as sp
from ShapePriorScene.case_list import CaseList
from ShapePriorScene.logic import ShapePriorLogic
from ShapePriorScene.nodes import ObserverGroup
from ShapePriorScene.settings import get_settings_node

from .controls import create_single_shot_timer
from .session import FitSession
from .worker import Worker

_SEGMENT_EVENTS = ("SegmentAdded", "SegmentRemoved", "SegmentModified", "SourceRepresentationModified")


class ModuleContext:
    """The shared state. `fitter` and `builder` are separate workers, so a preview never queues behind a build."""

    def __init__(self) -> None:
        self.logic, self.case_list = ShapePriorLogic(), CaseList()
        self.fitter, self.builder = Worker(self.schedule_refresh), Worker(self.schedule_refresh)
        self.session = FitSession(self.logic, self.fitter, self.schedule_refresh)
        self._subscribers: list[Callable[[], None]] = []
        self._observers = ObserverGroup()
        self._refresh_timer = create_single_shot_timer(self._notify_subscribers)
        slicer.app.connect("aboutToQuit()", self.close)

    @property
    def model(self) -> sp.Model | None:
        """The active model, or None if the copy in the scene is unreadable. `ModelSection` displays that error."""
        try:
            return self.logic.model
        except sp.ShapePriorError:
            return None

    @property
    def is_busy(self) -> bool:
        """Whether a job or a refresh is pending."""
        return self.fitter.is_busy or self.builder.is_busy or self._refresh_timer.active

    def subscribe(self, callback: Callable[[], None]) -> None:
        """Call `callback` now and after every change. The scene is observed only while there are subscribers."""
        if callback not in self._subscribers:
            self._subscribers.append(callback)
        self._notify_subscribers()

    def unsubscribe(self, callback: Callable[[], None]) -> None:
        """Stop calling `callback`."""
        self._subscribers = [subscriber for subscriber in self._subscribers if subscriber != callback]
        self._update_observers()

    def schedule_refresh(self) -> None:
        """Notify subscribers on the next event loop iteration, which coalesces changes and prevents re-entrancy."""
        self._refresh_timer.start(0)

    def close(self) -> None:
        """Discard the preview and stop both worker processes."""
        self.session.stop()
        self.fitter.close()
        self.builder.close()

    def _notify_subscribers(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing() and self._subscribers:
            self._refresh_timer.start(100)
            return
        self._update_observers()
        for callback in self._subscribers:
            callback()

    def _update_observers(self) -> None:
        self._observers.clear()
        if not self._subscribers:
            return
        scene, observe = slicer.mrmlScene, self._observers.add
        observe(
            scene, (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent), self.schedule_refresh
        )
        for node in get_settings_node(), *slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode"):
            observe(node, [vtkCommand.ModifiedEvent], self.schedule_refresh)
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            observe(node, [getattr(slicer.vtkSegmentation, name) for name in _SEGMENT_EVENTS], self.schedule_refresh)


@cache
def shared_bench() -> ModuleContext:
    """Return the application's single `ModuleContext`."""
    return ModuleContext()
