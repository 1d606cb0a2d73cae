"""Saving in a format that drops segment metadata is reported, in Python and in a batch."""

import SimpleITK as sitk
from saving import make_segmentation, save_image
from shapes import make_organ

import ShapePriorLib as sp


def test_dropped_segment_metadata_is_reported_once(model, tmp_path, caplog):
    organ = make_organ(50)
    image = make_segmentation(organ, [("Liver", 0, 1, sitk.GetArrayFromImage(organ) > 0)])
    source = save_image(image, tmp_path / "a.seg.nrrd")
    (summary,) = sp.refine_files(model, source, tmp_path / "b.nii.gz")
    assert sum("drops the segment names" in note for note in summary.notes) == 1
    result = model.refine(source)
    result.save(tmp_path / "c.seg.nrrd")
    assert not caplog.messages
    result.save(tmp_path / "d.nii.gz")
    assert ["drops the segment names" in message for message in caplog.messages] == [True]
