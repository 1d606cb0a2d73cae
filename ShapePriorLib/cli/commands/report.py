"""Write one self-contained HTML page about a model: its q* maps, its modes and its compactness.

The page names no cases. `check`, `evaluate` and `compare` write pages of their own, with --report.

Example:
  shapeprior report liver.shapeprior -o liver.html
"""

from argparse import ArgumentParser, Namespace

from .. import options
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_argument(parser)
    options.add_output(parser, "HTML", "the page to write")


def run_command(arguments: Namespace, console: Console) -> None:
    from ...model.loading import load_model
    from ...reporting.html import report

    options.check_outputs([arguments.model], html=arguments.output)
    report(arguments.output, load_model(arguments.model))
    console.print_result(f"Wrote {arguments.output}", {"output": arguments.output})
