"""Build a model from synthetic livers, and repair a damaged one with it.

It needs no data: the livers are drawn from the bundled model.

Example:
  shapeprior demo -o demo
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..console import Console
from ..options import make_range_parser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default="demo", metavar="DIRECTORY", help="where to write (default: %(default)s)"
    )
    parser.add_argument(
        "--cases", type=make_range_parser(int, 10, 1000), default=30, help="livers to learn from (default: %(default)s)"
    )


def run_command(arguments: Namespace, console: Console) -> None:
    from ..demo import run_demo

    console.print_result(*run_demo(arguments.output, arguments.cases, console))
