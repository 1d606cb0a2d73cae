"""Registration with the application. This runs at start-up, so it must not import numerical libraries."""

from functools import cache
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ShapePriorScene.hierarchy import clean_up_imported_scene

MODULE_DIRECTORY = Path(__file__).parents[1]
ICON_PATH = MODULE_DIRECTORY / "Resources/Icons/ShapePrior.png"


def create_effect() -> Any:
    """Return a new instance of the scripted Segment Editor effect."""
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource((MODULE_DIRECTORY / "ShapePriorEditorEffect/SegmentEditorShapePriorEffect.py").as_posix())
    return effect


@cache
def register_module() -> None:
    """Register the effect, the Sample Data entries and an observer of opened scenes, once."""
    import SampleData

    # The subject hierarchy is still unresolved at `EndImportEvent`.
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndBatchProcessEvent, lambda *arguments: clean_up_imported_scene())
    clean_up_imported_scene()
    create_effect().self().register()
    samples = {_("Synthetic patient"): "load_sample_patient", _("Synthetic livers"): "load_sample_cohort"}
    for name, method_name in samples.items():
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="Shape Prior",
            sampleName=name,
            uris=[],
            fileNames=[],
            thumbnailFileName=str(ICON_PATH),
            customDownloader=lambda source, method_name=method_name: _generate_sample(method_name),
        )


def _generate_sample(method_name: str) -> None:
    from ShapePriorScene.logic import ShapePriorLogic

    with slicer.util.tryWithErrorDisplay(_("The sample could not be generated."), waitCursor=True):
        getattr(ShapePriorLogic(), method_name)()
