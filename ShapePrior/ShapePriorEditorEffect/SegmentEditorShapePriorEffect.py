"""The Segment Editor effect. Slicer executes this file under its directory's name, so imports must be absolute."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import qt
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from slicer.i18n import tr as _
from vtkmodules.vtkCommonCore import vtkCommand

from ShapePriorPanel.lazy_view import LazyView
from ShapePriorPanel.registration import ICON_PATH, create_effect

if TYPE_CHECKING:
    from ShapePriorPanel.effect_options import EffectOptions


class SegmentEditorShapePriorEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: qt.QObject) -> None:
        scriptedEffect.name = "Shape prior"
        scriptedEffect.title = _("Shape prior")
        scriptedEffect.perSegment = True
        scriptedEffect.showEffectCursorInSliceView = False
        super().__init__(scriptedEffect)
        self._options: LazyView[EffectOptions] | None = None

    def clone(self) -> qt.QObject:
        return create_effect()

    def icon(self) -> qt.QIcon:
        return qt.QIcon(str(ICON_PATH))

    def helpText(self) -> str:
        return _(
            "<html>Repair or finish a segment using a statistical model of the organ's shape<br>.<p>"
            "<b>Refine</b> proposes corrections for leaks and missing parts. "
            "<b>Complete</b> finishes the organ from a few painted slices. "
            "<b>Segment the scan</b> fills an empty segment.<p>"
            "To steer a preview, choose <b>Inside</b> or <b>Outside</b> and click in a slice view.<p>"
            "Blue is added and orange is removed. Nothing changes until you press Apply.</html>"
        )

    def setupOptionsFrame(self) -> None:
        """Do nothing: `activate` creates the options, so that the effect does not slow the editor's start-up."""

    def setMRMLDefaults(self) -> None:
        """Do nothing: the defaults are defined in `Settings`, which the panel shares."""

    def updateMRMLFromGUI(self) -> None:
        """Do nothing: each control writes its own setting."""

    def updateGUIFromMRML(self) -> None:
        if self._options and self._options.view:
            self._options.view.refresh()

    def processInteractionEvents(self, callerInteractor: Any, eventId: int, viewWidget: qt.QWidget) -> bool:
        """Use a left click in a slice view, unless a modifier key asks Slicer for something else, such as panning."""
        if eventId != vtkCommand.LeftButtonPressEvent or viewWidget.className() != "qMRMLSliceWidget":
            return False
        has_modifier = (
            callerInteractor.GetShiftKey() or callerInteractor.GetControlKey() or callerInteractor.GetAltKey()
        )
        if has_modifier or not self._options or not self._options.view:
            return False
        return self._options.view.handle_click(self.xyToRas(callerInteractor.GetEventPosition(), viewWidget))

    def activate(self) -> None:
        self._options = self._options or LazyView(self._create_options, self._add_widget)
        self._options.enter()

    def deactivate(self) -> None:
        if self._options:
            self._options.exit()

    def cleanup(self) -> None:
        if self._options:
            self._options.close()
        self._options = None

    def _create_options(self) -> EffectOptions:
        from ShapePriorPanel.bench import shared_bench
        from ShapePriorPanel.effect_options import EffectOptions

        options = EffectOptions(shared_bench(), self.scriptedEffect)
        self._add_widget(options.widget)
        return options

    def _add_widget(self, widget: qt.QWidget) -> None:
        self.scriptedEffect.addOptionsWidget(widget)
        widget.show()
