"""Run every cohort command with default settings on the hippocampus, and on both kidneys with mirroring.

python -m Benchmarks.cohorts.organs [hippocampus] [kidney]
"""

import sys

import ShapePriorLib as sp
from ShapePriorLib.cli import main
from ShapePriorLib.io.tables.files import write_table
from Training import data

# For each organ: its files, the options that select its label, and the number of files used to build the model.
ORGANS = {
    "hippocampus": (data.list_label_files("hippocampus")[:40], ["--label", "1,2"], 20),
    "kidney": (
        sorted((data.DATA_DIRECTORY / "abdomen-ct" / "labels").iterdir()),
        ["--label", "2", "--other-side", "3"],
        10,
    ),
}


def run_cohort_commands(organ: str) -> None:
    files, label_options, training_count = ORGANS[organ]
    directory = data.CACHE_DIRECTORY / organ
    cohort, model, groups = directory / "cases.cohort", directory / "model.shapeprior", directory / "groups.csv"

    def run_command(*arguments: object) -> None:
        print(
            f"{organ}: {arguments[0]} ended with status {main([str(argument) for argument in arguments])}\n", flush=True
        )

    run_command("build", *files[:training_count], *label_options, "--cohort", cohort, "-o", model)
    run_command(
        "check", *files[training_count:], *label_options, "--model", model, "--report", directory / "check.html"
    )
    run_command("extend", cohort, *files[training_count : training_count + 3], *label_options, "-o", cohort)
    # Left against right for the kidneys, and an arbitrary split for the hippocampus.
    cases = sp.load_cohort(cohort).cases
    sides = [case.mirrored if organ == "kidney" else index % 2 for index, case in enumerate(cases)]
    write_table(groups, ["case", "group"], [(case.name, "ab"[side]) for case, side in zip(cases, sides, strict=True)])
    run_command("compare", cohort, groups, "--report", directory / "compare.html")
    run_command("export-cases", cohort, "-o", directory / "cases")
    run_command("import-points", directory / "cases" / "particles", "-o", directory / "imported.cohort")
    run_command("evaluate", cohort, "--report", directory / "quality.html")


if __name__ == "__main__":
    for name in sys.argv[1:] or ORGANS:
        run_cohort_commands(name)
