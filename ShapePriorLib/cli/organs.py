"""The options `--organs` and `--table`, which `refine`, `complete`, `segment` and `check` share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ShapePriorError
from . import options

if TYPE_CHECKING:
    from ..model.model import Model
    from ..multi_organ.organ_set import OrganSet
    from ..results.volumes import VolumeRow


def add_organ_options(parser: ArgumentParser) -> None:
    """Add `--model` or `--organs`, for `load_models`, and `--table`, for `check_table` and `write_table`."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--model", default="liver", help="a model file, or a bundled model (default: %(default)s)")
    group.add_argument(
        "--organs",
        metavar="MODEL=LABEL,...",
        help="several organs, such as liver=6,spleen=1,kidney=2,kidney=3; liver=1+2 adds a tumour label; "
        "liver,spleen or auto finds them by segment name or terminology",
    )
    parser.add_argument("--table", type=Path, metavar="CSV", help="also write each case's and organ's volumes here")


def load_models(arguments: Namespace) -> Model | OrganSet:
    """Return the organs that `arguments` name, or else the model."""
    from ..model.loading import load_model
    from ..multi_organ.organ_set import load_organs

    return load_model(arguments.model) if arguments.organs is None else load_organs(arguments.organs)


def check_table(arguments: Namespace) -> None:
    """Raise `ShapePriorError` if the table of `arguments` may not be written, or is another of their files."""
    table, others = arguments.table, [getattr(arguments, name, None) for name in ("landmarks", "model")]
    if table and arguments.output and table.resolve() == arguments.output.resolve():
        raise ShapePriorError(f"{table}: is given as both --table and --output; choose two names")
    options.check_outputs([*arguments.inputs, *others], csv=table)


def write_table(arguments: Namespace, rows: Iterable[VolumeRow | None]) -> None:
    """Write `rows` if `arguments` ask for a table. A user's model is named after its file."""
    from ..results.volumes import write_volumes

    if arguments.table:
        name = "" if arguments.organs else Path(arguments.model).stem
        write_volumes((replace(row, organ=row.organ or name) for row in rows if row), arguments.table)
