"""Find where the shapes of two groups differ, with a permutation test corrected for testing every point.

The table has a row for each case, with its name and its group. If it also has a column such as 'patient' or
'patient_id', each patient counts once, and the test is paired if every patient is in both groups.
--covariates adjusts for other columns, and --variable tests a column of numbers instead of two groups.

Example:
  shapeprior compare hippocampi.cohort groups.csv --between control patient -o difference/
  shapeprior compare hippocampi.cohort groups.csv --covariates age sex
  shapeprior compare hippocampi.cohort groups.csv --variable age --covariates sex
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from .. import options
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cohort(parser)
    parser.add_argument("table", type=Path, metavar="CSV", help="the cases and their groups")
    tested = parser.add_mutually_exclusive_group()
    tested.add_argument("--column", default="group", help="the column of groups (default: %(default)s)")
    tested.add_argument("--variable", metavar="COLUMN", help="test this column of numbers instead of groups")
    parser.add_argument(
        "--covariates",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="adjust for these columns, such as age and sex",
    )
    parser.add_argument(
        "--between", nargs=2, metavar=("FIRST", "SECOND"), help="the groups to compare: the second minus the first"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIRECTORY", help="write a mesh, a table and a picture here"
    )
    options.add_report(parser)
    options.add_rigid(parser)
    parser.add_argument(
        "--permutations", type=int, default=5000, help="how often the groups are shuffled (default: %(default)s)"
    )
    parser.add_argument("--alpha", type=float, default=0.05, help="the corrected level (default: %(default)s)")
    options.add_seed(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...analysis.groups import compare
    from ...analysis.metadata import read_comparison_inputs
    from ...cohort import load_cohort
    from ...reporting.charts import plot_difference
    from ...reporting.html import report
    from ...reporting.layout import save_figure

    cohort, table, directory = load_cohort(arguments.cohort), arguments.table, arguments.output
    files = {suffix: directory / f"difference.{suffix}" for suffix in ("vtp", "csv", "png") if directory}
    options.check_outputs([arguments.cohort, table], **files, html=arguments.report)
    comparison = compare(
        cohort,
        **read_comparison_inputs(table, cohort, arguments.column, arguments.variable, arguments.covariates),
        between=arguments.between,
        scale=not arguments.rigid,
        permutations=arguments.permutations,
        alpha=arguments.alpha,
        seed=arguments.seed,
        progress=console.report_progress,
    )
    if directory:
        comparison.save(directory)
        save_figure(plot_difference(comparison), files["png"])
    if arguments.report:
        report(arguments.report, comparison=comparison)
    keys = "groups", "variable", "covariates", "omitted", "counts", "paired", "sizes", "size_p", "alpha"
    data = {key: getattr(comparison, key) for key in keys}
    console.print_result(comparison.summary, data | {"regions": [asdict(region) for region in comparison.regions]})
