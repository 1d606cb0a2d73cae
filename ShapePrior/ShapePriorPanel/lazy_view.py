"""Opening the panel or the effect without blocking the window while the numerical libraries are imported."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from threading import Thread
from typing import Protocol

import qt
from slicer.i18n import tr as _

from .controls import create_single_shot_timer

JOIN_TIMEOUT_SECONDS = 0.01


class View(Protocol):
    """The panel, or the effect's options."""

    def enter(self) -> None: ...

    def exit(self) -> None: ...

    def close(self) -> None: ...


class LazyView[ViewType: View]:
    """Shows a placeholder through `add_widget` until the library is imported, and then sets `view` by `create_view`."""

    def __init__(self, create_view: Callable[[], ViewType], add_widget: Callable[[qt.QWidget], object]) -> None:
        self.view: ViewType | None = None
        self._create_view, self._is_entered = create_view, False
        self._steps = self._load_view(add_widget)
        self._step_timer = create_single_shot_timer(self._run_step)
        if "ShapePriorPanel.bench" in sys.modules:
            self.view = create_view()
        else:
            self._run_step()

    def enter(self) -> None:
        """Enter the view, now or once it exists."""
        self._is_entered = True
        if self.view:
            self.view.enter()

    def exit(self) -> None:
        self._is_entered = False
        if self.view:
            self.view.exit()

    def close(self) -> None:
        self._step_timer.stop()
        if self.view:
            self.view.close()

    def _run_step(self) -> None:
        if next(self._steps, False):
            self._step_timer.start(0)

    def _load_view(self, add_widget: Callable[[qt.QWidget], object]) -> Iterator[bool]:
        """Create the view, yielding True wherever the event loop should run."""
        placeholder = qt.QLabel(_("Loading the shape models..."))
        add_widget(placeholder)
        thread = _start_import_thread()
        while thread.is_alive():
            thread.join(JOIN_TIMEOUT_SECONDS)  # Slicer's idle event loop holds the GIL, and joining releases it.
            yield True
        import_module("ShapePriorPanel.panel")
        yield True
        self.view = self._create_view()
        placeholder.hide()
        yield True
        if self._is_entered:
            self.view.enter()


@cache
def _start_import_thread() -> Thread:
    thread = Thread(target=_import_scene_layer)
    thread.start()
    return thread


def _import_scene_layer() -> None:
    """Import the library and load the default model. This must use neither Qt nor the scene."""
    for name in "case_list", "logic":
        import_module(f"ShapePriorScene.{name}")
    storage = import_module("ShapePriorScene.model_storage")
    storage.load_bundled_model(storage.DEFAULT_MODEL)
