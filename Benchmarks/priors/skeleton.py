"""Detection of landmarks on the spine and the lower ribs in an abdominal CT. It never reads an organ's label.

Lengths are in millimetres, and suit adults who lie supine.
"""

from dataclasses import dataclass
from functools import cmp_to_key
from itertools import pairwise, product

import numpy as np
from scipy import ndimage, signal

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Volume
from ShapePriorLib.geometry.surface import sum_by_index

BODY_HU, BONE_HU = -300, 190
CANAL_RADIUS, CANAL_WALL_RADIUS = 7, 16
SPINE_HALF_WIDTH = 38  # Bone nearer to the canal's sagittal plane is not searched for ribs.
AXIS_OFFSET = 70  # From the canal forward to the axis about which angles are measured.
NECK_ANGLE, MAX_TWELFTH_RIB_ANGLE = 25, 82  # In degrees.


@dataclass(frozen=True)
class Rib:
    """A rib's centreline `points` (P, 3), at ascending `angles` (P,) in degrees from posterior to anterior."""

    angles: Array
    points: Array

    def interpolate_at(self, angle):
        return np.array([np.interp(angle, self.angles, coordinates) for coordinates in self.points.T])


def segment_body(scan: Volume):
    """Return the trunk's mask, without the table."""
    labels, _ = ndimage.label(ndimage.binary_opening(scan.voxels > BODY_HU, np.ones((1, 3, 3))))
    body = labels == np.bincount(labels[labels > 0]).argmax()
    return np.array([ndimage.binary_fill_holes(section) for section in body])


def trace_spinal_canal(scan: Volume, body):
    """Return the canal's centre (Z, 3) in each slice: the continuous path of soft tissue best enclosed by bone."""
    slice_spacing, pixel_size, _ = scan.grid.spacing
    offsets = np.arange(-int(50 / pixel_size), int(50 / pixel_size) + 1) * pixel_size
    y, x = np.meshgrid(offsets, offsets, indexing="ij")
    radii = np.hypot(x, y)
    masks = (radii > CANAL_RADIUS + 2) & (radii < CANAL_WALL_RADIUS), np.hypot(x, y + 26) < 16, radii < CANAL_RADIUS
    wall, vertebral_body, canal = (mask / mask.sum() for mask in masks)
    bone = ndimage.gaussian_filter1d(np.clip(scan.voxels, 60, 350).astype(np.float32) * body, 8 / slice_spacing, axis=0)
    kernel = (wall + 0.5 * vertebral_body - 1.5 * canal)[None, ::-1].astype(np.float32)
    scores = signal.fftconvolve(np.maximum(bone, 60), kernel, "same", axes=(1, 2))
    # Viterbi's algorithm, with steps of at most one pixel for each slice.
    for index in range(1, len(scores)):
        scores[index] += ndimage.maximum_filter(scores[index - 1], 3)
    path = [np.array(np.unravel_index(scores[-1].argmax(), scores[-1].shape))]
    for section in scores[-2::-1]:
        row, column = path[-1] - 1
        path.append(path[-1] - 1 + divmod(section[row : row + 3, column : column + 3].argmax(), 3))
    indices = ndimage.gaussian_filter1d(np.array(path[::-1], float), 10 / slice_spacing, axis=0, mode="nearest")
    return scan.grid.to_world(np.c_[np.arange(len(indices)), indices])


