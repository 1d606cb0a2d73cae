"""Augmenting a patient: warping, disease, surgery, contrast phase and field of view."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from .patch import PATCH_SHAPE, Patch, blur, make_interpolation, upsample
from .patients import Patient

TISSUES_HU = (-210, -210, -100, -100, 35, 50, 60, 100, 160, 300)


@dataclass(frozen=True)
class Scan:
    """Hounsfield units, the field of view, and the signed distances in mm to the liver and to its closing."""

    hounsfield: Tensor
    in_view: Tensor
    distance: Tensor
    closed_distance: Tensor


class ScanSampler:
    """Holds one patient on the device, and samples randomly warped patches of it."""

    def __init__(self, patient: Patient) -> None:
        self.patient, self.volumes = patient, torch.from_numpy(patient.volumes).float()
        # Smoothed as the product smooths a scan before it resamples it.
        self.coarse_volumes = torch.cat([self.volumes[:2], blur(self.volumes[2])[None]])

    def draw_positions(self, patch: Patch, offset_mm: float, zoom: float = 1) -> Tensor:
        """Return where each voxel of `patch` lies in the patient (Z, Y, X, 3), with voxels `zoom` times as large."""
        rng = patch.rng
        scales = zoom * np.exp(rng.normal(-0.02, 0.1) + rng.normal(0, 0.08, 3))
        matrix = Rotation.from_rotvec(rng.normal(0, [0.2, 0.1, 0.1])).as_matrix() * scales + rng.normal(0, 0.04, (3, 3))
        centre = self.patient.centre_mm + rng.normal(0, offset_mm, 3) + [8, 0, 0]  # The dome is the harder end.
        # Two scales of smooth displacement, added on a coarse grid to save passes over the patch.
        wide = F.interpolate(torch.randn(1, 3, 4, 4, 5), (9, 10, 12), mode="trilinear")
        warp = wide * rng.uniform(0, 17) + torch.randn_like(wide) * rng.uniform(0, 3.5)
        warp = torch.stack([*map(upsample, warp[0])], -1)
        z, y, x = (axis[..., None] * row for axis, row in zip(patch.axes, patch.to_tensor(matrix.T), strict=True))
        return (z + y + patch.to_tensor(centre)) + x + warp

    def sample(self, patch: Patch, positions: Tensor, zoom: float = 1) -> Scan:
        """Return the patient at `positions`, with distances divided by `zoom`."""
        grid = (positions / patch.to_tensor(self.patient.extent_mm / 2)).flip(-1)
        volumes = self.volumes if zoom == 1 else self.coarse_volumes
        values = F.grid_sample(volumes[None], grid[None], padding_mode="border", align_corners=False)[0]
        return Scan(values[2], grid.abs().amax(-1) <= 1, values[0] / zoom, values[1] / zoom)


def add_pathology(patch: Patch, scan: Scan) -> Scan:
    """Return `scan`, at times with tumours, which belong to the liver, or a resection cavity, which does not."""
    rng, hounsfield, distance, closed = patch.rng, scan.hounsfield, scan.distance, scan.closed_distance
    if patch.draw_bool(0.25):
        tumour = patch.to_occupancy(torch.maximum(patch.make_blob(distance < 0, rng.uniform(8, 60)), distance), 5)
        texture = rng.uniform(-65, 35) + patch.make_noise(rng.uniform(6, 25)) * rng.uniform(3, 18)
        hounsfield = hounsfield + tumour * texture
    if patch.draw_bool(0.1):  # Many metastases or cysts.
        lesions = (patch.make_noise(rng.uniform(10, 25)) - rng.uniform(0.4, 1.6)).mul(4).clamp(0, 1)
        hounsfield = hounsfield + lesions * patch.to_occupancy(distance) * rng.uniform(-80, 30)
    if patch.draw_bool(0.09):  # A tumour that bulges out, though not into bone or lung.
        blob = patch.make_blob((distance + 8).abs() < 6, rng.uniform(15, 55))
        blob = torch.maximum(blob, torch.minimum(distance, blur(((hounsfield - 20).abs() > 190) * 40.0, 2) - 6))
        texture = rng.uniform(45, 115) + patch.make_noise(rng.uniform(6, 20)) * rng.uniform(4, 16)
        texture = texture + (blob / 25).clamp(-1, 0) * rng.uniform(0, 35) + patch.make_noise(3) * rng.uniform(3, 10)
        hounsfield = torch.lerp(hounsfield, texture, patch.to_occupancy(blob, 4))
        distance, closed = torch.minimum(distance, blob), torch.minimum(closed, blob)
    if patch.draw_bool(0.14):
        if patch.draw_bool(0.5):
            cavity = patch.make_blob(distance.abs() < 3, rng.uniform(25, 65))
        else:
            cavity = -_draw_resection(patch, distance)
        filling = rng.choice([-100, -70, 2, 15]) + patch.make_noise(rng.uniform(3, 5)) * rng.uniform(0, 12)
        if patch.draw_bool(0.25):  # Bowel moves into the cavity.
            bowel = hounsfield.masked_fill(closed < 4, -90).roll((rng.integers(13, 30), rng.integers(-40, -17)), (0, 2))
            filling = torch.where(cavity < -rng.uniform(2, 8), bowel, filling)
        resected = torch.maximum(cavity, distance - rng.uniform(0, 2.5))
        hounsfield = torch.lerp(hounsfield, filling, patch.to_occupancy(resected))
        distance, closed = torch.maximum(distance, -cavity), torch.maximum(closed, -cavity)
    return Scan(hounsfield, scan.in_view, distance, closed)


def _draw_resection(patch: Patch, distance: Tensor) -> Tensor:
    """Return the signed distance to a roughly sagittal resection surface, negative on the side that remains."""
    rng = patch.rng
    direction = np.array([0, -0.4, 1]) + rng.normal(0, [0.25, 0.4, 0.1])
    height, low, high = patch.project(direction / np.linalg.norm(direction), distance)
    offset = height - low - (high - low) * rng.uniform(0.25, 0.62) + patch.make_noise(50) * rng.choice([0, 4])
    return offset * rng.choice([-1, 1])


def vary_acquisition(patch: Patch, scan: Scan) -> Scan:
    """Return `scan` in another contrast phase, from another scanner, with another field of view."""
    rng, hounsfield, in_view = patch.rng, scan.hounsfield, scan.in_view
    liver = patch.to_occupancy(scan.distance)
    if patch.draw_bool(0.55):  # Down to no enhancement; in the arterial phase the liver lags behind the rest.
        gain = rng.uniform(-0.9, 0.35) + liver * (rng.uniform(-0.5, 0) * patch.draw_bool(0.3))
        hounsfield = hounsfield + (hounsfield - 45).clamp(min=0) * gain.clamp(min=-0.92)
    if patch.draw_bool(0.3):  # Steatosis or iron overload.
        hounsfield = hounsfield + liver * rng.uniform(-45, 20)
    if patch.draw_bool(0.5):
        soft_tissue = (hounsfield / 60).clamp(0, 1)
        hounsfield = hounsfield + soft_tissue * patch.make_noise(rng.uniform(30, 90)) * rng.uniform(0, 16)
    if patch.draw_bool(0.1):  # Ascites, or a thin patient with little fat.
        fat = ((hounsfield > -150) & (scan.distance < rng.uniform(8, 39))) * (10 - hounsfield).clamp(min=0)
        hounsfield = hounsfield + fat * rng.uniform(0.4, 1)
    if patch.draw_bool(0.5):
        hounsfield = torch.lerp(hounsfield, blur(hounsfield), rng.uniform(-0.8, 0.7))
    if patch.draw_bool(0.1):
        indices = np.arange(PATCH_SHAPE[0])
        slices = np.arange(-rng.uniform(0, 3), PATCH_SHAPE[0] + 4, rng.uniform(1.7, 3.3))
        weights = make_interpolation(indices, slices)
        hounsfield = patch.mix_slices(weights @ (weights / (weights.sum(axis=0) + 1e-9)).T, hounsfield)
    for axis, probability in enumerate((0.2, 0.08, 0.08)):
        if patch.draw_bool(probability):
            in_view = in_view & (patch.axes[axis] * rng.choice([-1, 1]) < rng.uniform(30 + 25 * axis, 100 + 15 * axis))
    noise = torch.randn_like(hounsfield) * rng.exponential(5)
    return replace(scan, hounsfield=hounsfield * rng.uniform(0.88, 1.15) + rng.normal(0, 9) + noise, in_view=in_view)


def add_other_anatomy(patch: Patch, scan: Scan, region: Tensor) -> Scan:
    """Return `scan` with random tissues in `region`. They stand for the head, chest and legs, which no scan shows."""
    rng = patch.rng
    field = patch.make_noise(rng.uniform(15, 70), rng.uniform(20, 200)) + 0.2 * patch.make_noise(10)
    tissues = patch.to_tensor(rng.choice(TISSUES_HU, 8) + rng.normal(0, 8, 8))
    hounsfield = blur(tissues[(field * rng.uniform(0.5, 2) + 4).clamp(0, 7).long()])
    distance = scan.distance.masked_fill(region, 40)
    return Scan(torch.where(region, hounsfield, scan.hounsfield), scan.in_view | region, distance, distance)
