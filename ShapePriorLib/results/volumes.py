"""The table of volumes, which has a row for each case and organ."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..geometry.masks import format_size
from ..io.atomic import FilePath
from ..io.tables.files import write_table

_VOLUME_COLUMNS = ("volume_before_ml", "volume_after_ml", "interval_low_ml", "interval_high_ml", "tumour_ml")
_AREA_COLUMNS = ("area_before_cm2", "area_after_cm2", "interval_low_cm2", "interval_high_cm2", "tumour_cm2")
_PIXEL_COLUMNS = tuple(column.replace("cm2", "pixels") for column in _AREA_COLUMNS)


@dataclass(frozen=True)
class VolumeRow:
    """The volumes of one `organ` in one `case`, whose label values are `label`, such as "1+2". Unknown ones are None.

    `status` is "cut off" if the organ leaves the image, so that its volumes are those of the part inside. Both volumes
    include `tumour_ml`, the volume of the organ's tumour labels. `interval_ml` is a 90% interval for the volume after.
    `flagged` tells whether the organ needs review, and `reason` why. With a `dimension` of 2, a volume is an area in
    mm² / 1,000, and `nominal_pixel_width` is that of the image's `Grid`.
    """

    case: str
    organ: str
    label: str
    status: Literal["ok", "cut off", "absent", "refused", "failed"]
    flagged: bool
    reason: str
    volume_before_ml: float | None = None
    volume_after_ml: float | None = None
    interval_ml: tuple[float, float] | None = None
    tumour_ml: float | None = None
    dimension: int = 3
    nominal_pixel_width: float | None = None

    def format_volume(self, volume_ml: float) -> str:
        """Format `volume_ml` in the unit of this case: mL, cm² or pixels."""
        return format_size(1000 * volume_ml, self.dimension, self.nominal_pixel_width)


def write_volumes(rows: Iterable[VolumeRow], path: FilePath) -> None:
    """Write `rows` to `path` as CSV, in order of case and organ. Each unit in use has columns: mL, cm² or pixels."""
    rows = sorted(rows, key=lambda row: (row.case, row.organ, row.label))
    sizes = list(map(_convert_sizes, rows))
    size_columns = list(dict.fromkeys(column for cells in sizes for column in cells) or _VOLUME_COLUMNS)
    table = (
        [row.case, row.organ, row.label, row.status, *map(cells.get, size_columns), row.flagged, row.reason]
        for row, cells in zip(rows, sizes, strict=True)
    )
    write_table(path, ["case", "organ", "label", "status", *size_columns, "flagged", "reason"], table)


def _convert_sizes(row: VolumeRow) -> dict[str, float | None]:
    """Return the sizes of `row` by column, in its own unit, or nothing if it has none."""
    columns: tuple[str, ...]
    if row.nominal_pixel_width:
        columns, scale = _PIXEL_COLUMNS, 1000 / row.nominal_pixel_width**2
    else:
        columns, scale = (_AREA_COLUMNS, 10) if row.dimension == 2 else (_VOLUME_COLUMNS, 1)
    sizes = row.volume_before_ml, row.volume_after_ml, *(row.interval_ml or (None, None)), row.tumour_ml
    rounded = (None if size is None else round(scale * size, 3) for size in sizes)
    return dict(zip(columns, rounded, strict=True)) if any(size is not None for size in sizes) else {}
