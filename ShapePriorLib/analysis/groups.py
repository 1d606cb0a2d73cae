"""Point-wise comparison of shapes, between two groups or along a continuous variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes
from ..geometry.masks import format_size, get_length_unit
from ..geometry.surface import Surface, build_averaging_matrix, dot
from ..io.atomic import FilePath
from ..io.meshes.writing import write_mesh
from ..io.outputs import guard_outputs
from ..io.tables.files import write_columns
from ..model.patients import Patients
from ..progress import Progress, ignore_progress
from ..results.location import describe_location
from .contrast import compute_local_contrasts, find_side_lobes
from .covariates import CaseValues
from .permutation import Regression, compute_corrected_p
from .study import prepare_study

MAX_CONTRAST_GAIN = 2.5
MAX_PERMUTATIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class SignificantRegion:
    """The indices `points` of a connected set of significant points of one sign.

    `share` is its fraction of the surface area, `difference` its mean difference, and `place` its location in
    words. `centre` is its most significant point on the mean surface, and `p` is that point's corrected p-value.
    """

    points: Array
    place: str
    centre: Array
    share: float
    difference: float
    p: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The mean of the second of `groups` minus that of the first, in mm along the normals of the mean `surface`.

    `difference` and the family-wise corrected `p` are (N,). `counts` are numbers of patients. `sizes` are the groups'
    geometric mean volumes in mm³ (areas in 2D), and `size_p` is the p-value of a separate test of them.

    If a continuous `variable` was tested, `groups` is empty, `difference` is the change for each unit of the variable,
    and `sizes` are those at its mean and one unit above. Differences and sizes are adjusted for the `covariates`.
    `omitted` names the cases that lack a value of the variable or of a covariate.
    `nominal_pixel_width` is the cohort's.
    """

    groups: tuple[str, ...]
    counts: tuple[int, ...]
    paired: bool
    surface: Surface
    difference: Array
    p: Array
    alpha: float
    regions: tuple[SignificantRegion, ...]
    sizes: tuple[float, float]
    size_p: float
    variable: str = ""
    covariates: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    nominal_pixel_width: float | None = None

    @property
    def unit(self) -> str:
        """The unit of `difference`."""
        return get_length_unit(self.nominal_pixel_width) + f" per unit of {self.variable}" * bool(self.variable)

    @property
    def significant(self) -> Array:
        return self.p <= self.alpha

    @property
    def summary(self) -> str:
        sizes = [format_size(size, self.surface.dimension, self.nominal_pixel_width) for size in self.sizes]
        length_unit = get_length_unit(self.nominal_pixel_width)
        per_unit = self.unit.removeprefix(length_unit)
        if self.variable:
            title = f"Change with {self.variable} ({self.counts[0]} patients){', within patients' * self.paired}"
            size = f"{sizes[0]} on average, {100 * (self.sizes[1] / self.sizes[0] - 1):+.2g}%{per_unit}"
        else:
            first, second = self.groups
            title = f"{second} ({self.counts[1]} patients) against {first} ({self.counts[0]}){', paired' * self.paired}"
            size = f"{sizes[1]} against {sizes[0]}"
        lines = [
            title + (f", adjusted for {', '.join(self.covariates)}" if self.covariates else ""),
            *([f"Cases left out for missing values: {len(self.omitted):,}"] if self.omitted else []),
            f"Size: {size}, p = {self.size_p:.2g}",
            f"Shape: {self.significant.sum():,} of {len(self.p):,} points differ at a corrected p of {self.alpha:g}",
        ]
        regions = (
            f"  {abs(region.difference):.2g} {length_unit} further {'out' if region.difference > 0 else 'in'}"
            f"{per_unit}, {region.place}: {region.share:.1%} of the surface, p = {region.p:.2g}"
            for region in self.regions
        )
        return "\n".join([*lines, *regions])

    def save(self, folder: FilePath, *, overwrite: bool = False) -> list[Path]:
        """Write the per-point results to the directory `folder`, as a mesh and as a table. Return the paths.

        Only the unchanged files of an earlier comparison are replaced, unless `overwrite` is true.
        """
        paths, points = [Path(folder, "difference.vtp"), Path(folder, "difference.csv")], self.surface.points
        values = {"difference": self.difference, "p": self.p, "significant": self.significant.astype(int)}
        columns = {"point": np.arange(len(points)), **dict(zip("lps", points.T, strict=False)), **values}
        with guard_outputs("compare", paths, overwrite=overwrite):
            write_mesh(paths[0], points, self.surface.cells, point_data=values)
            write_columns(paths[1], columns, decimals=12 if self.variable else 6)
        return paths


