"""Positions within an organ are described in anatomical terms."""

import numpy as np
import pytest

from ShapePriorLib.results.location import describe_location


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        ((0, -1, -2), "anterior inferior"),
        ((2, 0.6, 1), "left superior"),
        ((-1, 1, 0), "right posterior"),
        ((-1, 0, 0), "right side"),
        ((0, 0, 1), "superior"),
        ((0.2, 0, 0), "central"),
        ((-1, -1), "top left as displayed"),
        ((0, 1), "bottom as displayed"),
    ],
)
def test_a_location_names_its_two_main_lps_directions(point, expected):
    surface_points = np.outer([-1, 1], np.ones(len(point)))
    assert describe_location(np.array(point), surface_points) == expected