def trace_ribs(scan: Volume, body, canal, side):
    """Return the ribs on the `side` (1 left, -1 right) of the spine, lowest first: thin, descending pieces of bone."""
    indices = np.argwhere((scan.voxels > BONE_HU) & body)
    points = scan.grid.to_world(indices)
    lateral, posterior, _ = ((points - canal[indices[:, 0]]) * [side, 1, 1] + [0, AXIS_OFFSET, 0]).T
    mask = np.zeros(body.shape, bool)
    mask[*indices[lateral > SPINE_HALF_WIDTH].T] = True
    labels = ndimage.label(mask, np.ones((3, 3, 3)))[0][*indices.T]
    angles, ribs = np.degrees(np.arctan2(lateral, posterior)), []
    for label in np.flatnonzero(np.bincount(labels[labels > 0]) > 20):
        members = np.flatnonzero(labels == label)
        _, bins, counts = np.unique(angles[members] // 3, return_inverse=True, return_counts=True)
        means = sum_by_index(bins, np.c_[angles[members], points[members]], len(counts)) / counts[:, None]
        rib = Rib(means[:, 0], means[:, 1:])
        chord, thickness = rib.points[-1] - rib.points[0], np.linalg.norm(points[members] - rib.points[bins], axis=1)
        medial = members[lateral[members].argmin()]
        is_attached = lateral[medial] < SPINE_HALF_WIDTH + 4 and posterior[medial] > AXIS_OFFSET - 25
        is_cut = indices[members, 0].max() == len(body) - 1
        length = np.linalg.norm(chord)
        if (is_attached or is_cut) and thickness.mean() < 8.5 and length > 25 and -chord[2] > 0.15 * length:
            ribs.append(rib)
    return sorted(ribs, key=cmp_to_key(compute_height_gap))


def compute_height_gap(upper: Rib, lower: Rib):
    """Return how far `upper` lies above `lower`, in the middle of the angles that they share."""
    angle = (max(upper.angles[0], lower.angles[0]) + min(upper.angles[-1], lower.angles[-1])) / 2
    return upper.interpolate_at(angle)[2] - lower.interpolate_at(angle)[2]


def number_ribs(ribs_by_side):
    """Return the ribs by (side, number), counted upward from the twelfth until a gap shows that one was missed."""
    gaps = {side: [compute_height_gap(b, a) for a, b in pairwise(ribs)] for side, ribs in ribs_by_side.items()}
    if not all(gaps.values()):
        return {}
    typical_gap = np.median(np.concatenate(list(gaps.values())))
    lowest = min((ribs[0] for ribs in ribs_by_side.values()), key=lambda rib: rib.points[0, 2])
    # A twelfth rib may be too short to be found. The eleventh is the lowest that reaches the flank.
    lowest_number = 11 if lowest.angles[-1] > MAX_TWELFTH_RIB_ANGLE else 12
    numbered = {}
    for side, ribs in ribs_by_side.items():
        number = lowest_number - round((ribs[0].points[0, 2] - lowest.points[0, 2]) / typical_gap)
        for index, (rib, gap) in enumerate(zip(ribs, [typical_gap, *gaps[side]], strict=True)):
            if not 0.5 < gap / typical_gap < 1.6:
                break
            numbered[side, number - index] = rib
    return numbered


def find_landmarks(scan: Volume):
    """Return LPS points by name, on ribs 7 to 12 and, level with each pair, in the canal and on the anterior skin.

    The result is empty unless ribs 9 to 11 are found on both sides. `scan` has LPS axes.
    """
    body = segment_body(scan)
    canal = trace_spinal_canal(scan, body)
    ribs = number_ribs({side: trace_ribs(scan, body, canal, sign) for side, sign in (("left", 1), ("right", -1))})
    if not ribs.keys() >= set(product(("left", "right"), (9, 10, 11))):
        return {}
    landmarks = {}
    for (side, number), rib in ribs.items():
        middle = rib.interpolate_at((NECK_ANGLE + rib.angles[-1]) / 2)
        # The twelfth rib's length varies too much for its end to be a landmark.
        parts = {"neck": rib.points[0]} | ({"middle": middle, "end": rib.points[-1]} if number < 12 else {})
        for part, point in parts.items():
            if number >= 7 and canal[1, 2] < point[2] < canal[-3, 2]:  # Nearer the ends, the scan may cut the rib.
                landmarks[f"{side} {part} {number}"] = point
    for number in range(7, 13):
        necks = [landmarks.get(f"{side} neck {number}") for side in ("left", "right")]
        if all(neck is not None for neck in necks):
            height = np.mean(necks, axis=0)[2]
            landmarks[f"canal {number}"] = centre = np.array([np.interp(height, canal[:, 2], axis) for axis in canal.T])
            z, _, x = scan.grid.to_index(centre)
            skin_row = body[round(z), :, round(x)].argmax()
            landmarks[f"skin {number}"] = scan.grid.to_world(np.array([z, skin_row, x]))
    return landmarks
