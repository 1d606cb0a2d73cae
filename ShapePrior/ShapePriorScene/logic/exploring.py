"""Actions that display a model."""

from collections.abc import Sequence

import numpy as np
import slicer

import ShapePriorLib as sp
from ShapePriorLib.analysis.measures import compute_mode_fractions
from ShapePriorLib.analysis.terms import (
    DrivingCase,
    Region,
    TermAnalysis,
    analyse_term,
    is_training_cohort,
    list_driving_cases,
)
from ShapePriorLib.arrays import Array
from ShapePriorLib.io.atomic import FilePath
from ShapePriorLib.reporting.q_maps import MapKind
from ShapePriorLib.worker.calls import Call, Job
from ShapePriorLib.worker.tasks import sample_shape, save_q_figure

from .. import model_display
from ..charts import show_chart
from ..coordinates import swap_lps_ras
from ..i18n import _
from ..model_storage import cache_model, get_bundled_name
from ..nodes import remove_nodes_by_role
from ..scalar_maps import get_scalar_maps
from .action import action
from .models import ModelActions


class ExploreActions(ModelActions):
    def show_model(
        self, colouring: str = "point_q_significant", shape: Array | None = None, *, arrows: bool = False
    ) -> slicer.vtkMRMLModelNode:
        """Display the mean, or `shape` (N, d) in LPS mm, coloured by the map `colouring`.

        Return the coloured node. `arrows` adds the edge directions to an edge map.
        """
        maps = get_scalar_maps(self.model)
        if colouring not in maps:
            message = _("There is no map called {name}. Choose from: {names}.")
            raise sp.ShapePriorError(message.format(name=colouring, names=", ".join(maps)))
        return model_display.show_map(
            self.model, self.model.mean if shape is None else shape, maps[colouring], arrows=arrows
        )

    def hide_model(self) -> None:
        """Remove the displayed shape and its annotations from the scene."""
        remove_nodes_by_role(*model_display.DISPLAY_ROLES)

    @action
    def save_figure(self, path: FilePath, kind: MapKind = "significant") -> Job[None]:
        """Write four views of the q* maps to the PNG file `path`. `kind` is "significant", "raw" or "shrunk"."""
        yield Call(save_q_figure, cache_model(), path, kind)

    def plot_variance(self) -> slicer.vtkMRMLPlotChartNode:
        """Plot the percentage of the variance in each principal mode, and its cumulative sum."""
        percentages = 100 * compute_mode_fractions(self.model.pca)
        numbers = np.arange(1, len(percentages) + 1)
        curves = {_("Each mode"): (numbers, percentages), _("Cumulative"): (numbers, percentages.cumsum())}
        return show_chart("variance", _("Variance by mode"), (_("Mode"), _("% of the variance")), curves)

    def mode_shape(self, scores: Sequence[float]) -> Array:
        """Return the shape (N, d), in LPS mm, at `scores` standard deviations along the first principal modes."""
        return self.model.pca.shape(np.array(scores[: len(self.model.pca.modes)], float))

    @action
    def sample_shape(self, prior: str = "auto", seed: int = 0) -> Job[Array]:
        """Return a random shape (N, d), in LPS mm, drawn from `prior` with `seed`."""
        return (yield Call(sample_shape, cache_model(), prior, seed)).points

    @property
    def has_own_cohort(self) -> bool:
        """Whether the model was learned from the open cohort, which `show_case` and `inspect` require."""
        return self.cohort is not None and is_training_cohort(self.model, self.cohort)

    def get_no_training_cohort_reason(self) -> str:
        """Return why single cases cannot be shown or inspected, or an empty string if they can."""
        if self.model.frame:
            return _("Cases and picking are unavailable for a model that was normalised by landmarks.")
        advice = _("A bundled model has none.") if get_bundled_name() else _("Open its cohort file.")
        reason = _("Cases and picking need the cohort that the model was learned from.")
        return "" if self.has_own_cohort else f"{reason} {advice}"

    def show_case(self, name: str) -> slicer.vtkMRMLModelNode:
        """Display the training case called `name`, with the same colour for corresponding points in every case."""
        cohort = self._require_training_cohort()
        if name not in cohort.names:
            raise sp.ShapePriorError(_("The cohort has no case called {name}.").format(name=name))
        # The node is saved with the scene, so its name must not identify the patient.
        return model_display.show_case(self.model, cohort.points[cohort.names.index(name)], _("Training case"))

    def inspect(self, position: Sequence[float], *, edge: bool = False) -> TermAnalysis:
        """Display the samples and score of the mean's point, or `edge`, nearest to `position` (3,) in RAS mm."""
        term = analyse_term(self.model, self._require_training_cohort(), swap_lps_ras(np.array(position)), edge=edge)
        model_display.show_term(self.model, term)
        return term

    def inspect_region(self, position: Sequence[float], *, edge: bool = False) -> Region:
        """Return the region at `position` (3,) in RAS mm, with the cases that drive q* of its points or `edge`s."""
        cohort = self._require_training_cohort()
        return list_driving_cases(self.model, cohort, swap_lps_ras(np.array(position)), edge=edge)

    def show_driving_case(self, case: DrivingCase) -> slicer.vtkMRMLModelNode:
        """Display `case`, one of a region's `cases`, over the displayed shape. It is not saved with the scene."""
        return model_display.show_driving_case(self.model, case)

    def _require_training_cohort(self) -> sp.Cohort:
        if reason := self.get_no_training_cohort_reason():
            raise sp.ShapePriorError(reason)
        return self._require_cohort()
