"""Decoding the packed training patients."""

import io
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

STORED_SPACING_MM = 2.0
STORED_WINDOW_HU = (-210.0, 300.0)
OCCUPANCY_LEVELS = 6
MAX_DISTANCE_MM = 40
CLOSING_RADIUS_MM = 11  # Closes the grooves and tunnels of the great vessels, which some raters include.


class Patient(NamedTuple):
    """One scan and its label.

    `volumes` (3, Z, Y, X) holds the signed distance to the label in mm, negative inside, the same for the closed
    label, and Hounsfield units. `centre_mm` is that of the liver's bounding box, from the centre of the volume.
    """

    volumes: np.ndarray
    extent_mm: np.ndarray
    centre_mm: np.ndarray


def load_patients(path: str) -> list[Patient]:
    """Return the patients of the archive that `pack_data` wrote."""
    archive = dict(np.load(path))
    names = sorted({key.split("/")[0] for key in archive})
    columns = [[archive[f"{name}/{field}"] for name in names] for field in ("occupancy", "spacing", "scan")]
    with ProcessPoolExecutor() as pool:
        return list(pool.map(_decode_patient, *columns))


def _decode_patient(levels: np.ndarray, spacing: np.ndarray, jpeg: np.ndarray) -> Patient:
    grey = np.array(Image.open(io.BytesIO(jpeg.tobytes()))).reshape(levels.shape)
    volumes = np.full((3, *levels.shape), MAX_DISTANCE_MM, np.float16)
    volumes[2] = np.linspace(*STORED_WINDOW_HU, 256)[grey]
    (bounds,) = ndimage.find_objects(np.minimum(levels, 1))
    margins = np.ceil(MAX_DISTANCE_MM / spacing).astype(int)
    box = tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(bounds, margins, strict=True))
    occupancy = levels[box] / OCCUPANCY_LEVELS
    distance = _compute_signed_distance(occupancy, spacing)
    closed = ndimage.distance_transform_edt(distance <= CLOSING_RADIUS_MM, spacing) > CLOSING_RADIUS_MM + 3
    volumes[0][box] = distance
    volumes[1][box] = _compute_signed_distance(np.maximum(occupancy, closed), spacing)
    extent = np.array(levels.shape) * spacing
    return Patient(volumes, extent, np.array([(s.start + s.stop) / 2 for s in bounds]) * spacing - extent / 2)


def _compute_signed_distance(occupancy: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    inside = occupancy >= 0.5
    outward, inward = (ndimage.distance_transform_edt(mask, spacing) for mask in (~inside, inside))
    distance = np.where(inside, STORED_SPACING_MM / 2 - inward, outward - STORED_SPACING_MM / 2)
    partial = (occupancy > 0) & (occupancy < 1)
    return np.where(partial, 1.25 * STORED_SPACING_MM * (0.5 - occupancy), distance).clip(max=MAX_DISTANCE_MM)
