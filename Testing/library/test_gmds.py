"""Geodesic distances, and generalised multidimensional scaling."""

import numpy as np
import pytest
from blobs import make_sphere
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.correspondence.geodesics import compute_geodesics
from ShapePriorLib.correspondence.gmds import GeodesicMetric, minimise_on_triangle
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import Surface, normalise_vectors
from ShapePriorLib.io.cases.discovery import CaseSource


def bend_ellipsoid(directions, curvature):
    """Map unit `directions` onto a long, flat ellipsoid, bent almost isometrically to `curvature`."""
    x, y, z = (directions * [3, 1.5, 0.15]).T
    arm = 1 / curvature + z
    return np.c_[arm * np.sin(curvature * x), y, arm * np.cos(curvature * x)]


def test_geodesics_on_a_sphere_are_arcs():
    sphere = Surface(*make_sphere(400, 3))
    arcs = np.arccos(np.clip(sphere.points @ sphere.points.T, -1, 1))
    assert np.allclose(compute_geodesics(sphere), arcs, rtol=0.01, atol=1e-6)


def test_triangle_minimum_is_below_all_sampled_points():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(300, 3, 4)) * (rng.random((300, 1, 4)) < 0.7)  # Some forms are singular.
    forms = errors @ errors.transpose(0, 2, 1)
    barycentric, values = minimise_on_triangle(forms)
    samples = rng.dirichlet(np.full(3, 0.5), 500)
    assert np.all(barycentric >= 0) and np.allclose(barycentric.sum(axis=1), 1)
    assert np.allclose(values, np.einsum("ti,tij,tj->t", barycentric, forms, barycentric))
    assert np.all(values <= np.einsum("si,tij,sj->ts", samples, forms, samples).min(axis=1) + 1e-6)


def test_gmds_recovers_correspondence_after_bending_and_tangential_drift():
    sphere = Surface(*make_sphere(400, 3))
    template, expected = sphere.with_points(bend_ellipsoid(sphere.points, 0.01)), 2 * bend_ellipsoid(sphere.points, 0.5)
    target = sphere.with_points(2 * bend_ellipsoid(normalise_vectors(sphere.points + np.array([0.25, 0.15, 0])), 0.5))
    embedding = GeodesicMetric.from_template(template).embed_in_surface(target)
    before, after = (np.linalg.norm(p - expected, axis=1).mean() for p in (target.points, embedding @ target.points))
    assert after < 0.2 * before
    assert np.allclose(embedding.sum(axis=1), 1) and embedding.min() >= 0
    assert np.mean(embedding.toarray().max(axis=1) < 0.95) > 0.5  # Most points lie inside triangles, not at vertices.


def test_a_gmds_cohort_has_less_stress_and_extends_by_gmds(tmp_path):
    masks = [make_organ(seed, spacing=2.5) for seed in range(4)]
    for mask, spacing in zip(masks, [(2, 3, 2.5), (3, 2, 2.5), (2.5, 2, 3), (3, 2.5, 2)], strict=True):
        mask.SetSpacing(spacing)
    baseline = sp.correspond(masks[:3], points=200)
    sp.correspond(masks[:3], points=200, correspondence="gmds").save(tmp_path / "a.cohort")
    new_case = CaseSource("new", masks[3])
    baseline, gmds = sp.extend(baseline, new_case), sp.extend(sp.load_cohort(tmp_path / "a.cohort"), new_case)
    metric = GeodesicMetric.from_template(Surface(align_shapes(baseline.points).mean(axis=0), baseline.cells))
    for index, case in enumerate(gmds.cases):
        assert metric.compute_stress(gmds.surface(index)) < 0.97 * metric.compute_stress(baseline.surface(index))
        assert case.quality > 0.94 and not gmds.surface(index).inverted_cells.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs surfaces"), ({"points": 5000}, "limit of 3,000"), ({"correspondence": "mds"}, "template or gmds")],
)
def test_unsupported_gmds_inputs_are_rejected(options, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.correspond([make_organ(seed, dimension=2) for seed in range(2)], **{"correspondence": "gmds", **options})
