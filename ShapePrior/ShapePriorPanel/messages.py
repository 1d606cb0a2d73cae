"""User-facing text for the library's names and results."""

import slicer
from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorLib.results.result import Correction
from ShapePriorLib.worker.organs import MultiOrganProposal, Transfer
from ShapePriorLib.worker.proposal import Proposal
from ShapePriorScene.case_list import CaseList
from ShapePriorScene.editing import format_volume_after
from ShapePriorScene.model_storage import get_bundled_name
from ShapePriorScene.organs import find_segment_organ
from ShapePriorScene.preview import CORRECTION_COLOURS

from .table import TableRow

MAX_NEGLIGIBLE_CONFIDENCE = 0.5


def get_scan_tooltip() -> str:
    return _("With the scan, corrections follow the organ's real edge, and a resection is not filled in.")


def get_no_cases_reason(case_list: CaseList) -> str:
    """Return why actions that need cases are disabled, or an empty string if `case_list` includes a case."""
    return "" if case_list.get_included_cases() else _("Add and tick some cases in step 1 first.")


def get_no_cohort_reason(cohort: sp.Cohort | None) -> str:
    """Return why actions that need a cohort are disabled, or an empty string if `cohort` is not None."""
    return "" if cohort else _("Build a model, or open a cohort, first.")


def format_saved_message(path: str) -> str:
    return _("Saved {path}").format(path=path)


def get_prior_titles(model: sp.Model | None) -> dict[str, str]:
    """Return the display title of each prior of `model`, by prior name."""
    titles = {
        "auto": _("Automatic"),
        "qexp": _("q-exponential graph"),
        "rbm": _("Boltzmann machine"),
        "pca": _("Principal components"),
        "ssc": _("Sparse composition"),
    }
    return {name: titles.get(name, name) for name in (model.prior_names if model else ())}


def format_model_note(node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> str:
    """Return which bundled model the segment gets, unless that is obvious. Raise as `find_segment_organ` does."""
    organ, chosen_name = find_segment_organ(node, segment_id), get_bundled_name()
    if not chosen_name or organ == chosen_name:
        return ""
    if organ:
        return _("Recognised as the {organ}, so that model is used.").format(organ=organ)
    return _("The segment's name states no organ, so it is taken for a {organ}.").format(organ=chosen_name)


def format_correction_rows(proposal: Proposal) -> list[TableRow]:
    """Return one table row for each correction of `proposal`."""
    if proposal.is_whole_organ and all(correction.applied for correction in proposal.corrections):
        return []  # A completion or a segmentation is applied as a whole.
    rows = []
    for correction in proposal.corrections:
        change = {"add": _("Add {size}"), "remove": _("Remove {size}"), "move": _("Move {size}")}[correction.kind]
        evidence = {
            True: _("The scan supports this."),
            False: _("The scan disagrees."),
            None: _("This is based on shape alone, and could be real anatomy or surgery."),
        }[correction.supported]
        if correction.artefact:
            evidence = _("No anatomy or surgery leaves this artefact.")
        percent = f"{min(correction.confidence, 0.99):.0%}"  # Never round up to 100%.
        confidence = _("the scan disagrees") if correction.supported is False else percent
        if correction.locked:
            evidence, confidence = _("It cannot be applied, because it is in another segment."), _("in another segment")
        location = ", ".join(
            filter(None, (_format_organs(proposal, correction), correction.artefact, correction.place))
        )
        cells = change.format(size=proposal.describe_volume(correction.volume_ml)), location, confidence
        tooltip = f"{cells[0]}, {location} ({percent}). {evidence}"
        rows.append(
            TableRow(
                cells, None if correction.locked else correction.applied, tooltip, CORRECTION_COLOURS[correction.kind]
            )
        )
    return rows


def format_proposal_summary(proposal: Proposal) -> str:
    """Return the volume change of `proposal`, followed by its notes on separate lines."""
    before, after = map(proposal.describe_volume, (proposal.volume_before_ml, proposal.volume_after_ml))
    if isinstance(proposal, MultiOrganProposal):
        summary = _format_organ_volumes(proposal, _("{name}: {before} now, {after} with the ticked corrections."))
    elif proposal.is_whole_organ and proposal.changed:
        summary = _("Estimated {volume}.").format(volume=format_volume_after(proposal))
    elif proposal.changed:
        summary = _("{before} now, {after} with the ticked corrections.").format(before=before, after=after)
    elif proposal.is_whole_organ and not proposal.corrections:
        summary = _("There is nothing to add to these {before}. Refine looks for errors.").format(before=before)
    elif proposal.is_restricted or any(
        correction.confidence > MAX_NEGLIGIBLE_CONFIDENCE for correction in proposal.corrections
    ):
        summary = _("Nothing is ticked, so it stays at {before}.").format(before=before)
    else:
        summary = _("The segment looks right ({before}). There is nothing to change.").format(before=before)
    restrictions = [_("Corrections are limited by the editable area, or by Allow.")] if proposal.is_restricted else []
    return "\n".join([summary, *restrictions, *(note[:1].upper() + note[1:] for note in proposal.notes)])


def format_applied_summary(proposal: Proposal) -> str:
    """Return the volume change of the applied `proposal`, with the interval of the new volume if it has one."""
    if isinstance(proposal, MultiOrganProposal):
        return _("Applied.") + "\n" + _format_organ_volumes(proposal, _("{name}: {before} became {after}."))
    before = proposal.describe_volume(proposal.volume_before_ml)
    return _("Applied: {before} became {after}.").format(before=before, after=format_volume_after(proposal))


def _format_organs(proposal: Proposal, correction: Correction) -> str:
    """Return the organ that `correction` changes, or both organs of a move, if `proposal` has several."""
    if not (isinstance(proposal, MultiOrganProposal) and isinstance(correction, Transfer)):
        return ""
    names = [proposal.names[index] for index in (correction.source, correction.target) if index is not None]
    return _("{0} to {1}").format(*names) if len(names) == 2 else names[0]


def _format_organ_volumes(proposal: MultiOrganProposal, change_template: str) -> str:
    lines = []
    for index, (name, before_ml) in enumerate(zip(proposal.names, proposal.organ_volumes_ml, strict=True)):
        after_ml = proposal.compute_volume_after_ml(index)
        template = _("{name}: {before}, unchanged.") if after_ml == before_ml else change_template
        before, after = map(proposal.describe_volume, (before_ml, after_ml))
        lines.append(template.format(name=name, before=before, after=after))
    return "\n".join(lines)
