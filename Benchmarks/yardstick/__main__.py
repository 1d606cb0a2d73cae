"""Score refinement and completion on real organs, through the library's public API.

    python -m Benchmarks.yardstick                                # CT, shape only
    python -m Benchmarks.yardstick --image                        # with the scan
    python -m Benchmarks.yardstick --set mr --only leak cross
    python -m Benchmarks.yardstick --slicer-tools                 # the Segment Editor's own effects
    python -m Benchmarks.yardstick --best-slices                  # Fill between slices, at its best slice positions
    python -m Benchmarks.yardstick --image --only nothing         # from the scan alone
    python -m Benchmarks.yardstick --image --weak                 # real outputs of weak networks
    python -m Benchmarks.yardstick --image --clicks 5 --only slices3 seeds nothing
    python -m Benchmarks.yardstick --image --organ spleen --only expert slices3 interpolated
    python -m Benchmarks.yardstick --image --organ left-kidney --only expert --check
    python -m Benchmarks.yardstick --tumours                      # kidneys with tumours, shape only

Prints the mean Dice before and after, the worst change in Dice, the 95th percentile surface distance, the fraction of
cases returned unchanged, and the median time of one call. A refused input counts as unchanged.
The data sets are read from SHAPEPRIOR_DATA. Generated inputs are cached in ~/.cache/shapeprior-yardstick, so the kinds
`seeds` and `interpolated` need slicer-core only on the first run.
"""

import argparse
import json

import ShapePriorLib as sp
from Training.cohorts import make_kidney_cohort
from Training.data import DATA_DIRECTORY

from .cases import DATASETS, ORGANS, read_cases
from .inputs import COMPLETE_KINDS, GENERATORS, REFINE_KINDS
from .methods import Method, apply_slicer_tools, create_library_method
from .scoring import ScoreTable, score_best_slices, score_checks, score_clicks, score_inputs, score_network_outputs
from .tumours import score_tumours


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--organ", choices=["liver", *ORGANS], default="liver")
    parser.add_argument("--model", help="a model file to use instead of the organ's bundled model")
    parser.add_argument("--set", choices=DATASETS, default="ct")
    parser.add_argument("--only", nargs="+", choices=GENERATORS, default=[*REFINE_KINDS, *COMPLETE_KINDS])
    parser.add_argument("--image", action="store_true", help="pass the scan as well")
    parser.add_argument("--slicer-tools", action="store_true", help="score Slicer's effects (needs slicer-core)")
    parser.add_argument(
        "--best-slices", action="store_true", help="score Fill between slices at its best positions (needs slicer-core)"
    )
    parser.add_argument("--prior", default="auto")
    parser.add_argument("--accept", help="passed to refine, for example likely")
    parser.add_argument("--check", action="store_true", help="count the inputs that check flags instead")
    parser.add_argument("--tumours", action="store_true", help="refine a network's kidneys with tumours instead")
    parser.add_argument("--weak", action="store_true", help="refine the outputs of weak networks instead")
    parser.add_argument("--clicks", type=int, default=0, help="correct each result with this many simulated clicks")
    parser.add_argument("--seed", type=int, default=0, help="the random seed of the generated inputs")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def compute_scores(options: argparse.Namespace) -> ScoreTable:
    if options.tumours:
        return score_tumours(make_kidney_cohort())
    model_name, (name, label, neighbour_labels) = "liver", DATASETS[options.set]
    if options.organ in ORGANS:
        model_name, labels = ORGANS[options.organ]
        if options.set not in labels:
            raise SystemExit(f"the set {options.set} has no {options.organ} label")
        label, neighbour_labels = labels[options.set], [label]
    model_name = options.model or model_name
    cases = read_cases(DATA_DIRECTORY / name, label, neighbour_labels)
    if options.best_slices:
        return score_best_slices(list(cases))
    if options.check:
        return score_checks(sp.load(model_name), cases, options.only, options.image, options.seed)
    method: Method
    if options.slicer_tools:
        method = apply_slicer_tools
    else:
        method = create_library_method(model_name, options.prior, options.accept)
    if options.weak:
        return score_network_outputs(method, DATA_DIRECTORY / "weak-networks", options.image)
    if options.clicks:
        return score_clicks(method, cases, options.only, options.image, options.clicks, options.seed)
    return score_inputs(method, cases, options.only, options.image, options.seed)


def print_scores(table: ScoreTable) -> None:
    print(f"{'':14}" + "".join(f"{column:>14}" for column in next(iter(table.values()))))
    for kind, row in table.items():
        print(f"{kind:14}" + "".join(f"{value:14.4f}" for value in row.values()))


def main() -> None:
    options = parse_arguments()
    table = compute_scores(options)
    if options.json:
        print(json.dumps(table))
    else:
        print_scores(table)


if __name__ == "__main__":
    main()
