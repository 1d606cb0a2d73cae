"""Learning the template from the cohort."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes
from ..geometry.components import find_cavities, label_components
from ..geometry.grid import Grid, Volume
from ..geometry.masks import blur_volume
from ..geometry.polydata import extract_isosurface
from ..geometry.remeshing import remesh_surface
from ..geometry.surface import Surface
from ..parallel import map_cases
from ..progress import Progress
from .grooming import GroomedMask
from .registration import Template

MAX_TEMPLATE_CASES = 10  # Additional cases barely change the mean.
INITIAL_POINT_COUNTS = {2: 200, 3: 600}


def learn_template(
    masks: Sequence[GroomedMask], point_count: int, executor: Executor | None, progress: Progress
) -> Template:
    """Return a uniform mesh of `point_count` points on the mean shape of `masks`.

    `executor` and `progress` are as for `correspond`.
    """
    # Selecting by size quantile makes the result independent of the input order.
    sorted_masks = sorted(masks, key=lambda case: case.size)
    count = min(MAX_TEMPLATE_CASES, len(masks))
    subset = [sorted_masks[int((k + 0.5) * len(masks) / count)] for k in range(count)]
    initial = Template(_mesh_average_mask(subset, INITIAL_POINT_COUNTS[masks[0].grid.dimension]))
    # Averaging masks erodes thin, variable parts, whereas averaging fitted surfaces preserves them.
    fits = map_cases(initial.fit_to_mask, subset, stage="Learning the template", executor=executor, progress=progress)
    shapes = align_shapes(np.array([fit.points for fit in fits if isinstance(fit, Surface)]))
    mean = initial.surface.with_points(shapes.mean(axis=0))
    for _ in range(10):
        if remeshed := remesh_surface(mean, point_count):
            return Template(remeshed)
        mean = mean.with_points((mean.points + initial.smoothing_matrix @ mean.points) / 2)
    raise ShapePriorError(f"{point_count} points are too few to cover this shape; ask for more")


def _mesh_average_mask(masks: Sequence[GroomedMask], point_count: int) -> Surface:
    """Mesh the average of the centred and scaled `masks`, blurred until it has the topology of a sphere."""
    d = masks[0].grid.dimension
    volumes = [case.mask for case in masks]
    inside = [volume.grid.to_world(np.argwhere(volume.voxels)[::23]) for volume in volumes]
    centres = [voxels.mean(axis=0) for voxels in inside]
    normalised = np.concatenate([(v - c) / case.radius for v, c, case in zip(inside, centres, masks, strict=True)])
    grid = Grid.from_bounds(normalised, np.ptp(normalised, axis=0).max() / 50, margin=0.5)
    resampled = (
        volume.resample_to(Grid(grid.shape, centre + case.radius * grid.origin, case.radius * grid.steps)).voxels
        for volume, centre, case in zip(volumes, centres, masks, strict=True)
    )
    occupancy = Volume(np.mean(list(resampled), axis=0), grid)
    for sigma in (1, 2, 3, 5, 8, 13):
        smooth = blur_volume(occupancy, sigma).voxels
        labels, counts = label_components(smooth > np.quantile(smooth, 1 - occupancy.voxels.mean()))
        solid = labels == counts.argmax()
        solid = np.pad((solid | find_cavities(solid))[(slice(2, -2),) * d], 2)
        blurred = blur_volume(Volume(solid, grid), 1)
        if solid.any() and (remeshed := remesh_surface(extract_isosurface(blurred), point_count)):
            return remeshed
    raise ShapePriorError("the cases have no closed shape in common; check that they show one organ")
