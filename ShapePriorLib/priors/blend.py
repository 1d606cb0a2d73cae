"""The modes of the default prior: the cohort's principal modes, both global and localised, plus smooth kernel modes.

The principal modes of about 100 cases span too few shapes. Multiplying them by smooth windows lets distant parts vary
independently, and the kernel modes cover deformations that no case shows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import qr

from ..arrays import Array
from ..geometry.kernels import compute_kernel_modes, compute_principal_modes, compute_vector_modes
from ..geometry.surface import Surface
from .gaussian import GaussianPrior

RANK = 330
GLOBAL_VARIANCE_FRACTION = 0.5  # The remaining variance goes to the localised modes.
LOCAL_WINDOW_WIDTH = 0.7  # In organ radii.
KERNEL_SCALES = ((0.5, 0.02), (0.2, 0.012))  # Width and standard deviation, in organ radii.


@dataclass(frozen=True, eq=False)
class BlendKernels:
    """What a blend takes from the mean surface: its `normals` (N, d), `windows` (W, N) and smooth `modes` (K, N, d)."""

    normals: Array
    windows: Array
    modes: Array

    @classmethod
    def from_surface(cls, mean: Surface) -> Self:
        """Return the kernels on `mean`. They also suit any similar mean, such as that of a fold."""
        window_scale = LOCAL_WINDOW_WIDTH * mean.equivalent_radius, np.sqrt(1 - GLOBAL_VARIANCE_FRACTION)
        windows = compute_kernel_modes(mean, [window_scale], 100)[:24]
        return cls(mean.normals.astype(np.float32), windows, compute_vector_modes(mean, KERNEL_SCALES, 200))

    def compute_factors(self, pca: GaussianPrior) -> Array:
        """Return at most `RANK` factors (K, N, d), not orthogonal, of the covariance of the blend with `pca`."""
        global_modes = np.float32(np.sqrt(GLOBAL_VARIANCE_FRACTION)) * pca.modes
        local_modes = (pca.modes[:60, None] * self.windows[:, :, None]).reshape(-1, *pca.mean.shape)
        factors = np.concatenate([global_modes, local_modes, self.modes])
        if len(pca.mean) <= RANK:
            return compute_principal_modes(factors, RANK)
        # Only motion along the normals is observable, so a randomised range finder on it selects the subspace to keep.
        motion = np.einsum("knd,nd->kn", factors, self.normals)
        projection = motion @ np.random.default_rng(0).standard_normal((len(pca.mean), RANK), np.float32)
        return np.tensordot(qr(motion @ (motion.T @ projection), mode="economic")[0], factors, (0, 0))


def learn_blend(pca: GaussianPrior, cells: Array) -> GaussianPrior:
    """Return a Gaussian with at most `RANK` modes, for a cohort with components `pca` and `cells` (K, d)."""
    factors = BlendKernels.from_surface(Surface(pca.mean, cells)).compute_factors(pca)
    return GaussianPrior(pca.mean, compute_principal_modes(factors, RANK))
