"""Options that several commands share, and the functions that interpret them."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ShapePriorError

if TYPE_CHECKING:
    from ..io.cases.discovery import CaseSource


def add_inputs(parser: ArgumentParser, metavar: str, help_text: str) -> None:
    """Add the positional inputs, shown as `metavar` with `help_text`, and `--label`, for `select_cases`."""
    parser.add_argument("inputs", nargs="+", metavar=metavar, help=help_text)
    parser.add_argument(
        "--label", help="the organ's value or segment name, or several such as 1,2 (default: the file's only label)"
    )


def add_output(parser: ArgumentParser, metavar: str, help_text: str) -> None:
    """Add the required option `--output`, shown as `metavar` with `help_text`."""
    parser.add_argument("-o", "--output", required=True, type=Path, metavar=metavar, help=help_text)


def add_model_argument(parser: ArgumentParser) -> None:
    """Add an optional positional model to `parser`."""
    parser.add_argument(
        "model", nargs="?", default="liver", metavar="MODEL", help="a model file (default: the bundled liver)"
    )


def add_prior(parser: ArgumentParser) -> None:
    """Add `--prior` to `parser`."""
    parser.add_argument(
        "--prior",
        choices=("auto", "qexp", "rbm", "pca", "ssc"),
        default="auto",
        help="the prior to fit with; ssc only if the model was built with it (default: %(default)s)",
    )


def add_clicks(parser: ArgumentParser) -> None:
    """Add `--inside` and `--outside` to `parser`, for `get_clicks`."""
    # Before Python 3.14, argparse takes a value such as -12,30,5 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    for side in ("inside", "outside"):
        help_text = f"a point {side} the organ, in LPS millimetres; may be repeated; for one case only"
        parser.add_argument(f"--{side}", action="append", type=_parse_point, metavar="L,P,S", help=help_text)


def get_clicks(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments `inside` and `outside`, as far as `arguments` give them."""
    return {side: points for side in ("inside", "outside") if (points := getattr(arguments, side))}


def _parse_point(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a point such as -80.5,12,140") from None


def add_seed(parser: ArgumentParser) -> None:
    """Add `--seed` to `parser`."""
    seed_type = make_range_parser(int, 0, 2**32)
    parser.add_argument("--seed", type=seed_type, default=0, help="seeds the random numbers (default: %(default)s)")


def add_case_files(parser: ArgumentParser) -> None:
    """Add `--image` and `--landmarks` to `parser`."""
    parser.add_argument(
        "--image", "--images", metavar="SCAN", help="the scan, or a directory of scans named after the cases"
    )
    parser.add_argument(
        "--landmarks", metavar="FILE", help="for a model built with landmark files: the case's, or a directory of them"
    )


def add_scheduler(parser: ArgumentParser) -> None:
    """Add `--scheduler` to `parser`, for `cluster.open_executor`."""
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster, not on threads")


def add_resume(parser: ArgumentParser) -> None:
    """Add `--resume` to `parser`."""
    parser.add_argument(
        "--resume", type=Path, metavar="DIRECTORY", help="keep each finished case here, and reuse those already there"
    )


def add_mirroring(parser: ArgumentParser) -> None:
    """Add `--mirror` and `--other-side` to `parser`, for `select_cases`."""
    group = parser.add_argument_group("left and right organs in one model")
    group.add_argument(
        "--mirror",
        action="append",
        default=[],
        metavar="CASE",
        help="mirror this case, given by name, file or a quoted pattern such as '*left*'; may be repeated",
    )
    group.add_argument(
        "--other-side", metavar="LABEL", help="also take this label from every patient, mirrored, as a second case"
    )


def add_report(parser: ArgumentParser) -> None:
    """Add `--report` to `parser`."""
    parser.add_argument("--report", type=Path, metavar="HTML", help="also write a self-contained page here")


def add_cohort(parser: ArgumentParser) -> None:
    """Add a positional cohort file to `parser`."""
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="a cohort file, as `shapeprior correspond` writes")


def add_rigid(parser: ArgumentParser) -> None:
    """Add `--rigid` to `parser`."""
    parser.add_argument("--rigid", action="store_true", help="align without scale, so that size is part of shape")


def check_outputs(inputs: Iterable[object], **by_suffix: Path | None) -> None:
    """Check that each path in `by_suffix` has its keyword as suffix, may be written, and is not one of `inputs`."""
    from ..io import outputs

    for suffix, path in by_suffix.items():
        if path and path.suffix.lower() != f".{suffix}":
            raise ShapePriorError(f"{path}: end the name in .{suffix}")
    outputs.check_outputs(filter(None, by_suffix.values()), inputs)


def select_cases(arguments: Namespace) -> list[CaseSource]:
    """Return the cases that `arguments` select, mirrored if requested."""
    from ..io.cases.discovery import find_cases
    from ..io.cases.mirroring import mirror

    inputs = [resolve_worker_path(path, arguments) for path in arguments.inputs]
    if "mirror" in arguments and (arguments.mirror or arguments.other_side is not None):
        return mirror(inputs, arguments.label, names=arguments.mirror, other_side=arguments.other_side)
    return find_cases(inputs, arguments.label)


def get_optional_path(name: str, arguments: Namespace) -> Path | None:
    """Return the path option `name` of `arguments` as `resolve_worker_path` does, or None if it is unset."""
    return resolve_worker_path(path, arguments) if (path := getattr(arguments, name)) else None


def resolve_worker_path(path: str | Path, arguments: Namespace) -> Path:
    """Return `path`, made absolute if `arguments` name a scheduler, whose workers have another working directory."""
    return Path(path).absolute() if getattr(arguments, "scheduler", None) else Path(path)


def make_range_parser(convert: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    """Return an argparse type that applies `convert`, which is `int` or `float`, and accepts `low` to `high`."""

    def parse_number(text: str) -> float:
        if not low <= convert(text) <= high:
            raise ArgumentTypeError(f"{text} is not from {low:,} to {high:,}")
        return convert(text)

    parse_number.__name__ = "whole number" if convert is int else "number"  # Shown in argparse's error message.
    return parse_number
