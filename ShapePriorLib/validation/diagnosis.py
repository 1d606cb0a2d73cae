"""Diagnosing whole-mask defects: a mask that is mirrored, upside down, wrongly spaced, or of another organ.

A damaged organ fits poorly under every transform. A misoriented one fits poorly as given, and well once corrected.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..geometry.masks import format_size
from ..geometry.point_cloud import OrientedPointCloud
from .agreement import FieldOfViewPredicate, TransformHypothesis

type DefectKind = Literal["mirrored", "upside down", "turned", "wrong spacing", "cut off", "another organ", ""]

# Agreement thresholds. An intact organ has about 0.45, and another organ 0.1.
ACCEPTED_AGREEMENT = {2: 0.6, 3: 0.32}  # By dimension: a contour fits more easily.
BASELINE_AGREEMENT, AGREEMENT_MARGIN, CORRECTED_AGREEMENT = 0.065, 0.07, 0.22
SIZE_PENALTY = 0.37  # The extra agreement required per squared log radius ratio.
SUSPECT_GAIN, CERTAIN_GAIN = 1.3, 1.9  # Ratios of the agreement after a transform to that before it.
# Of the mask's radius to the model's. A newborn's organ is possible but not typical.
TYPICAL_RADIUS_RATIOS, POSSIBLE_RADIUS_RATIOS = (0.6, 1.45), (0.3, 2.0)
# Disease can enlarge a small organ further, as in splenomegaly, up to this radius ratio and this volume in mm³.
MAX_ENLARGED_RADIUS_RATIO, MAX_ENLARGED_SIZE = 3.0, 6e6
MIN_STRETCH, MIN_VISIBLE_FRACTION, MIN_SAMPLE_COUNT = 1.3, 0.25, 20
PART_OFFSETS = (0, 0.8, -0.8)  # Positions of a resection remnant along the organ, in standard deviations.
REMNANT_SCALE = 1.35  # The ratio of an organ's radius to its remnant's.
_AXIS_NAMES = {
    2: ("across", "from top to bottom"),
    3: ("from left to right", "from anterior to posterior", "from superior to inferior"),
}


@dataclass(frozen=True)
class InputDefect:
    """A defect of this `kind`, with a one-line `reason`. Unless `is_certain`, the mask may be a damaged organ.

    `kind` is empty for an unusual size that disease or surgery can explain.
    """

    kind: DefectKind
    reason: str
    is_certain: bool


@dataclass(frozen=True)
class Diagnosis:
    """The `agreement` of the untransformed mask with the model, from 0 to 1, and its `defect`, if any."""

    agreement: float
    defect: InputDefect | None = None


def diagnose_mask(
    model: FittingModel,
    samples: OrientedPointCloud,
    radius: float,
    is_visible: FieldOfViewPredicate | None = None,
    nominal_pixel_width: float | None = None,
    *,
    explain_misfit: bool = True,
) -> Diagnosis:
    """Test whether the boundary `samples` of a mask of `radius` mm show `model`'s organ, correctly oriented and scaled.

    `is_visible` excludes the part of the fit that lies outside the image. `nominal_pixel_width` is the mask's `Grid`'s.
    Without `explain_misfit` the agreement is the same, but the slow search for the cause of a low one is skipped.
    """
    if len(samples.points) < MIN_SAMPLE_COUNT:
        return Diagnosis(0.0)
    d = model.mean.dimension
    identity = TransformHypothesis(model, samples, radius, is_visible, np.eye(d))
    whole = identity.fit_whole_organ()
    if whole.visible_fraction < MIN_VISIBLE_FRACTION:
        return Diagnosis(whole.agreement)
    agreement, ratio = whole.agreement, radius / model.radius / whole.visible_fraction ** (1 / d)
    is_possible = is_possible_size(model, ratio)
    for offset in PART_OFFSETS:
        if agreement < SUSPECT_GAIN * CORRECTED_AGREEMENT and is_possible:
            agreement = max(agreement, identity.fit_organ_part(offset).agreement)
    sizes = describe_sizes(model, radius, nominal_pixel_width)
    is_misfit = explain_misfit and agreement < ACCEPTED_AGREEMENT[d]
    if is_misfit and (defect := _explain_misfit(identity, agreement, ratio, sizes)):
        return Diagnosis(agreement, defect)
    is_whole = whole.visible_fraction > 0.9 and whole.agreement == agreement
    if not is_possible:
        return Diagnosis(agreement, InputDefect("wrong spacing", f"its spacing looks wrong: {sizes}", True))
    if is_whole and not TYPICAL_RADIUS_RATIOS[0] < ratio < TYPICAL_RADIUS_RATIOS[1]:
        reason = f"it is unusually {'large' if ratio > 1 else 'small'}: {sizes}"
        return Diagnosis(agreement, InputDefect("", reason, False))
    return Diagnosis(agreement)


def is_possible_size(model: FittingModel, ratio: float) -> bool:
    """Return whether a patient's organ can have `ratio` times the radius of `model`'s mean."""
    is_small_organ = model.mean.dimension == 3 and model.mean.size * ratio**3 < MAX_ENLARGED_SIZE
    return (
        POSSIBLE_RADIUS_RATIOS[0] < ratio < (MAX_ENLARGED_RADIUS_RATIO if is_small_organ else POSSIBLE_RADIUS_RATIOS[1])
    )


def describe_sizes(model: FittingModel, radius: float, nominal_pixel_width: float | None) -> str:
    """Return a clause that compares the size of a mask of `radius` millimetres with that of `model`'s mean."""
    mean_size, d = model.mean.size, model.mean.dimension
    size = mean_size * (radius / model.radius) ** d
    mask_text, mean_text = (format_size(value, d, nominal_pixel_width) for value in (size, mean_size))
    return f"it measures {mask_text}, and the model's organ {mean_text}"


