"""A shape model. It contains statistics, and no case names or paths, so that it can be shared."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..correspondence.frame import Frame
from ..correspondence.landmarks import LandmarkSource
from ..errors import ShapePriorError
from ..fitting.evidence.clicks import Clicks
from ..fitting.fitting_model import FittingModel
from ..fitting.warped_prior import warp_model_to_patient
from ..geometry.grid import Volume
from ..geometry.sides import Side
from ..geometry.surface import Surface
from ..io.archive.storage import save_archive
from ..io.atomic import FilePath
from ..io.cases.labels import Labels, Source, log_missing_labels, read_segment
from ..io.cases.scans import read_mask_and_scan
from ..io.images.scans import ScanSource
from ..io.images.segment import Segment
from ..io.outputs import list_input_files
from ..networks.appearance.search import Appearance
from ..pipelines.complete.pipeline import complete_segment
from ..pipelines.extension import refine_beyond_grid
from ..pipelines.refine.pipeline import refine_segment
from ..pipelines.refine.selection import AcceptedKinds, AllowedKinds
from ..pipelines.segment.pipeline import segment_image
from ..pipelines.sides import complete_sides, refine_sides
from ..priors.base import Prior
from ..priors.gaussian import GaussianPrior
from ..priors.graph import GraphPrior
from ..priors.hierarchical import Hierarchy, assemble_priors
from ..priors.points import refine_points
from ..priors.rbm import RbmPrior
from ..priors.significance import FAMILY_WISE_ERROR_RATE, TailSignificance
from ..priors.ssc import SparseComposition
from ..progress import Progress, ignore_progress
from ..results.result import Completion, Result, WarmStart
from ..results.segmentation import Segmentation
from ..validation.names import check_organ_name


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The priors learned from `cases` shapes that share `cells` (K, d). `scaled` is true if alignment removed size.

    Shapes are (N, d) in millimetres along LPS axes, centred on the origin. `card` describes the model's provenance. A
    model with an `appearance` can segment images. A model with a `frame` was normalised by landmarks instead of being
    aligned. `patients` counts the distinct patients among the cases, and `significance` has the p-values of the tails.
    These two and `hierarchy`, which fitting uses, are None in a model from version 0.1.0. `organ_name`, which a
    bundled model has, names and codes the segment in a DICOM SEG. A model of a paired organ has the `side` that its
    shapes show, and refines and completes either side, or both under one label. `nominal_pixel_width` is the cohort's.
    """

    ARCHIVE_KIND = "model"

    cells: Array
    cases: int
    scaled: bool
    pca: GaussianPrior
    blend: GaussianPrior
    qexp: GraphPrior
    rbm: RbmPrior
    ssc: SparseComposition | None = None
    card: str = ""
    appearance: Appearance | None = None
    frame: Frame | None = None
    patients: int | None = None
    significance: TailSignificance | None = None
    hierarchy: Hierarchy | None = None
    organ_name: str = ""
    network: str = ""
    side: Side | None = None
    nominal_pixel_width: float | None = None

    def __post_init__(self) -> None:
        if self.appearance and (len(self.appearance.codes), len(self.appearance.centre)) != self.mean.shape:
            raise ValueError(f"the appearance belongs to another shape, not to a mean of shape {self.mean.shape}")

    def __repr__(self) -> str:
        return f"<Model of {self.cases} cases, {len(self.mean)} points in {self.dimension}D>"

    @property
    def mean(self) -> Array:
        return self.pca.mean

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.mean, self.cells)

    @property
    def dimension(self) -> int:
        return self.surface.dimension

    @property
    def edges(self) -> Array:
        """The graph's edges (E, 2), each directed toward the point with the higher q*."""
        return self.qexp.edges

    @property
    def point_q(self) -> Array:
        return self.qexp.point_q

    @property
    def edge_q(self) -> Array:
        return self.qexp.edge_q

    @property
    def significant_points(self) -> Array:
        """Which points (N,) have heavier tails than a Gaussian cohort of this size shows, at a family-wise 5%.

        All are false if `significance` is None, which means that the tails were not tested.
        """
        p_values = self.significance.point_p if self.significance else np.ones(len(self.mean))
        return p_values <= FAMILY_WISE_ERROR_RATE

    @property
    def significant_edges(self) -> Array:
        """Which edges (E,) have significant tails. They are tested in one family with `significant_points`."""
        p_values = self.significance.edge_p if self.significance else np.ones(len(self.edges))
        return p_values <= FAMILY_WISE_ERROR_RATE

    @property
    def prior_names(self) -> list[str]:
        return list(self._priors)

    def get_fitting_model(self, prior: str = "auto") -> FittingModel:
        """Return the mean surface and the priors that the fitting loop needs, with the prior named `prior`."""
        self.prior(prior)  # Validates the name.
        return self._fitting_models[prior]

    def prior(self, name: str = "auto") -> Prior:
        """Return the prior on corresponding points called `name`, one of `prior_names`."""
        if name not in self._priors:
            hint = "; ssc is built only on request" if name == "ssc" else ""
            raise ShapePriorError(f"the model has no prior {name!r}; choose {', '.join(self.prior_names)}{hint}")
        return self._priors[name]

    def sample(self, prior: str = "auto", seed: int = 0) -> Surface:
        """Return a random surface from the prior named `prior`, drawn with `seed`."""
        return self.surface.with_points(self.prior(prior).sample(np.random.default_rng(seed)))

    def refine(
        self,
        mask: Source,
        image: ScanSource | None = None,
        prior: str = "auto",
        *,
        label: Labels | None = None,
        landmarks: LandmarkSource | None = None,
        inside: ArrayLike = (),
        outside: ArrayLike = (),
        accept: AcceptedKinds = "safe",
        sensitivity: float = 0.5,
        allow: AllowedKinds = "both",
        start: WarmStart | None = None,
        progress: Progress = ignore_progress,
    ) -> Result:
        """Find the leaks, missing parts, islands and holes of the organ `label` in `mask`, and correct the clear ones.

        `image` is the optional scan, and `prior` is one of `prior_names`. `accept="safe"` applies only artefacts and
        what the scan supports, and lists the rest; `"likely"` also applies what could be real anatomy or surgery.
        Within those, a correction is applied if its confidence is above 1 - `sensitivity` and `allow` ("both", "add"
        or "remove") permits its kind. `landmarks`, a file or a directory, is required by a model that was normalised by
        landmark files. `inside` and `outside` are lists of LPS points in millimetres, which the result's mask always
        includes and excludes. `start`, from an earlier result for the same organ and scan, saves time.
        """
        clicks = Clicks.from_points(inside, outside, self.dimension)
        inputs = self._read_inputs(mask, image, prior, label, landmarks)
        refine = partial(refine_sides, refine_segment, self.side) if self.side else refine_segment
        result = refine_beyond_grid(
            refine,
            *inputs,
            clicks=clicks,
            accept=accept,
            sensitivity=sensitivity,
            allow=allow,
            start=start,
            progress=progress,
        )
        return replace(result, input_files=list_input_files([mask, image]))

    def complete(
        self,
        mask: Source,
        image: ScanSource | None = None,
        prior: str = "auto",
        *,
        label: Labels | None = None,
        landmarks: LandmarkSource | None = None,
        inside: ArrayLike = (),
        outside: ArrayLike = (),
        start: WarmStart | None = None,
        progress: Progress = ignore_progress,
    ) -> Completion:
        """Complete the organ `label` from its paint in `mask`: slices in any view, outlines, scribbles or a fragment.

        `start` is the `start` of an earlier completion of the same organ, and shortens the fit. The other arguments are
        as for `refine`.
        """
        clicks = Clicks.from_points(inside, outside, self.dimension)
        inputs = self._read_inputs(mask, image, prior, label, landmarks)
        complete = partial(complete_sides, complete_segment, self.side) if self.side else complete_segment
        completion = complete(*inputs, clicks=clicks, start=start, progress=progress)
        return replace(completion, input_files=list_input_files([mask, image]))

    def segment(
        self,
        image: ScanSource,
        prior: str = "auto",
        *,
        inside: ArrayLike = (),
        outside: ArrayLike = (),
        start: WarmStart | None = None,
        progress: Progress = ignore_progress,
    ) -> Segmentation:
        """Segment the organ in `image`, or raise `ShapePriorError` if it is not found. The options are `refine`'s."""
        clicks = Clicks.from_points(inside, outside, self.dimension)
        self.check_can_segment()
        segmentation = segment_image(
            self.get_fitting_model(prior), self.appearance, image, clicks=clicks, start=start, progress=progress
        )
        return replace(segmentation, organ_name=self.organ_name, input_files=list_input_files([image]))

    @property
    def can_segment(self) -> bool:
        """Whether the model has a learned appearance or a CT network."""
        return bool(self.appearance or self.network)

    def check_can_segment(self) -> None:
        """Raise `ShapePriorError` unless `can_segment`."""
        if not self.can_segment:
            raise ShapePriorError("this model has no appearance; to segment, build one with --images")

    def refine_points(self, points: ArrayLike, prior: str = "auto") -> Array:
        """Return the most plausible shape (N, d) for noisy corresponding `points` (N, d), in their pose and units."""
        low_noise_prior = self.qexp if prior == "auto" else None
        return refine_points(self.prior(prior), self.mean, points, scale=self.scaled, low_noise_prior=low_noise_prior)

    def save(self, path: FilePath) -> None:
        """Write the model to the file `path`, atomically. An existing file is replaced only if it is a model."""
        save_archive(self, path)

    def _read_inputs(
        self, mask: Source, image: ScanSource | None, prior: str, label: Labels | None, landmarks: LandmarkSource | None
    ) -> tuple[FittingModel, Segment, Volume | None]:
        """Return a pipeline's first three arguments: the model in the patient's space, the segment and the scan."""
        fitting_model = self.get_fitting_model(prior)
        segment, scan = read_mask_and_scan(partial(read_segment, mask, label), image)
        if label is not None and not isinstance(mask, Segment):
            log_missing_labels(segment, label)
        check_organ_name(segment, self.organ_name)
        fitting_model = warp_model_to_patient(fitting_model, self.frame, segment, landmarks)
        return fitting_model, replace(segment, organ_name=self.organ_name), scan

    @property
    def _priors(self) -> dict[str, Prior]:
        priors: dict[str, Prior] = {"auto": self.blend, "qexp": self.qexp, "rbm": self.rbm, "pca": self.pca}
        return priors | {"ssc": self.ssc} if self.ssc else priors

    @cached_property
    def _fitting_models(self) -> dict[str, FittingModel]:
        hierarchy = self.hierarchy or Hierarchy.from_graph(self.qexp, self.surface)
        priors = assemble_priors(hierarchy, self.pca, self.blend, self.rbm)
        blends = priors | dict.fromkeys(["pca", "ssc"], priors["auto"])
        priors["ssc"] = replace(priors["pca"], shape_prior=self.ssc)
        create_model = partial(FittingModel, self.surface, network=self.network, is_paired=bool(self.side))
        return {name: create_model(priors[name], blends[name]) for name in self._priors}
