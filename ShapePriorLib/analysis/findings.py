"""The outcome of checking one mask."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..geometry.masks import format_size
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.tables.files import write_table
from ..results.volumes import VolumeRow
from .overlay import Overlay

FLAG_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class Finding:
    """The probability that one mask is wrong, as a `score` from 0 to 1, or None after an error, and the `reason`.

    `accident` is the kind of whole-mask defect, if any, and `centre` an LPS point at the worst fault. `surface` is the
    mask's own, and `surprise` (N,) is each of its points' distance from the fitted organ, in standard deviations.
    `failed` marks a case that could not be checked, as when its file lacks the label.
    `estimated_dice` is the mask's expected Dice with the true organ, or None if the mask was refused.
    `overlay` holds slices through `centre` for the report, if the mask is flagged.
    `organ` is the organ's title if several were checked, and `volumes` is its row for `write_volumes`.
    """

    score: float | None
    reason: str
    accident: str = ""
    centre: Array | None = None
    surface: Surface | None = None
    surprise: Array | None = None
    name: str = ""
    file: str = ""
    failed: bool = False
    volume_ml: float | None = None
    estimated_dice: float | None = None
    overlay: Overlay | None = None
    organ: str = ""
    volumes: VolumeRow | None = None

    @property
    def flagged(self) -> bool:
        """Whether the mask needs review: its score exceeds `FLAG_THRESHOLD`, or it has none."""
        return self.score is None or self.score > FLAG_THRESHOLD

    @property
    def title(self) -> str:
        """The case's name, with the organ if several were checked."""
        return f"{self.name}: {self.organ}" if self.organ else self.name

    def to_row(self) -> dict[str, Any]:
        """Return the fields that `check --json` prints."""
        return {
            "file": self.file,
            "score": None if self.score is None else round(self.score, 6),
            "flagged": self.flagged,
            "case": self.name,
            "accident": self.accident,
            "reason": self.reason,
            "centre": None if self.centre is None else self.centre.round(1).tolist(),
            "volume_ml": None if self.volume_ml is None else round(self.volume_ml, 3),
            "estimated_dice": None if self.estimated_dice is None else round(self.estimated_dice, 3),
        } | ({"organ": self.organ} if self.organ else {})

    def format_measurements(self) -> tuple[str, str, str]:
        """Return the score, the volume with its unit and the estimated Dice for a table, with "-" for a missing one."""
        dimension = self.surface.dimension if self.surface else 3
        pixel_width = self.volumes.nominal_pixel_width if self.volumes else None
        return (
            "-" if self.score is None else f"{self.score:.3f}",
            "-" if self.volume_ml is None else format_size(1000 * self.volume_ml, dimension, pixel_width),
            "-" if self.estimated_dice is None else f"{self.estimated_dice:.2f}",
        )


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` in descending order of score, followed by those without a score."""
    return sorted(findings, key=lambda finding: 1 if finding.score is None else -finding.score)


def write_findings(findings: Iterable[Finding], path: FilePath) -> None:
    """Write `findings` to `path` as CSV, with each centre's coordinates in millimetres in the columns l, p and s."""
    columns = ["case", "file", "score", "flagged", "accident", "reason", *"lps", "volume_ml", "estimated_dice"]
    rows = [row | dict(zip("lps", row["centre"] or (), strict=False)) for row in map(Finding.to_row, findings)]
    columns += ["organ"] if any("organ" in row for row in rows) else []
    write_table(path, columns, ([row.get(column) for column in columns] for row in rows))
