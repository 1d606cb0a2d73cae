"""Actions that check cases, evaluate a model, compare groups and export results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import slicer

import ShapePriorLib as sp
from ShapePriorLib.analysis.findings import sort_findings
from ShapePriorLib.analysis.metadata import read_comparison_inputs
from ShapePriorLib.cohort import Failure
from ShapePriorLib.io.atomic import FilePath
from ShapePriorLib.io.cases.labels import Labels, split_labels
from ShapePriorLib.model.exports import export_maps
from ShapePriorLib.worker.calls import Call, Job
from ShapePriorLib.worker.tasks import check_organs, find_case_scan, save_report

from ..cases import Case, assign_case_names, is_node, to_library_cases
from ..charts import create_table, show_chart
from ..finding_viewer import FindingViewer
from ..i18n import _
from ..model_display import show_difference
from ..model_storage import cache_model, get_bundled_name
from ..organs import get_bundled_organ, list_organ_segments
from ..segments import get_segment_names
from .action import action
from .models import ModelActions


class CohortActions(ModelActions):
    def __init__(self) -> None:
        super().__init__()
        self._finding_viewer = FindingViewer()
        self._checked_nodes: dict[str, slicer.vtkMRMLNode] = {}
        self._findings: list[sp.Finding] = []

    @action
    def check(
        self,
        cases: Case | Iterable[Case],
        label: Labels | None = None,
        images: FilePath | None = None,
        *,
        organs: str | None = None,
    ) -> Job[list[sp.Finding]]:
        """Return a finding for each of `cases` (files, directories or nodes), in descending order of score.

        `label` selects the organ by segment name or label value. `images` is a directory of the cases' scans. Instead
        of `label`, `organs` selects several organs of files, as for `sp.load_organs`. Each then has its own finding.
        """
        cases, findings = assign_case_names(cases), list[sp.Finding]()
        if organs and any(map(is_node, cases)):
            raise sp.ShapePriorError(_("The scene's masks are checked one organ at a time. Give only its labels."))
        if organs:
            findings = yield Call(check_organs, cases, organs, images=images)
        else:
            cases_by_organ = defaultdict(list)
            for case in cases:
                cases_by_organ[get_bundled_name(_find_case_organ(case, label))].append(case)
            for organ, organ_cases in cases_by_organ.items():
                sources, failures = yield from to_library_cases(organ_cases, label)
                findings += yield Call(sp.check, sources, cache_model(organ), label, images=images)
                findings += map(_create_failed_finding, failures)
        self._checked_nodes = {case.name: case.source for case in cases if is_node(case)}
        self._findings = sort_findings(findings)
        return list(self._findings)

    @action
    def show_finding(self, finding: sp.Finding, scans: FilePath | None = None) -> Job[None]:
        """Open the case of `finding` at its location, with the surface coloured by deviation from the model.

        `scans` is an optional directory that contains the case's scan. If it does not, the case is opened without one,
        and then `ShapePriorError` is raised.
        """
        scan, reason = None, ""
        if scans and finding.file:
            scan, reason = yield Call(find_case_scan, finding.name, finding.file, scans)
        node = self._checked_nodes.get(finding.name)
        related = [other for other in self._findings if other.name == finding.name and other is not finding]
        yield from self._finding_viewer.show_finding(finding, related, node if node and node.GetScene() else None, scan)
        if reason:
            message = _("{name} is shown without a scan: {reason}")
            raise sp.ShapePriorError(message.format(name=finding.name, reason=reason))

    @action
    def evaluate(self, **options: Any) -> Job[sp.Evaluation]:
        """Cross-validate each prior on the open cohort, and fill a table node. `options` go to `sp.evaluate`."""
        evaluation = yield Call(sp.evaluate, self._require_cohort(), **options)
        fields = "measure", "prior", "cases", "value", "error"
        columns = {field: [getattr(score, field) for score in evaluation.scores] for field in fields}
        create_table("evaluation", _("Model evaluation"), columns)
        return evaluation

    def plot_evaluation(self, evaluation: sp.Evaluation, measure: str) -> slicer.vtkMRMLPlotChartNode:
        """Plot `measure`, a key of `evaluation.measures`, against the number of training cases for each prior."""
        curves = {prior: curve[:2] for prior, curve in evaluation.curves(measure).items()}
        return show_chart("measure", measure.capitalize(), (_("Training cases"), evaluation.measures[measure]), curves)

    @action
    def compare(self, groups: FilePath | Sequence[str | None], **options: Any) -> Job[sp.Comparison]:
        """Compare two groups of the open cohort, and display the difference.

        `groups` is the path of a CSV file, or one group name for each case. `options` go to `sp.compare`. With a
        file, `column`, `variable` and `covariates` are its headings, as for `read_comparison_inputs`.
        """
        cohort = self._require_cohort()
        if isinstance(groups, str | PathLike):
            headings = {key: options.pop(key) for key in ("column", "variable", "covariates") if key in options}
            options = read_comparison_inputs(groups, cohort, **headings) | options
        else:
            options["groups"] = groups
        comparison = yield Call(sp.compare, cohort, **options)
        self.show_comparison(comparison)
        return comparison

    def show_comparison(self, comparison: sp.Comparison, *, everywhere: bool = False) -> slicer.vtkMRMLModelNode:
        """Colour the mean by the group difference of `comparison` in mm, where significant or `everywhere`."""
        return show_difference(comparison, everywhere=everywhere)

    @action
    def save_report(self, path: FilePath, **sections: Any) -> Job[None]:
        """Write the model's HTML report to `path`. `sections`, such as `evaluation`, go to `sp.report`."""
        yield Call(save_report, cache_model(), path, **sections)

    def export_maps(self, output_directory: FilePath, *, overwrite: bool = False) -> list[Path]:
        """Write the mean with each q* map to `output_directory`, as `sp.export_maps` does. Return the paths."""
        return export_maps(self.model, output_directory, overwrite=overwrite)

    @action
    def export_cases(self, output_directory: FilePath, *, overwrite: bool = False) -> Job[list[Path]]:
        """Write each case of the open cohort to `output_directory`, as `sp.export_cases` does. Return the paths."""
        cohort = self._require_cohort()
        return (yield Call(sp.export_cases, cohort, output_directory, scale=self.model.scaled, overwrite=overwrite))


def _find_case_organ(case: Case, label: Labels | None) -> str:
    """Return the bundled model that `label` names, or else that of the only segment of `case`, or an empty string."""
    if label is not None:
        return next(filter(None, (get_bundled_organ(str(key)) for key in split_labels(label))), "")
    node = case.source if is_node(case) and isinstance(case.source, slicer.vtkMRMLSegmentationNode) else None
    return next(iter(list_organ_segments(node).values()), "") if len(get_segment_names(node)) == 1 else ""


def _create_failed_finding(failure: Failure) -> sp.Finding:
    row = sp.VolumeRow(failure.name, "", "", "failed", True, failure.reason)
    return sp.Finding(None, failure.reason, name=failure.name, failed=True, volumes=row)