def list_reflections(d: int) -> Iterator[tuple[Array, DefectKind, str]]:
    """Yield each map (d, d) that reverses some axes, with the kind and reason of the defect that it corrects."""
    for signs in list(product((1.0, -1.0), repeat=d))[1:]:
        if signs[-1] < 0:
            yield np.diag(signs), "upside down", "it is upside down; check the file's orientation"
        elif signs.count(-1) == 1:
            direction = _AXIS_NAMES[3][signs.index(-1)]
            yield np.diag(signs), "mirrored", f"it is mirrored {direction}; check the file's orientation"
        else:
            yield np.diag(signs), "turned", "it is rotated by 180 degrees axially, as when RAS is taken for LPS"


def _explain_misfit(identity: TransformHypothesis, agreement: float, ratio: float, sizes: str) -> InputDefect | None:
    """Return the defect behind the low `agreement` of a mask with this radius `ratio`, or None if it is damage.

    `sizes` is the clause of `describe_sizes`.
    """
    model = identity.model
    trials = [
        (replace(identity, transform=transform).fit_whole_organ().agreement, kind, reason)
        for transform, kind, reason in _list_inverse_transforms(model, identity.samples)
    ]
    best, kind, reason = max(trials)
    size_deviation = max(-np.log(ratio), np.log(ratio / TYPICAL_RADIUS_RATIOS[1]), 0)
    required = min(BASELINE_AGREEMENT + SIZE_PENALTY * size_deviation**2, CORRECTED_AGREEMENT)
    threshold = CORRECTED_AGREEMENT + required - BASELINE_AGREEMENT
    if kind == "wrong spacing":  # It explains an unusual size, but stretching improves any shape's fit a little.
        threshold = ACCEPTED_AGREEMENT[model.mean.dimension]
    if best > max(SUSPECT_GAIN * agreement, threshold):
        return InputDefect(kind, reason, bool(best > CERTAIN_GAIN * agreement or agreement < required))
    if agreement < required + AGREEMENT_MARGIN:
        # A false refusal is costly, so also try the mask as the remnant of an organ scaled to it.
        scale = REMNANT_SCALE * identity.radius / model.radius
        agreement = max(agreement, *(identity.fit_organ_part(offset, scale).agreement for offset in PART_OFFSETS[1:]))
    # A damaged organ fits best as given, whereas another organ fits equally well in some other orientation.
    reoriented = max(value for value, kind, _ in trials if kind != "wrong spacing")
    is_certain = bool(agreement < np.clip(reoriented, required, required + AGREEMENT_MARGIN))
    if is_certain or agreement < SUSPECT_GAIN * required:
        reason = f"it looks like another organ: its shape does not fit, and {sizes}"
        return InputDefect("another organ", reason, is_certain)
    return None


def _list_inverse_transforms(model: FittingModel, cloud: OrientedPointCloud) -> Iterator[tuple[Array, DefectKind, str]]:
    """Yield each linear map (d, d) that would correct a defect of `cloud`, with the defect's kind and reason."""
    d = model.mean.dimension
    yield from list_reflections(d)
    for order in [(1, 0)] if d == 2 else [(1, 0, 2), (2, 1, 0)]:
        yield np.eye(d)[list(order)], "turned", "two of its axes are swapped, as when an array is saved transposed"
    # Slice spacing and pixel spacing are set separately, so one axis is usually wrong relative to the others.
    log_ratios = np.log(cloud.points.std(axis=0) / model.mean.points.std(axis=0) + 1e-9)
    excess = (log_ratios - log_ratios.mean()) * d / (d - 1)
    axis = int(np.abs(excess).argmax()) if d == 3 else 1
    if abs(excess[axis]) > np.log(MIN_STRETCH):
        error = f"{np.exp(abs(excess[axis])):.1f} times too {'long' if excess[axis] > 0 else 'short'}"
        reason = f"its spacing looks wrong: it is about {error} {_AXIS_NAMES[d][axis]}"
        for scale in (1, np.exp(-log_ratios.mean())):
            yield np.diag(scale * np.exp(-excess[axis] * (np.eye(d)[axis] - 1 / d))), "wrong spacing", reason
