"""Several organs of one label map: selecting them, moving mislabelled pieces, and keeping them disjoint."""

from dataclasses import replace

import numpy as np
import pytest
from organ_pairs import (
    GRID,
    OTHER_LABEL,
    POSITIONS,
    VOXEL_ML,
    get_voxels,
    make_organ_voxels,
    make_pair,
    mislabel_lobe,
    to_image,
)
from saving import make_segmentation

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.io.cases.labels import list_labels, read_label_map
from ShapePriorLib.io.images.anatomy import identify_anatomy
from ShapePriorLib.multi_organ.labelling import locate_organs

LABELS = make_pair()
KIDNEY_TERMS = "Context~SCT^123037004^Anatomical Structure~SCT^64033007^Kidney~SCT^7771000^Left~Regions~^^~^^"
MASS_TERMS = "Context~SCT^49755003^Morphologically Altered Structure~SCT^4147007^Mass~^^~Regions~SCT^10200004^Liver~^^"


@pytest.fixture(scope="module")
def pair(model):
    return sp.load_organs([(model, 1), (model, 2)])


@pytest.fixture(scope="module")
def moved(pair):
    return pair.refine(to_image(mislabel_lobe(LABELS)))


def make_boxes(*names):
    """Return a segmentation with a cube for each of `names`, in a row. Each cube touches the next."""
    masks = [np.zeros(GRID.shape, bool) for _ in names]
    for index, mask in enumerate(masks):
        mask[:5, :5, 5 * index : 5 * index + 5] = True
    segments = [(name, 0, index + 1, masks[index]) for index, name in enumerate(names)]
    return make_segmentation(to_image(LABELS), segments)


@pytest.mark.parametrize(
    ("name", "terminology", "expected"),
    [
        ("Liver_1", "", ("liver", "", "")),
        ("kidney_right", "", ("kidney", "right", "")),
        ("LeftKidney", "", ("kidney", "left", "")),
        ("renal cyst L", "", ("kidney", "left", "cyst")),
        ("Tumor 2", "", ("", "", "tumour")),
        ("pancreatic cyst", "", ("pancreas", "", "cyst")),
        ("colon cancer liver metastasis", "", ("liver", "", "tumour")),
        ("liver vessels", "", ("", "", "")),
        ("splenic artery", "", ("", "", "")),
        ("liver and spleen", "", ("", "", "")),
        ("Segment_3", KIDNEY_TERMS, ("kidney", "left", "")),
        ("Segment_3", MASS_TERMS, ("liver", "", "tumour")),
        ("spleen", KIDNEY_TERMS, ("spleen", "", "")),
    ],
)
def test_a_name_or_terminology_identifies_the_anatomy(name, terminology, expected):
    assert identify_anatomy(name, terminology) == expected


