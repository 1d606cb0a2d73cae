"""The row that each organ of a result has in the table of volumes."""

from dataclasses import replace

from ..geometry.contact import measure_contact
from ..geometry.grid import merge_regions
from ..io.images.anatomy import identify_label
from ..io.images.segment import Segment
from ..results.multi_organ import MultiOrganResult, OrganResult
from ..results.result import Completion, Result, compute_volume_ml
from ..results.segmentation import Segmentation
from ..results.volumes import VolumeRow
from .defects import aggregate_defects, list_suspected_defects
from .findings import FLAG_THRESHOLD


def measure_volumes(result: Result | Segmentation | MultiOrganResult, case: str = "") -> list[VolumeRow]:
    """Return a row for each organ of `result`, under the name `case`, for `write_volumes`."""
    organs = result.organs if isinstance(result, MultiOrganResult) else [OrganResult.from_result(result)]
    return [measure_organ(organ, case) for organ in organs]


def measure_organ(organ: OrganResult, case: str = "") -> VolumeRow:
    """Return the row of `organ`. A refined one is flagged as `check` flags its input, and another if it has a note."""
    segment, result, defects = organ.segment, organ.result, list_suspected_defects(organ)
    score, reason, _ = aggregate_defects(defects, result.surface if result else None)
    is_cut_off = any(defect.kind == "cut off" and defect.probability > FLAG_THRESHOLD for defect in defects)
    status = "cut off" if is_cut_off else organ.status
    row = VolumeRow(case, organ.name, organ.label, status, score > FLAG_THRESHOLD, reason)
    if segment and segment.organ.voxel_count:
        row = replace(row, volume_before_ml=organ.volume_before_ml, tumour_ml=_measure_tumours(segment))
        row = replace(row, dimension=segment.grid.dimension, nominal_pixel_width=segment.grid.nominal_pixel_width)
    if isinstance(result, Completion | Segmentation) and result.notes and not row.flagged:
        row = replace(row, flagged=True, reason=" ".join(result.notes))
    if result:
        row = replace(row, volume_after_ml=organ.volume_after_ml, interval_ml=organ.interval_ml)
        grid = result.grid if isinstance(result, Segmentation) else result.segment.grid
        row = replace(row, dimension=grid.dimension, nominal_pixel_width=grid.nominal_pixel_width)
    return row


def _measure_tumours(segment: Segment) -> float | None:
    """Return the volume of the tumour labels among those of `segment`, or None if it has no such label.

    A named label is a tumour if its name or terminology says so. Of unnamed labels, the organ's own is the first, or
    the lowest if that is larger. Another is a tumour unless it lies wholly apart, as the other kidney does.
    """
    image, grid = segment.source.image, segment.grid
    if any(label.name for label in segment.labels):
        tumours = [segment.find_voxels(x) for x in segment.labels if identify_label(image, x).lesion == "tumour"]
    else:
        regions = {label.value: segment.find_voxels(label) for label in segment.labels}
        own = regions.pop(max(segment.labels[0].value, min(regions), key=lambda value: regions[value].voxel_count))
        tumours = [other for other in regions.values() if not other.voxel_count or measure_contact(own, other, grid)]
    return compute_volume_ml(merge_regions(tumours), grid) if tumours else None
