"""The options widget of the Segment Editor effect."""

from collections.abc import Hashable, Sequence

import qt
import slicer
from slicer.i18n import tr as _

from ShapePriorLib.worker.calls import Job
from ShapePriorScene.editing import Edit
from ShapePriorScene.scans import get_scan_version, get_valid_scan
from ShapePriorScene.settings import read_settings

from .bench import ModuleContext
from .controls import Form
from .fit_controls import FitControls
from .messages import get_scan_tooltip
from .model_selector import ModelSelector
from .setting_controls import SettingControls


class EffectOptions:
    """The `FitHost` for the Segment Editor. It uses the editor's selection, masking and undo history."""

    receives_clicks = True

    def __init__(self, context: ModuleContext, effect: qt.QObject) -> None:
        self._context, self._effect = context, effect
        self._settings = SettingControls()
        self._model_selector = ModelSelector(context)
        self._controls = FitControls(context, self)
        form = Form()
        self.widget = form.widget
        form.add_field(_("Model:"), self._model_selector.widget)
        form.add_rows(
            self._settings.create_check_box("use_scan", _("Use the source volume as the scan"), get_scan_tooltip())
        )
        form.add_rows(self._controls.widget)

    def enter(self) -> None:
        self._context.subscribe(self.refresh)
        self._context.fitter.start_process()

    def refresh(self) -> None:
        self._model_selector.refresh()
        self._settings.refresh()
        self._controls.refresh()

    def exit(self) -> None:
        self._context.unsubscribe(self.refresh)
        self._controls.exit()

    def close(self) -> None:
        self._context.unsubscribe(self.refresh)
        self._controls.close()

    def handle_click(self, position: Sequence[float]) -> bool:
        """Steer the preview with a click at `position`, in world RAS millimetres. Return whether it was used."""
        return self._controls.clicks.handle_click(position)

    def get_segment(self) -> tuple[slicer.vtkMRMLSegmentationNode, str] | None:
        editor = self._effect.parameterSetNode()
        node, segment_id = (editor.GetSegmentationNode(), editor.GetSelectedSegmentID()) if editor else (None, None)
        return (node, segment_id) if node and segment_id and node.GetSegmentation().GetSegment(segment_id) else None

    def get_scan(self) -> slicer.vtkMRMLVolumeNode | None:
        return (
            get_valid_scan(self._effect.parameterSetNode().GetSourceVolumeNode()) if read_settings().use_scan else None
        )

    def get_masking_state(self) -> Hashable:
        editor = self._effect.parameterSetNode()
        source = editor.GetSourceVolumeIntensityMask() and editor.GetSourceVolumeNode()
        intensity_mask = source and (get_scan_version(source), editor.GetSourceVolumeIntensityMaskRange())
        display = editor.GetMaskMode() and editor.GetSegmentationNode().GetDisplayNode()
        return (
            editor.GetMaskMode(),
            editor.GetMaskSegmentID(),
            intensity_mask,
            display and display.GetVisibleSegmentIDs(),
        )

    def restrict_edit(self, edit: Edit) -> Edit:
        editor = self._effect.parameterSetNode()
        source = self._effect.sourceVolumeImageData() if editor.GetSourceVolumeIntensityMask() else None
        return edit.restrict_to_editable_area(editor, source)

    def create_apply_job(self, edit: Edit) -> Job[None] | None:
        is_confirmed = self._effect.confirmCurrentSegmentVisible()
        return edit.write_segments(self._effect.saveStateForUndo) if is_confirmed else None
