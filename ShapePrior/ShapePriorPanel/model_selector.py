"""The combo box that chooses the model, in the panel and in the effect."""

from slicer.i18n import tr as _

from ShapePriorLib.model.loading import list_bundled_models
from ShapePriorScene.model_storage import get_bundled_name, get_stored_model_name

from .bench import ModuleContext
from .controls import ComboBox, format_tooltip

_STORED, _REMOVE = "", "<remove>"


class ModelSelector:
    """Lists the bundled models and the one stored in the scene, which a choice of another model does not remove."""

    def __init__(self, context: ModuleContext) -> None:
        self._context, self._box = context, ComboBox(_("The shape model in use."), self._select_model)
        self.widget = self._box.widget

    def refresh(self) -> None:
        options = {name: name.capitalize() for name in list_bundled_models()}
        if (name := get_stored_model_name()) is not None:
            options |= {_STORED: name, _REMOVE: _("Remove {name} from the scene").format(name=name)}
        self._box.set_options(options, get_bundled_name())
        model = self._context.model
        self.widget.toolTip = format_tooltip((model and model.card) or _("The shape model in use."))

    def _select_model(self, value: str) -> None:
        if value == _REMOVE:
            self._context.logic.use_model(None)
        else:
            self._context.logic.select_model(value or None)
        self._context.schedule_refresh()
