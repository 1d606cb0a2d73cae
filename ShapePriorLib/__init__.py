"""Learn robust shape priors from labelled volumes, then check, repair and finish segmentations.

labelled volumes ── correspond ──> Cohort ── learn ──> Model ── refine, complete, segment, check ──> Result
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are imported lazily, so that `shapeprior --help` and Slicer's start-up import no numerical library.
_MODULE_BY_NAME = {
    "Cancelled": "errors",
    "ShapePriorError": "errors",
    "Cohort": "cohort",
    "Model": "model.model",
    "Completion": "results.result",
    "Correction": "results.result",
    "Result": "results.result",
    "Segmentation": "results.segmentation",
    "OrganSet": "multi_organ.organ_set",
    "load_organs": "multi_organ.organ_set",
    "MultiOrganResult": "results.multi_organ",
    "VolumeRow": "results.volumes",
    "measure_volumes": "analysis.volumetry",
    "write_volumes": "results.volumes",
    "build": "building.pipeline",
    "correspond": "correspondence.pipeline",
    "extend": "correspondence.pipeline",
    "learn": "model.learning",
    "learn_appearance": "building.pipeline",
    "normalise": "correspondence.normalising",
    "load": "model.loading",
    "load_cohort": "cohort",
    "refine_files": "batch",
    "complete_files": "batch",
    "segment_files": "batch",
    "export_maps": "model.exports",
    "select_q": "priors.selection",
    "Finding": "analysis.findings",
    "check": "analysis.checking",
    "write_findings": "analysis.findings",
    "screen": "building.screening",
    "Evaluation": "analysis.evaluation",
    "evaluate": "analysis.evaluation",
    "Comparison": "analysis.groups",
    "compare": "analysis.groups",
    "read_columns": "analysis.metadata",
    "read_groups": "analysis.metadata",
    "export_cases": "analysis.exchange",
    "import_points": "correspondence.particles",
    "mirror": "io.cases.mirroring",
    "report": "reporting.html",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