def compare(
    cohort: Cohort,
    groups: CaseValues | None = None,
    *,
    between: Sequence[object] | None = None,
    variable: Mapping[str, CaseValues] | None = None,
    covariates: Mapping[str, CaseValues] | None = None,
    patients: Patients | None = None,
    scale: bool = True,
    permutations: int = 5000,
    alpha: float = 0.05,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Test at each point of `cohort` whether two groups differ, or whether shape changes with a continuous variable.

    `groups` (M,) has each case's group, or None to omit it, and `between` selects two groups and their order. Instead
    of groups, `variable` maps one name to a number (M,) for each case. `covariates` maps the name of each quantity to
    adjust for to its numbers or categories (M,). A case with None or NaN in either is omitted.

    Cases with the same entry in `patients` (M,) count as one patient, as do repeat scans where no patient is given.
    The test is paired if every patient is in both groups, or if the variable varies mostly within patients.
    `scale=False` keeps size as part of shape. The test has `permutations` permutations, `seed` and the level `alpha`.
    """
    if not 0 < alpha < 1:
        raise ShapePriorError(f"alpha must lie between 0 and 1; got {alpha}")
    if not 1 / alpha <= permutations <= MAX_PERMUTATIONS:
        raise ShapePriorError(f"permutations must be from 1/alpha to {MAX_PERMUTATIONS:,}; got {permutations}")
    study = prepare_study(cohort, groups, between, variable, covariates, patients)
    design, regression, shapes = study.design, study.regression, cohort.points[study.included]
    log_sizes = np.log([abs(Surface(shape, cohort.cells).size) for shape in shapes])
    shapes = align_shapes(shapes, scale=scale)
    mean = Surface(shapes.mean(axis=0), cohort.cells)
    # One column per point, and a last column for the log size. Rounding keeps identical shapes from differing.
    rows = design.combine_cases(np.c_[dot(shapes - mean.points, mean.normals), log_sizes])
    residuals = regression.remove_covariates(rows).round(9)
    layers = np.hstack([residuals[:, :-1], *compute_local_contrasts(mean, residuals[:, :-1])], dtype=np.float32)
    statistic = partial(_compute_multiscale_statistic, regression, layers, len(mean.points))
    identity = np.arange(len(rows))[None], np.ones((1, len(rows)))
    raw_t, boosted = regression.compute_t_statistics(residuals, *identity)[0], statistic(*identity)[0]
    # Reducing only the observed statistic is conservative, so the error rate is still controlled.
    observed = np.where(find_side_lobes(mean, np.sign(raw_t[:-1]) * boosted), np.abs(raw_t[:-1]), boosted)
    rng = np.random.default_rng(seed)
    compute_p = partial(compute_corrected_p, design=design, permutations=permutations, rng=rng, progress=progress)
    p, size_t = compute_p(observed, statistic), partial(regression.compute_t_statistics, residuals[:, -1:])
    size_p = float(compute_p(np.abs(raw_t[-1:]), lambda orders, signs: np.abs(size_t(orders, signs)))[0])
    slopes = regression.estimate_coefficients(rows) / study.values.std()
    # The sizes at the two values of the tested column, with the covariates at their means.
    offsets = np.array([0, 1]) - (0 if study.variable else np.average(study.values, weights=design.mean_weights))
    first_size, second_size = np.exp(np.average(log_sizes, weights=design.mean_weights) + slopes[-1] * offsets).tolist()
    return Comparison(
        study.groups,
        study.counts,
        design.paired,
        mean,
        slopes[:-1],
        p,
        alpha,
        _find_regions(mean, slopes[:-1], p, observed, alpha),
        (first_size, second_size),
        size_p,
        study.variable,
        study.covariates,
        study.omitted,
        cohort.nominal_pixel_width,
    )


def _compute_multiscale_statistic(
    regression: Regression, layers: Array, point_count: int, orders: Array, signs: Array
) -> Array:
    """Return the largest |t| (P, N) over `layers` (R, L * N): the raw offsets, and local contrasts of the same sign."""
    t = regression.compute_t_statistics(layers, orders, signs)
    raw_t, *local = np.hsplit(t, t.shape[1] // point_count)
    # The upper bound requires a point's own t to be non-zero, which suppresses the side lobes of the contrasts.
    return np.clip(np.max(np.sign(raw_t) * np.array(local), axis=0), np.abs(raw_t), MAX_CONTRAST_GAIN * np.abs(raw_t))


def _find_regions(mean: Surface, difference: Array, p: Array, t: Array, alpha: float) -> tuple[SignificantRegion, ...]:
    regions, neighbours = [], sparse.csr_array(build_averaging_matrix(mean.cells, len(p)))
    for sign in (1, -1):
        inside = np.flatnonzero((p <= alpha) & (sign * difference > 0))
        count, labels = connected_components(neighbours[inside][:, inside], directed=False)
        for points in (inside[labels == label] for label in range(count)):
            peak, areas = points[t[points].argmax()], mean.areas[points]
            location = describe_location(mean.points[peak], mean.points)
            fraction = float(areas.sum() / mean.areas.sum())
            offset = float(np.average(difference[points], weights=areas))
            regions.append(SignificantRegion(points, location, mean.points[peak], fraction, offset, float(p[peak])))
    return tuple(sorted(regions, key=lambda region: (region.p, -region.share)))
