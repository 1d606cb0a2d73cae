"""Input past a size limit is refused before any work, and concurrency adapts to the size of each job."""

import threading
import time

import numpy as np
import pytest
from blobs import make_sphere
from saving import make_asymmetric_mask, save_nifti

import ShapePriorLib as sp
from ShapePriorLib.cohort import Case, Cohort
from ShapePriorLib.io import limits
from ShapePriorLib.io.images.files import count_reader_threads
from ShapePriorLib.io.images.nifti import read_header
from ShapePriorLib.parallel import MAX_THREAD_COUNT, map_cases

MASK = make_asymmetric_mask()


@pytest.mark.parametrize(
    ("case_count", "point_count", "expected"),
    [(5, 20_001, "limit of 20,000"), (5_001, 20, "limit of 5,000"), (1_001, 13_000, "13,000 points .* limit of 1,000")],
)
def test_an_oversized_cohort_is_refused_before_reading(case_count, point_count, expected):
    with pytest.raises(sp.ShapePriorError, match=expected):
        sp.correspond([MASK] * case_count, points=point_count)


def test_a_saved_cohort_past_the_point_limit_opens_but_is_not_learned_from(tmp_path):
    points, cells = make_sphere(limits.MAX_POINTS + 1, 2)
    cases = tuple(Case(name, 1.0) for name in "abcde")
    Cohort(np.array([points] * 5), cells, cases).save(tmp_path / "a.cohort")
    cohort = sp.load_cohort(tmp_path / "a.cohort")
    assert cohort.points.shape == (5, limits.MAX_POINTS + 1, 2)
    for call in lambda: sp.learn(cohort), lambda: sp.extend(cohort, [MASK]):
        with pytest.raises(sp.ShapePriorError, match="20,001 points are more than the limit"):
            call()


def test_the_image_limit_counts_decoded_bytes(tmp_path):
    size = 512, 512, 3800
    assert read_header(save_nifti(MASK, tmp_path / "a.nii", size=size)).size == list(size)
    with pytest.raises(sp.ShapePriorError, match="voxels of 32 bits are more than the limit"):
        read_header(save_nifti(MASK, tmp_path / "b.nii", size=size, slope=2))


def test_large_images_reduce_the_thread_count(tmp_path):
    small, large = save_nifti(MASK, tmp_path / "a.nii"), save_nifti(MASK, tmp_path / "b.nii", size=(512, 512, 3000))
    assert count_reader_threads([small, MASK, tmp_path / "missing.nrrd"]) >= MAX_THREAD_COUNT
    assert count_reader_threads([small, large]) == 1

    def get_thread_id(_):
        time.sleep(0.01)
        return threading.get_ident()

    assert len(set(map_cases(get_thread_id, range(4), stage="", max_thread_count=1))) == 1
