"""Opening, building and saving models and cohorts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ShapePriorLib as sp
from ShapePriorLib.io.archive.storage import check_archive_output, read_archive_kind
from ShapePriorLib.io.atomic import FilePath
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.io.cases.labels import Labels
from ShapePriorLib.model.loading import list_bundled_models
from ShapePriorLib.worker.calls import Call, Job
from ShapePriorLib.worker.tasks import (
    build_serialised_model,
    format_label_key,
    list_cases_and_labels,
    list_label_choices,
    serialise_model,
)

from ..cases import Case, assign_case_names, get_node_labels, is_node, remove_failures, to_library_cases
from ..i18n import _
from ..model_display import DISPLAY_ROLES
from ..model_storage import get_model, store_model
from ..nodes import remove_nodes_by_role
from ..scans import to_library_scan
from ..settings import get_settings_node, write_setting
from .action import action


class ModelActions:
    def __init__(self) -> None:
        self.cohort: sp.Cohort | None = None
        self.discovery_notes: list[str] = []  # The files that the last `find_cases` skipped, and why.

    @property
    def model(self) -> sp.Model:
        """The scene's model: the bundled liver, until another is chosen, opened or built."""
        return get_model()

    def use_model(self, model: sp.Model | None, name: str = "Shape model") -> None:
        """Store `model` in the scene under `name`, to be saved with it. None selects the bundled liver."""
        _use_model_file(serialise_model(model) if model else None, name)

    def select_model(self, name: str | None) -> None:
        """Use the bundled model `name`, or the one stored in the scene if it is None. The stored model is kept."""
        if name is not None and name not in list_bundled_models():
            message = _("There is no bundled model called {name}. Choose from: {names}.")
            raise sp.ShapePriorError(message.format(name=name, names=", ".join(list_bundled_models())))
        write_setting("bundled_model", name or "")
        remove_nodes_by_role(*DISPLAY_ROLES)

    def open(self, path: FilePath) -> None:
        """Open the model or cohort file `path`, or a bundled model such as `"liver"`, replacing the stored model."""
        if isinstance(path, str) and path in list_bundled_models():
            self.use_model(None)
            self.select_model(path)
        elif read_archive_kind(path) == "cohort":
            self._use_cohort(sp.load_cohort(path))
        else:
            sp.load(path)  # Reject a corrupt file before it replaces the stored model.
            _use_model_file(Path(path).read_bytes(), Path(path).stem)

    def save_model(self, path: FilePath) -> None:
        """Write the scene's model to the file `path`."""
        check_archive_output(path)
        self.model.save(path)

    def save_cohort(self, path: FilePath) -> None:
        """Write the open cohort to `path`. It contains case names and shapes, so it is never saved with the scene."""
        check_archive_output(path)
        self._require_cohort().save(path)

    @action
    def find_cases(self, paths: list[FilePath], label: Labels | None = None) -> Job[tuple[list[Path], list[str]]]:
        """Return the label map files in `paths`, which may be directories, and the label names in the first few."""
        files, labels, self.discovery_notes = yield Call(list_cases_and_labels, paths, label)
        return files, labels

    @action
    def list_label_choices(self, cases: list[CaseSource]) -> Job[list[str]]:
        """Return the labels of the first of `cases` that has several, or an empty list if no `label` is needed."""
        sources = [case.source for case in cases if not case.label]
        for node in (case.source for case in cases if is_node(case) and not case.label):
            if len(labels := get_node_labels(node)) > 1:
                return [format_label_key(label.value, label.name) for label in labels]
        return (yield Call(list_label_choices, [source for source in sources if isinstance(source, Path)]))

    def mirror(self, cases: Case | Iterable[Case], label: Labels | None = None, **options: Any) -> list[CaseSource]:
        """Return `cases` for `build`, `extend` or `check`, mirrored as by `names` or `other_side` in `sp.mirror`."""
        return sp.mirror(assign_case_names(cases), label, **options)

    @action
    def extend(
        self, cases: Case | Iterable[Case], label: Labels | None = None, cohort: sp.Cohort | None = None, **options: Any
    ) -> Job[sp.Cohort]:
        """Add the organ `label` of `cases` to `cohort`, by default the open one. `options` go to `sp.extend`."""
        cases = assign_case_names(cases)
        retried = {case.name for case in cases if isinstance(case, CaseSource)}
        existing = remove_failures(cohort or self._require_cohort(), retried)
        sources, failures = yield from to_library_cases(cases, label)
        extended = yield Call(
            sp.extend, replace(existing, failures=(*existing.failures, *failures)), sources, label, **options
        )
        return self._use_cohort(extended)

    @action
    def import_points(self, files: FilePath | Iterable[FilePath], mesh: FilePath | None = None) -> Job[sp.Cohort]:
        """Open another tool's corresponding points as the cohort. `files` and `mesh` are as for `sp.import_points`."""
        return self._use_cohort((yield Call(sp.import_points, files, mesh)))

    @action
    def build(
        self, cases: Case | Iterable[Case], label: Labels | None = None, points: int | None = None, **options: Any
    ) -> Job[sp.Model]:
        """Build a model of `label` from `cases`, which are files, directories, label volumes or segmentation nodes.

        `points` and `correspondence` are as for `sp.correspond`, and the other options are as for `learn`. For label
        map files, `landmarks="auto"` uses their other structures as landmarks.
        """
        cases = assign_case_names(cases)
        if options.get("landmarks") == "auto" and any(map(is_node, cases)):
            raise sp.ShapePriorError(_('landmarks="auto" needs label map files. Save the nodes to files first.'))
        sources, failures = yield from to_library_cases(cases, label)
        return (yield from self._build_and_use(sources, label=label, points=points, failures=failures, **options))

    @action
    def learn(self, cohort: sp.Cohort | None = None, leave_out: Iterable[str] = (), **options: Any) -> Job[sp.Model]:
        """Learn a model from `cohort`, by default the open one, without the cases named in `leave_out`.

        Clearly defective cases, such as mirrored ones, are excluded too, and listed in `cohort.failures`. The options
        are those of `sp.learn`, where `patients` may be the path of a CSV file, and either of these:

        - `images`: a directory of scans, or a mapping from case names to scans. The model can then `segment`.
        - `landmarks`: a directory of landmark files, or a mapping from case names to files, to normalise the cases by.
        """
        cohort = (cohort or self._require_cohort()).without(dict.fromkeys(leave_out, _("Left out")))
        return (yield from self._build_and_use(cohort, **options))

    def _build_and_use(self, source: sp.Cohort | list[Case], images: Any = None, **options: Any) -> Job[sp.Model]:
        if isinstance(images, Mapping):
            images = {name: to_library_scan(scan) for name, scan in images.items()}
        content, self.cohort = yield Call(build_serialised_model, source, images=images or None, **options)
        _use_model_file(content, _("New model"))
        yield None
        model = self.model
        yield None
        return model

    def _use_cohort(self, cohort: sp.Cohort) -> sp.Cohort:
        self.cohort = cohort
        get_settings_node().Modified()  # Notifies the panel.
        return cohort

    def _require_cohort(self) -> sp.Cohort:
        if not self.cohort:
            raise sp.ShapePriorError(_("This needs a cohort. Build a model, or open a cohort file."))
        return self.cohort


def _use_model_file(content: bytes | None, name: str) -> None:
    store_model(content, name)
    remove_nodes_by_role(*DISPLAY_ROLES)
