"""`Model.segment`: find the organ in an image, with the model's CT network or with its learned appearance."""

from ...blas import limit_blas_threads
from ...fitting.evidence.clicks import NO_CLICKS, Clicks
from ...fitting.fitting_model import FittingModel
from ...geometry.grid import Volume
from ...geometry.masks import find_truncating_faces
from ...io.images.files import read_image
from ...io.images.scans import ScanSource, read_scan
from ...networks.appearance.search import Appearance
from ...progress import Progress, ignore_progress
from ...results import notes
from ...results.result import WarmStart, compute_volume_ml
from ...results.segmentation import Segmentation
from ..clicks import obey_clicks_in_region
from ..complete.uncertainty import compute_volume_interval
from .appearance_route import detect_by_appearance
from .ct_route import detect_by_network


@limit_blas_threads()
def segment_image(
    model: FittingModel,
    appearance: Appearance | None,
    image: ScanSource,
    *,
    clicks: Clicks = NO_CLICKS,
    start: WarmStart | None = None,
    progress: Progress = ignore_progress,
) -> Segmentation:
    """Return the organ of `model` in `image`, steered by `clicks`, or raise `RefusalError`.

    Without an `appearance`, `model` must have a network. `start` is reused if it is of the same image.
    """
    # 1. Read and validate the image.
    source = None if isinstance(image, Volume) else read_image(image, "the image")
    name = source.name if source else "the image"
    scan = read_scan(source.image if source else image, name=name)
    model.check_dimension(name, scan.grid)
    clicks.find_voxels(scan.grid)  # An invalid click must not be reported as an organ that was not found.

    # 2. Find the organ.
    if appearance:
        detection = detect_by_appearance(model, appearance, name, scan, clicks, progress)
    else:
        progress("Segmenting", 0, 1)
        detection = detect_by_network(model, name, scan, clicks, start)
        progress("Segmenting", 1, 1)

    # 3. Obey the clicks.
    surface = detection.start.fit.surface
    organ = obey_clicks_in_region(detection.organ, scan.grid, clicks, surface.equivalent_radius)
    messages = detection.notes + (notes.TRUNCATED,) * bool(find_truncating_faces(organ, scan.grid))
    std = detection.log_volume_std
    interval = compute_volume_interval(compute_volume_ml(organ, scan.grid), std) if std else None
    return Segmentation(source, scan.grid, organ, surface, detection.support, messages, interval, detection.start)
