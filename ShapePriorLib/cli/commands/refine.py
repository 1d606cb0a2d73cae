"""Repair leaks, missing parts, islands and holes in segmentations.

By default only artefacts and what the scan supports are corrected. What could be real anatomy or surgery is
listed, and applied with --accept likely. Every other voxel and label stays as it was.
If the output is a directory, rerunning an interrupted command resumes it.

Example:
  shapeprior refine organs.nii.gz --label 6 --image ct.nii.gz -o refined.nii.gz
  shapeprior refine labels/ --label 1,2 --images scans/ -o refined/
  shapeprior refine labels/ --organs liver=6,spleen=1,kidney=2,kidney=3 --table volumes.csv -o refined/
"""

from argparse import ArgumentParser, Namespace

from ..console import Console
from ..correcting import add_correction_options, prefetch_inputs, run_corrections
from ..options import make_range_parser


def add_arguments(parser: ArgumentParser) -> None:
    add_correction_options(parser, "label maps, or directories of them")
    parser.add_argument(
        "--accept",
        choices=("safe", "likely"),
        default="safe",
        help="likely also applies corrections that could be real anatomy or surgery (default: %(default)s)",
    )
    parser.add_argument(
        "--sensitivity",
        type=make_range_parser(float, 0, 1),
        default=0.5,
        help="from 0 to 1; higher applies less certain corrections too (default: %(default)s)",
    )
    parser.add_argument(
        "--allow",
        choices=("both", "add", "remove"),
        default="both",
        help="which corrections may be applied; use remove after a resection (default: %(default)s)",
    )


def run_command(arguments: Namespace, console: Console) -> None:
    settings = {name: getattr(arguments, name) for name in ("accept", "sensitivity", "allow")}
    with prefetch_inputs(arguments):
        from ...batch import refine_files

        run_corrections(refine_files, arguments, console, **settings)
