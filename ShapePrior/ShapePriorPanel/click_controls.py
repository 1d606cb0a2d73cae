"""The controls that choose what a click in a view marks, and that undo clicks."""

from collections.abc import Sequence
from functools import partial

from slicer.i18n import tr as _

from ShapePriorScene.markups import ClickListener

from .bench import ModuleContext
from .controls import Button, Form, create_button_row
from .fit_request import FitHost


class ClickControls:
    """Visible during a preview of `host`.

    A host that `receives_clicks` passes them to `handle_click`. For any other, these controls enter place mode. That
    would take over the mouse unasked, so they then start with neither side chosen.
    """

    def __init__(self, context: ModuleContext, host: FitHost) -> None:
        self._context, self._host, self._session = context, host, context.session
        self._listener = None if host.receives_clicks else ClickListener(self.handle_click, context.schedule_refresh)
        self._is_inside = True if host.receives_clicks else None  # None ignores clicks.
        inside_tooltip = _("Then click in a slice view where the preview misses part of the organ.")
        outside_tooltip = _("Then click in a slice view where the preview includes what is not the organ.")
        self._side_buttons = {
            True: Button(_("Inside"), inside_tooltip, partial(self._toggle_side, True)),
            False: Button(_("Outside"), outside_tooltip, partial(self._toggle_side, False)),
        }
        for button in self._side_buttons.values():
            button.widget.checkable = True
        self._undo_button = Button(_("Undo click"), _("Remove the last click."), self._session.undo_click)
        form = Form()
        self.widget = form.widget
        form.add_field(_("Click in a slice:"), create_button_row(*self._side_buttons.values(), self._undo_button))

    def handle_click(self, position: Sequence[float]) -> bool:
        """Steer the preview with a click at `position`, in world RAS millimetres. Return whether it was used."""
        if self._is_inside is None or not self._has_preview:
            return False
        self._session.add_click(position, is_inside=self._is_inside)
        return True

    def refresh(self) -> None:
        if self._listener and self._is_inside is not None and not (self._has_preview and self._listener.is_listening):
            self.exit()
        self.widget.setVisible(self._has_preview)
        for is_inside, button in self._side_buttons.items():
            button.widget.checked = is_inside is self._is_inside
        self._undo_button.set_disabled_reason("" if self._session.clicks else _("There is no click to undo."))

    def exit(self) -> None:
        """Leave place mode, if these controls use it."""
        if self._listener:
            self._is_inside = None
            self._listener.stop()

    @property
    def _has_preview(self) -> bool:
        return self._session.host is self._host and self._session.is_active and self._session.mode != "refine organs"

    def _toggle_side(self, is_inside: bool) -> None:
        self._is_inside = None if is_inside is self._is_inside else is_inside
        if self._listener and self._is_inside is None:
            self._listener.stop()
        elif self._listener:
            self._listener.start()
        self._context.schedule_refresh()
