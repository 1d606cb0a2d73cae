"""Short library calls that are still too slow for the GUI thread. Each takes a `progress` callback."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..analysis.checking import check
from ..analysis.findings import Finding
from ..building.pipeline import build_model
from ..cohort import Cohort
from ..errors import ShapePriorError
from ..geometry.grid import Volume
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, find_cases
from ..io.cases.labels import Labels, list_labels
from ..io.cases.mirroring import OTHER_SIDE_SUFFIX
from ..io.cases.pairing import find_scans
from ..model.loading import load_model
from ..model.model import Model
from ..multi_organ.organ_set import load_organs
from ..notes import redirect_notes
from ..progress import Progress
from ..reporting.html import report
from ..reporting.layout import save_figure
from ..reporting.q_maps import MapKind, plot_q_maps
from ..synthetic import add_gap, add_leak, generate_mask, generate_scan, keep_slices

MAX_INSPECTED_FILES = 3


def list_cases_and_labels(
    paths: list[FilePath], label: Labels | None, *, progress: Progress
) -> tuple[list[Path], list[str], list[str]]:
    """Return the label maps that `paths` and `label` select, the first few's labels, and notes on skipped files."""
    notes: list[str] = []
    with redirect_notes(notes.append):
        files = [case.source for case in find_cases(paths, label) if isinstance(case.source, Path)]
    labels: list[str] = []
    for done, file in enumerate(files[:MAX_INSPECTED_FILES]):
        progress("Reading labels", done, MAX_INSPECTED_FILES)
        labels += _list_label_names(file)
    return [file.absolute() for file in files], list(dict.fromkeys(labels)), notes


def list_label_choices(files: list[Path], *, progress: Progress) -> list[str]:
    """Return the labels of the first of `files` that has several, or an empty list if none has."""
    for done, file in enumerate(files):
        progress("Reading labels", done, len(files))
        if len(labels := _list_label_names(file)) > 1:
            return labels
    return []


def check_organs(masks: Sources, organs: str, **options: Any) -> list[Finding]:
    """Return `check` of `masks` for the specification `organs`, whose models are loaded in this process."""
    return check(masks, load_organs(organs), **options)


def serialise_model(model: Model) -> bytes:
    """Return the content of the file that `model` saves."""
    with TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.shapeprior"))
        return path.read_bytes()


def build_serialised_model(*arguments: Any, **options: Any) -> tuple[bytes, Cohort]:
    """Return the model of `build_model` as the content of its file, and its cohort."""
    model, cohort = build_model(*arguments, **options)
    return serialise_model(model), cohort


def format_label_key(value: int, name: str) -> str:
    """Return the text that selects a label within a comma-separated list: its `name` if usable, else its `value`."""
    return name if name and "," not in name else str(value)


def find_case_scan(name: str, file: FilePath, directory: FilePath, *, progress: Progress) -> tuple[Path | None, str]:
    """Return the scan in `directory` for the case `name`, whose label map is `file`, or None and the reason."""
    progress("Finding the scan", 0, 1)
    (pairing,) = find_scans([CaseSource(name.removesuffix(OTHER_SIDE_SUFFIX), file)], directory)
    return (pairing, "") if isinstance(pairing, Path) else (None, str(pairing))


def sample_shape(model: Model, prior: str, seed: int, *, progress: Progress) -> Surface:
    """Return a random surface from the `prior` of `model`, determined by `seed`."""
    progress("Sampling", 0, 1)
    return model.sample(prior, seed)


def save_q_figure(model: Model, path: FilePath, kind: MapKind, *, progress: Progress) -> None:
    """Write the figure of the q* maps of `model` of this `kind` to the PNG file `path`."""
    progress("Drawing the figure", 0, 1)
    save_figure(plot_q_maps(model, kind), path)


def save_report(model: Model, path: FilePath, *, progress: Progress, **sections: Any) -> None:
    """Write the HTML report of `model` to `path`. `sections` are keyword arguments of `report`."""
    progress("Drawing the report", 0, 1)
    report(path, model, **sections)


def sample_patient(seed: int, *, progress: Progress) -> tuple[Volume, Volume, Volume]:
    """Return a synthetic CT for `seed`, its liver with a leak and a gap, and five slices of the undamaged liver."""
    progress("Drawing a patient", 0, 1)
    mask = generate_mask(load_model("liver"), seed)
    damaged = Volume.from_image(add_gap(mask))
    damaged.voxels[Volume.from_image(add_leak(mask)).voxels > Volume.from_image(mask).voxels] = 1
    return Volume.from_image(generate_scan(mask, seed)), damaged, Volume.from_image(keep_slices(mask))


def sample_livers(count: int, *, progress: Progress) -> list[Volume]:
    """Return `count` synthetic liver masks with a spacing of 3 mm."""
    model, livers = load_model("liver"), []
    for done in range(count):
        progress("Drawing livers", done, count)
        livers.append(Volume.from_image(generate_mask(model, 100 + done, spacing=3)))
    return livers


def _list_label_names(file: Path) -> list[str]:
    try:
        return [format_label_key(label.value, label.name) for label in list_labels(file)]
    except ShapePriorError:  # The build reports unreadable files.
        return []
