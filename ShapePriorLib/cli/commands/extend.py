"""Add cases to a cohort, without moving the points of those that it has.

Example:
  shapeprior extend livers.cohort new/ --label 1,2 -o more-livers.cohort
"""

from argparse import ArgumentParser, Namespace

from .. import options
from ..cluster import open_executor
from ..cohorts import report_cases
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cohort(parser)
    options.add_inputs(parser, "LABELS", "the new label maps or meshes, or directories of them")
    options.add_output(parser, "COHORT", "the cohort file to write, which may be the one that was read")
    parser.add_argument(
        "--other-labels",
        action="store_true",
        help="accept a --label that differs from the cohort's, for the same organ",
    )
    options.add_scheduler(parser)
    options.add_resume(parser)
    options.add_mirroring(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...cohort import load_cohort
    from ...correspondence.pipeline import extend
    from ...io.archive.storage import check_archive_output
    from ...io.guard import get_guard
    from ...reporting.summaries import describe_cohort

    original, cases = load_cohort(arguments.cohort), options.select_cases(arguments)
    # The extended cohort contains the original, so it may replace it.
    is_in_place = arguments.output.resolve() == arguments.cohort.resolve()
    guard = get_guard().allow_in_place([arguments.cohort] if is_in_place else [])
    with guard.activate():
        check_archive_output(arguments.output, [case.source for case in cases])
    resume, progress = options.get_optional_path("resume", arguments), console.report_progress
    with open_executor(arguments.scheduler) as executor:
        cohort = extend(
            original,
            cases,
            arguments.label,
            other_labels=arguments.other_labels,
            executor=executor,
            resume=resume,
            progress=progress,
        )
    with guard.activate():
        cohort.save(arguments.output)
    report_cases(cohort, console, original)
    text, data = describe_cohort(cohort)
    added_count = len(cohort.cases) - len(original.cases)
    data |= {"added": added_count, "output": arguments.output}
    console.print_result(f"{text}\nWrote {arguments.output}, with {added_count:,} more", data)
