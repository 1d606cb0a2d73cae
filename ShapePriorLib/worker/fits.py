"""The fits that the Slicer module requests from the worker.

Each takes a `snapshot` of the segment, the `scan`, a `cache` that it updates, `clicks` in 3D LPS millimetres, and the
`options` of the model's method.
"""

from dataclasses import dataclass, replace
from typing import Any

from ..arrays import Array
from ..fitting.evidence.clicks import Clicks
from ..geometry.grid import Grid, Volume
from ..io.images.scans import read_scan
from ..model.model import Model
from ..results.result import WarmStart
from .proposal import Proposal, project_to_image
from .segmenting import create_proposal
from .snapshot import SegmentSnapshot


@dataclass
class WarmStartCache:
    """The `start` for the next fit of the same segment and scan."""

    start: WarmStart | None = None


def propose_refinement(
    model: Model, snapshot: SegmentSnapshot, scan: Volume | None, cache: WarmStartCache, clicks: Clicks, **options: Any
) -> Proposal:
    """Return the proposal of `model.refine`."""
    options |= _project_clicks(clicks, snapshot.grid)
    result = model.refine(snapshot.to_segment(), _squeeze_scan(scan), start=cache.start, **options)
    cache.start = result.start
    proposal = Proposal.from_result(result, snapshot.grid, clicks)
    return replace(proposal, is_restricted=options.get("allow", "both") != "both")


def propose_completion(
    model: Model, snapshot: SegmentSnapshot, scan: Volume | None, cache: WarmStartCache, clicks: Clicks, **options: Any
) -> Proposal:
    """Return the proposal of `model.complete`."""
    options |= _project_clicks(clicks, snapshot.grid)
    completion = model.complete(snapshot.to_segment(), _squeeze_scan(scan), start=cache.start, **options)
    cache.start = completion.start
    return Proposal.from_result(completion, snapshot.grid, clicks)


def propose_segmentation(
    model: Model, snapshot: SegmentSnapshot, scan: Volume, cache: WarmStartCache, clicks: Clicks, **options: Any
) -> Proposal:
    """Return the proposal of `model.segment`, for an empty `snapshot`."""
    options |= _project_clicks(clicks, scan.grid)
    result = model.segment(_squeeze_scan(scan) or scan, start=cache.start, **options)
    cache.start = result.start
    return create_proposal(result, scan.grid, snapshot, clicks)


def _project_clicks(clicks: Clicks, grid: Grid) -> dict[str, Array]:
    """Return the `inside` and `outside` arguments for an image on `grid`."""
    return {"inside": project_to_image(clicks.inside, grid), "outside": project_to_image(clicks.outside, grid)}


def _squeeze_scan(scan: Volume | None) -> Volume | None:
    """Convert a single-slice `scan` to 2D, to match its segment."""
    return read_scan(scan.to_image()) if scan and 1 in scan.grid.shape else scan
