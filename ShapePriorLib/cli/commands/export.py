"""Write a model's q* maps for Slicer, ParaView and spreadsheets, and a picture of them.

points.vtp and points.csv hold the mean surface with q* for each point, and edges.vtp and edges.csv the
graph with q* for each edge. q.png shows both where they are significant, in four views.

Example:
  shapeprior export liver -o maps/
"""

from argparse import ArgumentParser, Namespace

from .. import options
from ..console import Console


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_argument(parser)
    options.add_output(parser, "DIRECTORY", "where to write the files")
    kinds = parser.add_mutually_exclusive_group()
    for kind, description in ("raw", "everywhere, significant or not"), ("shrunk", "shrunk toward its neighbours"):
        kinds.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind, help=f"picture q* {description}")
    parser.set_defaults(kind="significant")


def run_command(arguments: Namespace, console: Console) -> None:
    from ...model.exports import export_maps
    from ...model.loading import load_model
    from ...reporting.layout import save_figure
    from ...reporting.q_maps import plot_q_maps

    model, figure_file = load_model(arguments.model), arguments.output / "q.png"
    options.check_outputs([arguments.model], png=figure_file)
    written = [*export_maps(model, arguments.output), figure_file]
    save_figure(plot_q_maps(model, arguments.kind), figure_file)
    console.print_result("\n".join(f"Wrote {path}" for path in written), {"files": written})
