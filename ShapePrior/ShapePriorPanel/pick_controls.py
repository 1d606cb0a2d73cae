"""Picking a region of the model, and listing the cases that drive its q*."""

from collections.abc import Callable, Sequence

from slicer.i18n import tr as _

from ShapePriorLib.analysis.terms import DrivingCase, Region, TermAnalysis
from ShapePriorLib.geometry.masks import get_length_unit
from ShapePriorScene.markups import PointPicker
from ShapePriorScene.model_display import CASE_COLOUR, CASE_ROLE
from ShapePriorScene.nodes import find_node

from .bench import ModuleContext
from .controls import Form, MessageLabel
from .job_status import JobStatus
from .table import Table, TableRow


class PickControls:
    """The outcome of a pick, added to `form`. `is_edge_map` tells whether to pick edges instead of points."""

    def __init__(self, context: ModuleContext, form: Form, status: JobStatus, is_edge_map: Callable[[], bool]) -> None:
        self._logic, self._status, self._is_edge_map = context.logic, status, is_edge_map
        self._picker, self._message = PointPicker(self._on_picked), MessageLabel()
        self._cases: tuple[DrivingCase, ...] = ()
        tooltip = _("The cases far from the rest here. A positive offset is a bulge. Click one to show it.")
        headers = [_("Outlying case"), _("Deviation (SD)"), _("Offset")]
        self._table = Table(headers, tooltip, on_clicked=self._show_case)
        form.add_rows(self._message.widget, self._table.widget)

    def refresh(self) -> None:
        if self._cases and not find_node(CASE_ROLE):  # The scene was closed, or shows something else.
            self.stop()

    def start(self) -> None:
        """Wait for a click on the shape."""
        self._picker.start()
        self._message.set_text(_("Click the shape in the 3D view. Afterwards you can drag the point."))

    def stop(self) -> None:
        """Remove the picked point, and clear the list of cases."""
        self._picker.stop()
        self._message.set_text("")
        self._table.set_rows([])
        self._cases = ()

    def _on_picked(self, position: Sequence[float]) -> None:
        self._status.run_action(lambda: self._inspect_position(position))

    def _inspect_position(self, position: Sequence[float]) -> None:
        term = self._logic.inspect(position, edge=self._is_edge_map())
        region = self._logic.inspect_region(position, edge=self._is_edge_map())
        self._message.set_text(_format_pick_summary(term, region, self._logic.model.significance is not None))
        self._cases = region.cases
        self._show_case(0)

    def _show_case(self, index: int) -> None:
        unit = get_length_unit(self._logic.model.nominal_pixel_width)
        rows = [
            TableRow(
                (case.name, f"{case.deviation_sd:.1f}", f"{case.offset_mm:+.1f} {unit}"),
                colour=CASE_COLOUR if row == index else None,
            )
            for row, case in enumerate(self._cases)
        ]
        self._table.set_rows(rows)
        if self._cases:
            self._logic.show_driving_case(self._cases[index])


def _format_pick_summary(term: TermAnalysis, region: Region, is_tested: bool) -> str:
    template = _("Point {0}") if len(term.point_indices) == 1 else _("Edge from point {0} to {1}")
    verdict = _("significant") if region.is_significant else _("not significant") if is_tested else _("not tested")
    cases = (
        _("The case marked in green is shown over the mean.")
        if region.cases
        else _("No case is an outlier in this region.")
    )
    return f"{template.format(*term.point_indices)}: q* = {term.q:.3f}, {verdict}. {cases}"
