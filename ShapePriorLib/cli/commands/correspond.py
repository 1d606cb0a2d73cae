"""Put corresponding points on every case, and save them as a cohort.

A cohort names its cases and holds their shapes, so keep it as private as the label maps.
`shapeprior build` learns from it in seconds.

Example:
  shapeprior correspond labels/ --label 1,2 -o livers.cohort
"""

from argparse import ArgumentParser, Namespace

from .. import options
from ..cluster import open_executor
from ..cohorts import add_correspondence_options, report_cases
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser, "LABELS", "label maps, or directories of them")
    options.add_output(parser, "COHORT", "the cohort file to write")
    add_correspondence_options(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...correspondence.pipeline import correspond
    from ...io.archive.storage import check_archive_output
    from ...reporting.summaries import describe_cohort

    cases = options.select_cases(arguments)
    check_archive_output(arguments.output, [case.source for case in cases])
    with open_executor(arguments.scheduler) as executor:
        cohort = correspond(
            cases,
            arguments.label,
            arguments.points,
            correspondence=arguments.correspondence or "template",
            executor=executor,
            resume=options.get_optional_path("resume", arguments),
            progress=console.report_progress,
        )
    cohort.save(arguments.output)
    report_cases(cohort, console)
    text, data = describe_cohort(cohort)
    console.print_result(f"{text}\nWrote {arguments.output}", {**data, "output": arguments.output})
