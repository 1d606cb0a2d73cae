"""Finish an organ from a few painted slices, or from any other paint.

Finished slices are kept exactly. It prints the volume with a 90% interval, and the slice to paint next.

Example:
  shapeprior complete painted.seg.nrrd --label liver --image ct.nii.gz -o whole.seg.nrrd
"""

from argparse import ArgumentParser, Namespace

from ..console import Console
from ..correcting import add_correction_options, prefetch_inputs, run_corrections


def add_arguments(parser: ArgumentParser) -> None:
    add_correction_options(parser, "partly painted label maps, or directories of them")


def run_command(arguments: Namespace, console: Console) -> None:
    with prefetch_inputs(arguments):
        from ...batch import complete_files

        run_corrections(complete_files, arguments, console)
