"""The options and output that the `refine` and `complete` commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import options, organs
from .cluster import open_executor
from .console import Console

if TYPE_CHECKING:
    from ..results.summary import CorrectionSummary, ResultSummary

_SCAN_SUPPORT_TEXT = {True: "; the scan supports it", False: "; the scan disagrees", None: ""}


def add_correction_options(parser: ArgumentParser, input_help: str) -> None:
    """Add the shared options to `parser`. `input_help` describes the positional inputs."""
    options.add_inputs(parser, "SEGMENTATION", input_help)
    destination = parser.add_mutually_exclusive_group(required=True)
    destination.add_argument("-o", "--output", type=Path, metavar="OUT", help="a file for one case, or a directory")
    destination.add_argument("--in-place", action="store_true", help="overwrite the inputs")
    organs.add_organ_options(parser)
    options.add_case_files(parser)
    options.add_clicks(parser)
    options.add_prior(parser)
    options.add_scheduler(parser)


def prefetch_inputs(arguments: Namespace) -> AbstractContextManager[None]:
    """Return a context in which the images of a single case are read, while the slower imports go on."""
    from ..io.images.files import read_image_file
    from ..io.images.formats import get_image_suffix
    from ..io.prefetch import prefetch_files

    paths = [Path(path) for path in (*arguments.inputs, getattr(arguments, "image", None)) if path]
    is_single_case = len(arguments.inputs) == 1 and paths[0].is_file() and not arguments.scheduler
    return prefetch_files(read_image_file, filter(get_image_suffix, paths) if is_single_case else ())


def run_corrections(process_files: Callable[..., Any], arguments: Namespace, console: Console, **settings: Any) -> None:
    """Call `process_files` with the parsed `arguments` and further `settings`, and print the results to `console`.

    `process_files` is `refine_files` or `complete_files`.
    """
    from ..results.summary import CORRECTION_FIELDS

    model, cases = organs.load_models(arguments), options.select_cases(arguments)
    organs.check_table(arguments)
    with open_executor(arguments.scheduler) as executor:
        summaries = process_files(
            model,
            cases,
            options.get_optional_path("output", arguments),
            images=options.get_optional_path("image", arguments),
            landmarks=options.get_optional_path("landmarks", arguments),
            label=arguments.label,
            in_place=arguments.in_place,
            prior=arguments.prior,
            executor=executor,
            progress=console.report_progress,
            **options.get_clicks(arguments),
            **settings,
        )
    organs.write_table(arguments, (summary.volumes for summary in summaries))
    lines = describe_cases(summaries, _describe_summary)
    if len(cases) > 1:
        lines.append(f"Wrote {len({s.file for s in summaries if not s.error})} of {len(cases)} cases.")
    print_summaries(lines, summaries, CORRECTION_FIELDS, console)


def describe_cases(summaries: list[ResultSummary], describe: Callable[[ResultSummary], list[str]]) -> list[str]:
    """Return a heading for each written case of `summaries`, then the lines that `describe` gives each organ."""
    lines = []
    for heading, group in groupby((s for s in summaries if not s.error), lambda s: f"{s.file} -> {s.output}"):
        lines.append(heading)
        for summary in group:
            status = summary.volumes.status if summary.volumes else "ok"
            details = describe(summary) if summary.dimension else []
            details += summary.notes
            lines += [f"  {summary.organ}" + ("" if status == "ok" else f": {status}")] * bool(summary.organ)
            lines += [("    " if summary.organ else "  ") + detail for detail in details]
    return lines


def print_summaries(lines: list[str], summaries: list[ResultSummary], fields: Sequence[str], console: Console) -> None:
    """Print a batch's result to `console`, as text `lines` or as the `fields` of `summaries`, then each error."""
    console.print_result("\n".join(lines), [summary.to_dict(fields) for summary in summaries])
    for error in dict.fromkeys(summary.error for summary in summaries if summary.error):
        console.print_error(error)
    for summary in summaries:
        if not summary.error and summary.volumes and summary.volumes.status == "failed":
            console.print_error(f"{summary.file}: {summary.organ}: {summary.volumes.reason}")


def _describe_summary(summary: ResultSummary) -> list[str]:
    def format_volume(millilitres: float | None) -> str:
        assert summary.volumes
        return summary.volumes.format_volume(millilitres or 0)

    lines = []
    if summary.interval_ml:
        low, high = map(format_volume, summary.interval_ml)
        lines.append(f"{format_volume(summary.volume_after_ml)}, with a 90% interval from {low} to {high}")
        lines += [f"{name} looks partly painted, so it was extended" for name in summary.partial]
        lines += [f"Paint {summary.next_slice} next to narrow the interval most."] if summary.next_slice else []
    else:
        after = f" before, {format_volume(summary.volume_after_ml)} after" if summary.changed else ", unchanged"
        lines.append(f"{format_volume(summary.volume_before_ml)}{after}")
        lines += [_describe_correction(item, format_volume(item.volume_ml)) for item in summary.corrections]
    return lines


def _describe_correction(correction: CorrectionSummary, size: str) -> str:
    participle = {"add": "added", "remove": "removed", "move": "moved"}[correction.kind]
    size += f" from {correction.source} to {correction.target}" if correction.kind == "move" else ""
    verb = participle if correction.applied else f"not {participle}:"
    support = f"; {correction.artefact}" if correction.artefact else _SCAN_SUPPORT_TEXT[correction.supported]
    return f"{verb} {size}, {correction.place} (confidence {correction.confidence:.2f}{support})"
