"""Make a cohort from points that another tool has put in correspondence.

Each case is one ShapeWorks .particles file, Slicer .mrk.json or .fcsv, or mesh, with its points in the same
order. `shapeprior build` then learns from the cohort.

Example:
  shapeprior import-points study_particles/ -o study.cohort
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="POINTS", help="one file for each case, or a directory")
    options.add_output(parser, "COHORT", "the cohort file to write")
    parser.add_argument(
        "--mesh", type=Path, help="a mesh of the same points, for its cells (default: made from the mean shape)"
    )


def run_command(arguments: Namespace, console: Console) -> None:
    from ...correspondence.particles import import_points
    from ...reporting.summaries import describe_cohort

    options.check_outputs([*arguments.inputs, arguments.mesh], cohort=arguments.output)
    cohort = import_points(arguments.inputs, arguments.mesh, progress=console.report_progress)
    cohort.save(arguments.output)
    text, data = describe_cohort(cohort)
    console.print_result(f"{text}\nWrote {arguments.output}", {**data, "output": arguments.output})
