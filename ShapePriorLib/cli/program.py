"""Command discovery, argument parsing, and the translation of exceptions into messages and exit statuses."""

import atexit
import gc
import os
import pkgutil
import signal
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

import ShapePriorLib

from ..allocator import retain_freed_memory
from ..blas import set_blas_environment
from ..errors import Cancelled, ShapePriorError
from ..io.guard import Guard
from ..notes import redirect_notes
from . import commands
from .console import Console, suppress_native_output

EXIT_FAILED, EXIT_STOPPED = 1, 130
_DESCRIPTION = """Learn an organ's shape from labelled volumes, then check, repair and finish segmentations.
Research software, not a medical device."""
_EXAMPLE = """Example:
  shapeprior demo -o demo
  shapeprior refine --help"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to `sys.argv[1:]`, and return its exit status."""
    set_blas_environment()
    retain_freed_memory()
    atexit.register(gc.freeze)  # Collecting the libraries' objects at exit would take a quarter of a second.
    arguments = build_parser().parse_args(argv)
    # Handle SIGTERM as Ctrl-C, so that temporary files are removed.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress_native_output(),
            Console(arguments.progress, as_json=arguments.json, stop_file=arguments.stop_file) as console,
            redirect_notes(console.print_note),
        ):
            return _run_command(arguments, console)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def build_parser() -> ArgumentParser:
    """Return the argument parser, with a subcommand for each module in `commands`."""
    parser = ArgumentParser(
        prog="shapeprior", description=_DESCRIPTION, epilog=_EXAMPLE, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"ShapePrior {ShapePriorLib.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module_info in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{module_info.name}")
        description, heading, example = (module.__doc__ or "").partition("Example:")
        name = module_info.name.replace("_", "-")
        command = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=heading + example,
            formatter_class=RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.add_argument(
            "--overwrite", action="store_true", help="also replace files that are not this command's unchanged outputs"
        )
        _add_reporting_options(command)
        command.set_defaults(run=module.run_command, command=name)
    return parser


def _add_reporting_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for a calling program")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument(
        "--progress",
        choices=("bar", "json", "none"),
        help="how to report on standard error; json writes one object a line (default: bar, on a terminal)",
    )
    group.add_argument("--stop-file", metavar="PATH", help="stop cleanly once this file exists")


def _run_command(arguments: Namespace, console: Console) -> int:
    try:
        with Guard(arguments.command, arguments.overwrite).activate():
            arguments.run(arguments, console)
    except ShapePriorError as error:
        console.print_error(str(error))
    except MemoryError:
        console.print_error("there is not enough memory; use fewer points or a smaller volume")
    except (Cancelled, KeyboardInterrupt):
        console.print_stopped()
        return EXIT_STOPPED
    except BrokenPipeError:
        # The reader closed the pipe. Redirect standard output, or the flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILED
    return EXIT_FAILED if console.failed else 0
