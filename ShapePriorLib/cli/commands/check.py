"""Rank segmentations by how likely each is to be wrong, and say why.

A score runs from 0 to 1, and above 0.5 the case is flagged. Input defects are named: mirrored, upside down,
turned, wrong spacing, cut off, another organ. A flag is not an error; a file that cannot be checked is.

Example:
  shapeprior check predictions/ --label 1,2 --images scans/ -o ranking.csv --report ranking.html
  shapeprior check predictions/ --organs liver=6,spleen=1 --table volumes.csv
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options, organs
from ..cluster import open_executor
from ..console import Console

if TYPE_CHECKING:
    from ...analysis.findings import Finding


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser, "FILES_OR_DIRECTORY", "label maps or meshes, or directories of them")
    organs.add_organ_options(parser)
    options.add_case_files(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="also write the ranking here")
    options.add_report(parser)
    options.add_scheduler(parser)
    options.add_resume(parser)
    options.add_mirroring(parser)


def run_command(arguments: Namespace, console: Console) -> None:
    from ...analysis.checking import check
    from ...analysis.findings import write_findings
    from ...model.model import Model

    cases, model = options.select_cases(arguments), organs.load_models(arguments)
    organs.check_table(arguments)
    options.check_outputs([arguments.model], csv=arguments.output, html=arguments.report)
    resume, progress = options.get_optional_path("resume", arguments), console.report_progress
    images, landmarks = (options.get_optional_path(name, arguments) for name in ("image", "landmarks"))
    with open_executor(arguments.scheduler) as executor:
        findings = check(
            cases,
            model,
            arguments.label,
            images=images,
            landmarks=landmarks,
            executor=executor,
            resume=resume,
            progress=progress,
        )
    organs.write_table(arguments, (finding.volumes for finding in findings))
    if arguments.output:
        write_findings(findings, arguments.output)
    if arguments.report:
        from ...reporting.html import report

        report(arguments.report, model if isinstance(model, Model) else None, findings=findings)
    for message in dict.fromkeys(f"{finding.file}: {finding.reason}" for finding in findings if finding.failed):
        console.print_error(message)
    console.print_result(_format_findings(findings), [finding.to_row() for finding in findings])


def _format_findings(findings: list[Finding]) -> str:
    width = max(len("case"), *(len(finding.title) for finding in findings))
    lines = [f"score  flag  {'case':{width}}  {'volume':>9}  est. Dice  reason"]
    for finding in findings:
        (score, volume, dice), flag = finding.format_measurements(), "look" * finding.flagged
        lines.append(f"{score:5}  {flag:4}  {finding.title:{width}}  {volume:>9}  {dice:>9}  {finding.reason}")
    return "\n".join([*lines, f"{sum(finding.flagged for finding in findings):,} of {len(findings):,} need a look"])
