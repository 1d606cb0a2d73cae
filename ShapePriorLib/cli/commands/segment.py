"""Find the organ in images, such as the liver in a CT. For another organ, build a model with --images.

An image in which the organ is not found gets an error, and no mask.

Example:
  shapeprior segment ct.nii.gz -o liver.nii.gz
  shapeprior segment chest.png --model right-lung.shapeprior -o lung.png
  shapeprior segment radiographs/ --model right-lung.shapeprior -o lungs/
"""

from argparse import ArgumentParser, Namespace

from .. import options, organs
from ..cluster import open_executor
from ..console import Console
from ..correcting import describe_cases, prefetch_inputs, print_summaries


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IMAGE", help="radiographs or scans, or directories of them")
    options.add_output(parser, "OUT", "a file for one image, or a directory")
    organs.add_organ_options(parser)
    options.add_clicks(parser)
    options.add_prior(parser)
    options.add_scheduler(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    with prefetch_inputs(arguments):
        _segment_images(arguments, console)


def _segment_images(arguments: Namespace, console: Console) -> None:
    from ...batch import segment_files
    from ...results.summary import SEGMENTATION_FIELDS, ResultSummary

    model, progress = organs.load_models(arguments), console.report_progress
    organs.check_table(arguments)
    with open_executor(arguments.scheduler) as executor:
        summaries = segment_files(
            model,
            [options.resolve_worker_path(path, arguments) for path in arguments.inputs],
            options.resolve_worker_path(arguments.output, arguments),
            prior=arguments.prior,
            executor=executor,
            progress=progress,
            **options.get_clicks(arguments),
        )
    organs.write_table(arguments, (summary.volumes for summary in summaries))

    def describe_summary(summary: ResultSummary) -> list[str]:
        assert summary.volumes
        volumes_ml = summary.volume_ml or 0, *(summary.interval_ml or ())
        size, *interval = map(summary.volumes.format_volume, volumes_ml)
        detail = f"a 90% interval from {' to '.join(interval)}" if interval else f"a support of {summary.support:.2f}"
        return [f"{size}, with {detail}"]

    print_summaries(describe_cases(summaries, describe_summary), summaries, SEGMENTATION_FIELDS, console)
