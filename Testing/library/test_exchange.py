"""Meshes as cases, import and export of points, and mirroring."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from meshing import WRITERS, save_mesh
from saving import make_image_like, save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.analysis.exchange import make_file_stems
from ShapePriorLib.geometry.grid import Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.remeshing import is_sphere
from ShapePriorLib.geometry.surface import Surface, dot
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.meshes.files import is_mesh, read_mesh
from ShapePriorLib.io.meshes.triangulation import triangulate_points
from ShapePriorLib.io.meshes.vtk_integrity import has_valid_blocks

pytestmark = pytest.mark.usefixtures("short_rbm_training")


def compute_surface_dice(surface, mask):
    return compute_dice(rasterise_surface(surface, mask.grid), mask.voxels)


def read_interior(path):
    segment = read_segment(path)
    return segment.organ.to_volume(segment.grid)


def read_rows(path):
    with path.open() as table:
        return list(csv.reader(table))[1:]


@pytest.mark.parametrize("suffix", WRITERS)
def test_mesh_is_read_as_its_interior_and_truncated_file_is_rejected(cohort, tmp_path, suffix):
    path = save_mesh(cohort.surface(0), tmp_path / f"case.{suffix}")
    assert compute_surface_dice(cohort.surface(0), read_interior(path)) > 0.995
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with pytest.raises(sp.ShapePriorError, match=r"case\."):
        read_segment(path)


@pytest.mark.parametrize("encoding", ["EncodeAppendedDataOn", "EncodeAppendedDataOff", "SetDataModeToBinary"])
@pytest.mark.parametrize("setting", ["SetHeaderTypeToUInt64", "SetByteOrderToBigEndian", "SetCompressorTypeToNone"])
def test_vtp_is_read_in_every_encoding(liver, tmp_path, encoding, setting):
    mesh = read_mesh(save_mesh(liver.surface, tmp_path / "a.vtp", encoding, setting))
    assert np.array_equal(mesh.points, liver.mean) and np.array_equal(mesh.cells, liver.cells)


def test_vtp_with_misaligned_blocks_is_detected(liver, tmp_path):
    data = save_mesh(liver.surface, tmp_path / "a.vtp").read_bytes()
    assert has_valid_blocks(data) and not has_valid_blocks(data.replace(b"==eJ", b"==" + b"9" * 40 + b"eJ", 1))


def test_small_holes_duplicate_vertices_and_inverted_faces_are_tolerated(cohort, tmp_path):
    surface = cohort.surface(0)
    corners = surface.points[surface.cells[1:, ::-1]].reshape(-1, 3)
    unwelded = Surface(corners, np.arange(len(corners)).reshape(-1, 3))
    assert compute_surface_dice(surface, read_interior(save_mesh(unwelded, tmp_path / "loose.ply"))) > 0.995


def test_ascii_ply_may_mix_quads_and_triangles(tmp_path):
    header = ["ply", "format ascii 1.0", "element vertex 5", *(f"property double {name}" for name in "xyzw")]
    header += ["element face 5", "property list uchar int vertex_index", "property uchar red", "end_header"]
    points = ["0 0 0 9", "3 0 0 9", "3 3 0 9", "0 3 0 9", "1 1 4 9"]
    faces = ["3 0 1 4 7", "4 3 2 1 0 7", "3 1 2 4 7", "3 2 3 4 7", "3 3 0 4 7"]
    (tmp_path / "pyramid.ply").write_text("\r\n".join(header + points + faces))
    assert read_mesh(tmp_path / "pyramid.ply").size == pytest.approx(12)


def test_extend_continues_the_numbering_of_in_memory_images(cohort):
    assert sp.extend(cohort, [make_organ(20, spacing=2.5)]).names[-1] == "case 13"


def test_extend_rejects_labels_that_differ_from_those_of_the_cohort(tmp_path):
    masks = [make_organ(seed, dimension=2, spacing=1) for seed in range(3)]
    sp.correspond(masks[:2], [2, 1], points=40).save(tmp_path / "a.cohort")
    cohort = sp.load_cohort(tmp_path / "a.cohort")
    with pytest.raises(sp.ShapePriorError, match="made with the label 1,2, not 1"):
        sp.extend(cohort, masks[2], 1)
    for extended in sp.extend(cohort, masks[2], "1,2"), sp.extend(cohort, masks[2] * 6, 6, other_labels=True):
        assert (len(extended.cases), extended.labels) == (3, ("1", "2"))


def test_vtk_image_is_not_classified_as_a_mesh(tmp_path):
    assert not is_mesh(save_image(make_organ(0, spacing=4), tmp_path / "image.vtk"))


def test_extend_accepts_a_directory_of_meshes(cohort, model, tmp_path):
    surfaces = [model.sample(seed=seed) for seed in range(2)]
    save_mesh(surfaces[0], tmp_path / "a.stl"), save_mesh(surfaces[1], tmp_path / "b.vtk")
    extended = sp.extend(cohort, tmp_path)
    assert extended.names[12:] == ["a", "b"] and np.array_equal(extended.points[:12], cohort.points)
    assert extended.surface(13).size == pytest.approx(surfaces[1].size, rel=0.02)


@pytest.fixture(scope="module")
def exported(cohort, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    sp.export_cases(cohort, directory)
    return directory


@pytest.mark.parametrize("kind", ["particles", "markups", "surfaces"])
def test_exported_points_round_trip(cohort, exported, kind):
    imported = sp.import_points(exported / kind, exported / "mean.vtp")
    assert np.allclose(imported.points[[imported.names.index(name) for name in cohort.names]], cohort.points, atol=1e-5)
    assert np.array_equal(imported.cells, cohort.cells)


def test_particles_are_three_numbers_a_line_and_end_in_a_newline(exported):
    *lines, last = (exported / "particles/case 1.particles").read_bytes().split(b"\n")
    assert last == b"" and len(lines) == 300 and all(len(line.split(b" ")) == 3 for line in lines)


def test_model_is_learned_from_shapeworks_particles_without_a_mesh(cohort, model, tmp_path):
    order = np.random.default_rng(0).permutation(300)
    for number, points in enumerate(cohort.points[:, order]):
        np.savetxt(tmp_path / f"p{number:02}_local.particles", points)
        np.savetxt(tmp_path / f"p{number:02}_world.particles", points + 1)
    imported = sp.import_points(tmp_path)
    assert imported.names[:2] == ["p00", "p01"] and np.allclose(imported.points, cohort.points[:, order])
    learned = sp.learn(imported).surface
    assert is_sphere(learned) and dot(learned.normals, model.surface.normals[order]).min() > 0.7


def test_thin_and_concave_parts_of_the_liver_are_triangulated(liver):
    surface = Surface(liver.mean, triangulate_points(liver.mean))
    assert surface.size == pytest.approx(liver.surface.size, rel=0.01)
    assert surface.areas.sum() == pytest.approx(liver.surface.areas.sum(), rel=0.02)


def test_contours_round_trip_in_2d(tmp_path):
    contours = sp.correspond([make_organ(seed, dimension=2, spacing=1) for seed in range(3)], points=40)
    sp.export_cases(contours, tmp_path)
    for kind in "particles", "surfaces":
        assert sp.import_points(tmp_path / kind).surface(2).size == pytest.approx(contours.surface(2).size)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:-1], "has 299 points"),
        (lambda lines: [*lines[:-1], "1 2"], "line 300"),
        (lambda lines: [*lines[:-1], "1 2 nan"], "point 300"),
        (lambda lines: ["0 0 0"] * 300, "too few distinct"),
    ],
)
def test_invalid_particles_are_rejected_with_the_cause(exported, tmp_path, change, message):
    valid_path = exported / "particles/case 1.particles"
    (tmp_path / "bad.particles").write_text("\n".join(change(valid_path.read_text().splitlines())))
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.import_points([valid_path, tmp_path / "bad.particles"])


def test_meshes_with_equal_point_counts_but_different_cells_are_rejected(cohort, tmp_path):
    save_mesh(cohort.surface(0), tmp_path / "a.vtk"), save_mesh(cohort.surface(1), tmp_path / "b.stl")
    with pytest.raises(sp.ShapePriorError, match="do not correspond"):
        sp.import_points(tmp_path)


def test_both_sides_share_a_model_and_each_is_exported_onto_its_own_mask(tmp_path):
    for seed in range(3):
        right, left = (sitk.GetArrayFromImage(make_organ(seed + side, spacing=2.5)) for side in (0, 10))
        both = Volume(
            np.concatenate([right, 2 * left[..., ::-1]], axis=2), Volume.from_image(make_organ(0, spacing=2.5)).grid
        )
        save_image(both.to_image(), tmp_path / f"in/p{seed}.nii.gz")
    cohort = sp.correspond(sp.mirror(tmp_path / "in", 1, other_side=2), points=200)
    cohort.save(tmp_path / "both.cohort")
    assert [case.mirrored for case in sp.load_cohort(tmp_path / "both.cohort").cases] == [False] * 3 + [True] * 3
    sp.export_cases(cohort, tmp_path / "out")
    mean, tables = read_mesh(tmp_path / "out/mean.vtp"), ("alignment", "distances", "scores")
    alignments, distances, scores = (read_rows(tmp_path / f"out/{table}.csv") for table in tables)
    for number, (alignment, row) in enumerate(zip(alignments, distances, strict=True)):
        surface = read_mesh(tmp_path / f"out/surfaces/{alignment[1]}.vtp")
        segment = read_segment(tmp_path / f"in/p{number % 3}.nii.gz", 1 + number // 3)
        assert surface.size > 0 and compute_surface_dice(surface, segment.organ.to_volume(segment.grid)) > 0.93
        matrix = np.array(alignment[3:], float).reshape(4, 4)
        offsets = surface.points @ matrix[:3, :3].T + matrix[:3, 3] - mean.points
        assert np.abs(offsets).mean() < 2 and dot(offsets, mean.normals) == pytest.approx(
            np.array(row[1:], float), abs=0.01
        )
    assert np.array([row[1:] for row in scores], float).std(axis=0, ddof=1) == pytest.approx(1, abs=0.01)


def test_cases_are_mirrored_by_name_file_or_pattern(tmp_path):
    mask = make_image_like(make_organ(0, spacing=5), sitk.GetArrayFromImage(make_organ(0, spacing=5)))
    files = [save_image(mask, tmp_path / f"{name}.nii.gz") for name in ("a_Left", "a_right", "b[1]", "c")]
    cases = sp.mirror(tmp_path, names=["*left*", "b[1]", str(files[3])])
    assert [case.mirrored for case in cases] == [True, False, True, True]
    with pytest.raises(sp.ShapePriorError, match="no case is called 'd'"):
        sp.mirror(tmp_path, names="d")


def test_unsafe_case_names_are_escaped_in_tables_and_paths(cohort, tmp_path):
    names = ["=1+1", "<b>x", "../up", "a/b", "A_B", *cohort.names[5:]]
    cases = tuple(replace(case, name=name) for case, name in zip(cohort.cases, names, strict=True))
    written = sp.export_cases(replace(cohort, cases=cases), tmp_path / "out")
    assert {path.resolve() for path in written} == {path.resolve() for path in tmp_path.glob("out/**/?*.*")}
    assert len({stem.casefold() for stem in make_file_stems(names)}) == 12
    for table in tmp_path.glob("out/*.csv"):
        assert [row[0] for row in read_rows(table)[:2]] == ["'=1+1", "<b>x"]
