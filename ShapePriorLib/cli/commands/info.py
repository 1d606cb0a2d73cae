"""Describe a model, with its card, or list a cohort's cases.

Example:
  shapeprior info liver
  shapeprior info livers.cohort --json
"""

from argparse import ArgumentParser, Namespace

from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="liver", metavar="FILE", help="a model or a cohort (default: the bundled liver)"
    )


def run_command(arguments: Namespace, console: Console) -> None:
    from ...cohort import load_cohort
    from ...io.archive.storage import read_archive_kind
    from ...model.loading import load_model, resolve_model_path
    from ...reporting.summaries import describe_cohort, describe_model, list_cases

    if read_archive_kind(resolve_model_path(arguments.file)) == "cohort":
        cohort = load_cohort(arguments.file)
        text, data = describe_cohort(cohort)
        console.print_result(f"{list_cases(cohort)}\n\n{text}", data)
    else:
        console.print_result(*describe_model(load_model(arguments.file)))
