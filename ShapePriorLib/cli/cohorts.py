"""The options and messages that the commands which create a cohort share."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from ..io.limits import MAX_POINTS, MIN_POINTS
from . import options
from .console import Console

if TYPE_CHECKING:
    from ..cohort import Cohort


def add_correspondence_options(parser: ArgumentParser) -> None:
    """Add the options that control correspondence to `parser`."""
    parser.add_argument(
        "--points",
        type=options.make_range_parser(int, MIN_POINTS, MAX_POINTS),
        help="points on each case (default: 1300, or 106 in 2D)",
    )
    parser.add_argument(
        "--correspondence",
        choices=("template", "gmds"),
        help="place them by a deformed template (the default), or by generalised multidimensional scaling",
    )
    options.add_mirroring(parser)
    options.add_scheduler(parser)
    options.add_resume(parser)


def report_cases(cohort: Cohort, console: Console, known: Cohort | None = None) -> None:
    """Print the notes and failures of `cohort` to `console`, except those that are already in the cohort `known`."""
    reported = {*known.cases, *known.failures} if known else set()
    for case in cohort.cases:
        if case.notes and case not in reported:
            console.print_note(f"{case.name}: {'; '.join(case.notes)}")
    for failure in cohort.failures:
        if failure not in reported:
            console.print_error(f"left out {failure.name}: {failure.reason}")
