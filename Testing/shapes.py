"""Small synthetic organs of three lobes. They are asymmetric, so their orientation is identifiable."""

import numpy as np

from ShapePriorLib.geometry.grid import Grid, Volume

# The centre and radii of each lobe, in millimetres.
LOBES = np.array([[(0, 0, 0), (20, 17, 22)], [(20, -7, 9), (19, 8, 7)], [(-6, 8, -18), (9, 8, 14)]], float)


def make_organ(seed=0, *, dimension=3, spacing=1.5):
    """Return a label map of a random organ about 60 mm across, with `spacing` in millimetres."""
    rng = np.random.default_rng(seed)
    lobes = LOBES[..., :dimension]
    centres = lobes[:, 0] + rng.normal(0, 1.2, lobes[:, 0].shape)
    radii = lobes[:, 1] * rng.lognormal(0, 0.07, lobes[:, 1].shape)
    grid = Grid.from_bounds(np.array([[-45.0] * dimension, [58.0] * dimension]), spacing)
    points = grid.compute_positions()
    field = sum(np.exp(-2 * np.sum(((points - c) / r) ** 2, axis=-1)) for c, r in zip(centres, radii, strict=True))
    return Volume(field > np.exp(-2), grid).to_image()
