"""Building a landmark-normalised model in the scene."""

import numpy as np
import pytest
from scene_helpers import get_small_cohort, get_small_livers, load_volume

import ShapePriorLib as sp
from ShapePriorLib.io.tables.landmarks import Landmarks


def test_learn_normalises_by_landmarks_and_keeps_the_final_cohort(logic):
    cohort, offsets = get_small_cohort(), 150 * np.r_[np.eye(3), -np.eye(3)]
    landmarks = {
        name: Landmarks(name, tuple("abcdef"), points.mean(axis=0) + offsets)
        for name, points in zip(cohort.names[1:], cohort.points[1:], strict=True)
    }
    logic.learn(cohort, landmarks=landmarks)
    assert logic.model.frame.names == tuple("abcdef")
    assert logic.cohort.names == cohort.names[1:]


@pytest.mark.parametrize(("landmarks", "message"), [({}, "no landmark file"), ("auto", "needs label map files")])
def test_build_rejects_unusable_landmarks(logic, landmarks, message):
    node = load_volume(get_small_livers()[0], "liver", labels=True)
    with pytest.raises(sp.ShapePriorError, match=message):
        logic.build([node], landmarks=landmarks)
