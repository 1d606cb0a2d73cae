"""Write each case of a cohort for Slicer, ShapeWorks and spreadsheets.

surfaces/ holds each case's surface in its patient's own space, and particles/ and markups/ its points.
alignment.csv, scores.csv and distances.csv have a row for each case: its transform onto mean.vtp, its mode
scores, and its signed distance from the mean at each point.

Example:
  shapeprior export-cases livers.cohort -o cases/
"""

from argparse import ArgumentParser, Namespace

from .. import options
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cohort(parser)
    options.add_output(parser, "DIRECTORY", "where to write the files")
    options.add_rigid(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...analysis.exchange import export_cases
    from ...cohort import load_cohort

    cohort = load_cohort(arguments.cohort)
    written = export_cases(cohort, arguments.output, scale=not arguments.rigid, progress=console.report_progress)
    console.print_result(f"Wrote {len(cohort.cases):,} cases to {arguments.output}", {"files": written})
