"""What the stages of refining propose, before `selection.py` decides what is applied."""

from dataclasses import dataclass

from ...fitting.loop import Fit
from ...geometry.grid import Region
from ...results.result import CorrectionKind
from ...validation.diagnosis import InputDefect


@dataclass(frozen=True, eq=False)
class Edit:
    """A `region` of the input's grid to add or remove, with a `confidence` from 0 to 1.

    `supported` is True if the scan supports the new boundary better than the old one, False if it opposes the edit, and
    None otherwise. `artefact` names a defect that no anatomy has, such as "empty slices", and is otherwise empty.
    """

    kind: CorrectionKind
    region: Region
    confidence: float
    supported: bool | None = None
    artefact: str = ""


@dataclass(frozen=True, eq=False)
class Proposal:
    """A route's `fit`, `edits` and `notes`. Unless `is_reliable`, the edits are listed and never applied.

    Where `edits` overlap, the earlier one takes the voxels.
    """

    fit: Fit
    edits: tuple[Edit, ...]
    notes: tuple[str, ...]
    is_reliable: bool = True
    suspected_defect: InputDefect | None = None
