"""Measure a cohort's models against cohort size, by cross-validation.

It gives compactness, generalisation, specificity and held-out likelihood, for each prior where they apply.

Example:
  shapeprior evaluate livers.cohort --patients patients.csv -o quality.csv --report quality.html
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ...io.limits import MAX_CASES
from .. import options
from ..cluster import open_executor
from ..console import Console

if TYPE_CHECKING:
    from ...analysis.evaluation import Evaluation


def add_arguments(parser: ArgumentParser) -> None:
    count_type = options.make_range_parser(int, 2, MAX_CASES)
    options.add_cohort(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="also write the scores here")
    options.add_report(parser)
    parser.add_argument(
        "--patients", type=Path, metavar="CSV", help="a table with a column 'patient', whose cases then share a fold"
    )
    parser.add_argument(
        "--folds", type=count_type, default=5, help="how many parts the cases are split into (default: %(default)s)"
    )
    parser.add_argument(
        "--sizes",
        type=count_type,
        nargs="+",
        metavar="CASES",
        help="how many cases to learn from (default: four sizes)",
    )
    parser.add_argument(
        "--distance",
        choices=("points", "surface"),
        default="points",
        help="point to point as in ShapeWorks (the default), or point to surface as in Scalismo",
    )
    options.add_rigid(parser)
    parser.add_argument("--ssc", action="store_true", help="also measure sparse shape composition")
    options.add_seed(parser)
    options.add_scheduler(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...analysis.evaluation import evaluate
    from ...analysis.metadata import read_patients
    from ...cohort import load_cohort
    from ...model.learning import learn

    cohort = load_cohort(arguments.cohort)
    options.check_outputs([arguments.cohort, arguments.patients], csv=arguments.output, html=arguments.report)
    patients = arguments.patients and read_patients(arguments.patients, cohort)
    settings = {"patients": patients, "scale": not arguments.rigid, "ssc": arguments.ssc, "seed": arguments.seed}
    with open_executor(arguments.scheduler) as executor:
        evaluation = evaluate(
            cohort,
            folds=arguments.folds,
            sizes=arguments.sizes,
            distance=arguments.distance,
            executor=executor,
            progress=console.report_progress,
            **settings,
        )
    if arguments.output:
        evaluation.save(arguments.output)
    if arguments.report:
        from ...reporting.html import report

        report(arguments.report, learn(cohort, progress=console.report_progress, **settings), evaluation=evaluation)
    console.print_result(_format_scores(evaluation), [asdict(score) for score in evaluation.scores])


def _format_scores(evaluation: Evaluation) -> str:
    sizes = sorted({score.cases for score in evaluation.scores})
    lines = ["cases " + "".join(f"{size:9}" for size in sizes)]
    for measure, unit in evaluation.measures.items():
        lines += ["", f"{measure.capitalize()} ({unit})"]
        for prior, (_, values, _) in evaluation.curves(measure).items():
            lines.append(f"{prior:6}" + "".join(f"{value:#9.4g}" for value in values))
    return "\n".join(lines)
