"""Every action of the panel, for scripts and the Python console."""

from .cohorts import CohortActions
from .exploring import ExploreActions
from .fitting import FitActions
from .samples import SampleActions


class ShapePriorLogic(ExploreActions, FitActions, CohortActions, SampleActions):
    """The module's scripting interface.

    The active model is stored in the scene and shared by all instances, whereas each instance has its own cohort.
    Long-running actions accept `progress=`. Errors that the user can correct raise `ShapePriorError`.
    """