def test_the_text_gives_each_organ_its_model_and_labels(model, tmp_path):
    model.save(path := tmp_path / "pancreas.shapeprior")
    organs = sp.load_organs(f"liver=1,2, {path} = head+tumour ,liver=5+6,liver").organs
    expected = [("liver", ("1", "2")), ("pancreas", ("head", "tumour")), ("liver", ("5", "6")), ("liver", ())]
    assert [(organ.name, organ.labels) for organ in organs] == expected
    assert organs[0].model is organs[2].model and organs[1].model.cases == model.cases


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "organs is empty"),
        ("liver=", "not a model and its label"),
        ("6=liver", "not a model and its label"),
        ("livre=6", "the bundled models are"),
        ("liver=0", "background"),
        ("liver=6,liver=6", "6 is given twice"),
    ],
)
def test_invalid_text_is_rejected(text, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.load_organs(text)


def test_named_segments_are_recognised_with_their_sides_and_lesions(model):
    organs = sp.load_organs([(replace(model, organ_name=name), None) for name in ("liver", "kidney", "spleen")]).organs
    label_map = read_label_map(make_boxes("Liver", "tumour", "aorta", "kidney cyst", "Kidney_L"))
    located = locate_organs(label_map, organs)
    actual = [(organ.name, organ.status, organ.volume_before_ml / VOXEL_ML) for organ in located]
    expected = [
        ("liver", "ok", 250),
        ("right kidney", "absent", 0),
        ("left kidney", "ok", 250),
        ("spleen", "absent", 0),
    ]
    assert actual == [(name, status, pytest.approx(count)) for name, status, count in expected]
    assert [organ.name for organ in locate_organs(label_map, organs, omit_unnamed=True)] == [x[0] for x in expected[:3]]


@pytest.mark.parametrize("name", ["adrenal mass", "colon_cancer", "Pancreatic tumor"])
def test_a_lesion_of_a_neighbouring_organ_is_no_part_of_the_organ_that_it_touches(model, name):
    organs = sp.load_organs([(replace(model, organ_name="liver"), None)]).organs
    (liver,) = locate_organs(read_label_map(make_boxes("liver", name)), organs)
    assert liver.segment.organ.voxel_count == 125


@pytest.mark.parametrize(
    ("text", "image", "message"),
    [
        ("liver", make_boxes("liver", "Liver_1"), "liver could be 'liver', 'Liver_1'"),
        ("liver", to_image(LABELS), "has no segment names"),
        ("auto", make_boxes("aorta", "colon"), "no segment is named after"),
        ("liver=1+2,liver=2", to_image(LABELS), "given to another organ too"),
        ("liver=1,liver=aorta", make_boxes("aorta"), "given to another organ too"),
    ],
)
def test_an_ambiguous_selection_is_rejected(text, image, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.load_organs(text).refine(image)


@pytest.mark.parametrize("shift_mm", [66, 52])
def test_correct_organs_are_unchanged_even_where_they_touch(pair, shift_mm):
    labels = make_pair(shift_mm)
    result = pair.refine(to_image(labels))
    assert not result.moves and not result.changed
    np.testing.assert_array_equal(get_voxels(result.mask), labels)


def test_a_mislabelled_lobe_is_one_move(moved):
    (move,) = moved.moves
    assert (move.kind, move.source, move.target, move.applied) == ("move", 1, 0, True)
    np.testing.assert_array_equal(get_voxels(moved.mask), LABELS)
    expected = [pytest.approx(VOXEL_ML * np.sum(value == LABELS)) for value in (1, 2)]
    assert [organ.volume_after_ml for organ in moved.organs] == expected


def test_a_move_can_be_declined(moved):
    declined = moved.applying([])
    assert not declined.changed and not declined.moves[0].applied
    np.testing.assert_array_equal(get_voxels(declined.mask), mislabel_lobe(LABELS))
    np.testing.assert_array_equal(get_voxels(declined.applying(declined.moves).mask), LABELS)


def test_a_lobe_that_touches_the_other_organ_is_cut_at_the_neck(pair):
    labels = make_pair(55)
    result = get_voxels(pair.refine(to_image(mislabel_lobe(labels))).mask)
    assert min(compute_dice(result == value, labels == value) for value in (1, 2)) > 0.99


def test_a_single_organ_reports_the_label_that_occupies_it(model):
    image = to_image(mislabel_lobe(LABELS))
    result = model.refine(image, label=1, accept="likely")
    (addition,) = (correction for correction in result.corrections if correction.locked)
    assert (addition.kind, addition.occupant, addition.applied) == ("add", 2, False)
    assert any("under label 2" in note for note in result.notes)
    np.testing.assert_array_equal(get_voxels(result.mask) == 2, get_voxels(image) == 2)
    (finding,) = sp.check([image], model, 1)
    assert finding.flagged and "under label 2" in finding.reason


def test_an_absent_or_refused_organ_does_not_stop_the_others(model):
    labels = LABELS.copy()
    labels[-2:, -2:, :2] = 1
    result = sp.load_organs([(model, 7), (model, OTHER_LABEL), (model, 1)]).refine(to_image(labels))
    assert [organ.status for organ in result.organs] == ["absent", "refused", "ok"]
    np.testing.assert_array_equal(get_voxels(result.mask), LABELS)


def test_completions_in_separate_layers_do_not_overlap(pair, tmp_path):
    truths = make_organ_voxels(20), make_organ_voxels(21, 44)
    is_painted = np.isin(POSITIONS[..., 2], (-21, -9, 3, 13))
    paint = truths[0] & is_painted, truths[1] & ~truths[0] & is_painted
    image = make_segmentation(to_image(LABELS), [("first", 0, 1, paint[0]), ("second", 1, 2, paint[1])])
    result = pair.complete(image)
    alone = [get_voxels(organ.result.mask)[..., layer] > 0 for layer, organ in enumerate(result.organs)]
    layers = get_voxels(result.mask) > 0
    assert np.any(alone[0] & alone[1]) and not layers.all(axis=-1).any()
    np.testing.assert_array_equal(layers.any(axis=-1), alone[0] | alone[1])
    for layer, organ in enumerate(result.organs):
        assert organ.volume_after_ml == pytest.approx(VOXEL_ML * layers[..., layer].sum())
        assert organ.interval_ml[0] < organ.volume_after_ml < organ.interval_ml[1]
    result.save(tmp_path / "whole.seg.nrrd")
    assert [label.name for label in list_labels(tmp_path / "whole.seg.nrrd")] == ["first", "second"]


def test_organs_that_overlap_in_the_input_are_separated(pair):
    masks = make_organ_voxels(20), make_organ_voxels(21, 50)
    image = make_segmentation(to_image(LABELS), [("first", 0, 1, masks[0]), ("second", 1, 2, masks[1])])
    layers = get_voxels(pair.refine(image).mask) > 0
    assert np.any(masks[0] & masks[1]) and not layers.all(axis=-1).any()
    np.testing.assert_array_equal(layers.any(axis=-1), masks[0] | masks[1])
