"""Runs the in-Slicer self-test on the fakes."""

import ShapePrior


def test_reload_and_test_runs_the_self_test(scene):
    ShapePrior.ShapePriorTest().runTest()
    assert scene.GetFirstNodeByName("Liver with faults")
