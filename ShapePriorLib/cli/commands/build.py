"""Learn a model from label maps, or from a cohort file.

A model holds no names or paths, and without --ssc only statistics, so it can be shared.

Example:
  shapeprior build labels/ --label 1,2 -o liver.shapeprior
  shapeprior build livers.cohort --ssc -o liver.shapeprior
  shapeprior build masks/ --label 1 --images radiographs/ -o right-lung.shapeprior
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...errors import ShapePriorError
from .. import options
from ..cluster import open_executor
from ..cohorts import add_correspondence_options, report_cases
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser, "LABELS", "label maps, directories of them, or one cohort file")
    options.add_output(parser, "MODEL", "the model file to write")
    parser.add_argument("--cohort", type=Path, metavar="FILE", help="also save the corresponding points here")
    add_correspondence_options(parser)
    parser.add_argument(
        "--images",
        metavar="DIRECTORY",
        help="the cases' scans, named after them: learn their appearance, for `segment`",
    )
    parser.add_argument(
        "--landmarks",
        metavar="DIRECTORY|auto",
        help="normalise bodies by landmark files named after the cases, or by the label maps' other structures",
    )
    parser.add_argument(
        "--patients",
        type=Path,
        metavar="CSV",
        help="a table with a column 'patient', so that each counts once (default: find repeat scans by shape)",
    )
    parser.add_argument(
        "--criterion", choices=("loo", "aic"), default="loo", help="choose q* by leave-one-out (the default) or by AIC"
    )
    parser.add_argument(
        "--ssc", action="store_true", help="add sparse shape composition, which puts every case's shape in the model"
    )
    options.add_rigid(parser)
    options.add_seed(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...building.pipeline import build_model
    from ...cohort import load_cohort
    from ...io.archive.storage import check_archive_output
    from ...reporting.summaries import describe_cohort, describe_model

    stored = load_cohort(arguments.inputs[0]) if _is_cohort(arguments) else None
    cases = [] if stored else options.select_cases(arguments)
    for output in filter(None, (arguments.output, arguments.cohort)):
        check_archive_output(output, [*arguments.inputs, arguments.patients, *(case.source for case in cases)])
    with open_executor(arguments.scheduler) as executor:
        model, cohort = build_model(
            stored or cases,
            arguments.label,
            arguments.points,
            options.get_optional_path("images", arguments),
            correspondence=arguments.correspondence or "template",
            landmarks="auto" if arguments.landmarks == "auto" else options.get_optional_path("landmarks", arguments),
            patients=arguments.patients,
            cohort_path=arguments.cohort,
            scale=not arguments.rigid,
            criterion=arguments.criterion,
            ssc=arguments.ssc,
            seed=arguments.seed,
            executor=executor,
            resume=options.get_optional_path("resume", arguments),
            progress=console.report_progress,
        )
    model.save(arguments.output)
    report_cases(cohort, console, known=stored)
    text, data = describe_model(model)
    data |= {"cohort": describe_cohort(cohort)[1], "output": arguments.output}
    console.print_result(f"{text}\nWrote {arguments.output}", data)


def _is_cohort(arguments: Namespace) -> bool:
    """Return whether the input is a cohort file. Raise `ShapePriorError` if the options conflict."""
    from ...io.archive.storage import is_archive

    if arguments.cohort and arguments.cohort.resolve() == arguments.output.resolve():
        raise ShapePriorError(f"{arguments.output}: cannot be both the model and the cohort")
    if len(arguments.inputs) > 1 or not is_archive(arguments.inputs[0]):
        return False
    names = "label", "points", "correspondence", "mirror", "other_side"
    if flags := " and ".join(f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name)):
        raise ShapePriorError(f"{arguments.inputs[0]}: a cohort already has its points; leave out {flags}")
    return True
