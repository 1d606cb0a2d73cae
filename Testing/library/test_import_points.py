"""Finding the files of corresponding points, and putting their points in one order."""

import json

import numpy as np
import pytest

import ShapePriorLib as sp

ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False)
POINTS = np.c_[10 * np.cos(ANGLES), 6 * np.sin(ANGLES), np.zeros(8)].round(3)
LABELS = list("abcdefgh")


def write_points(directory, names, order=range(8), labels=LABELS):
    """Write `POINTS` in `order` to each of the space-separated `names`, in the format of its suffix."""
    rows = "".join(" ".join(map(str, POINTS[index])) + "\n" for index in order)
    entries = [{"label": labels[index], "position": POINTS[index].tolist()} for index in order]
    texts = {
        ".particles": rows,
        ".vtk": f"# vtk DataFile Version 3.0\nparticles\nASCII\nDATASET POLYDATA\nPOINTS 8 double\n{rows}",
        ".json": json.dumps({"markups": [{"controlPoints": entries}]}),
    }
    for path in (directory / name for name in names.split()):
        path.parent.mkdir(exist_ok=True)
        path.write_text(texts[path.suffix])
    return directory


@pytest.mark.parametrize(
    "names",
    ["a.particles b.mrk.json", "a_local.vtk a_world.vtk b_local.vtk b_world.vtk", "a.vtk b.vtk"],
)
def test_every_case_is_imported_whatever_its_format(names, tmp_path):
    cohort = sp.import_points(write_points(tmp_path, names))
    assert cohort.names == ["a", "b"]
    np.testing.assert_allclose(cohort.points, [POINTS[:, :2]] * 2)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a.particles a.mrk.json", r"a\.mrk\.json and .*a\.particles are the same case"),
        ("a.particles b.vtk", r"points \(a\.particles\), or also the meshes \(b\.vtk\)"),
        ("particles/a.particles", "subdirectory that does: particles/"),
        ("mean.vtk all/a.particles all/b.particles", "may be mean.vtk, or the 2 files in all/"),
        (
            " ".join(f"s{number}_{bone}_local.particles" for number in range(3) for bone in ("femur", "pelvis")),
            "6 cases, or 3 subjects with the domains femur, pelvis",
        ),
    ],
)
def test_an_ambiguous_directory_is_rejected_with_both_readings(names, cause, tmp_path):
    with pytest.raises(sp.ShapePriorError, match=cause):
        sp.import_points(write_points(tmp_path, names))


def test_a_shapeworks_project_is_imported_if_it_has_one_domain(tmp_path):
    project = write_points(tmp_path, "particles/a_local.particles particles/b_local.particles") / "study.swproj"
    rows = [{"local_particles_1": f"particles/{name}_local.particles"} for name in "ab"]
    project.write_text(json.dumps({"data": rows}))
    assert sp.import_points(project).names == ["a", "b"]
    project.write_text(json.dumps({"data": [row | {"local_particles_2": "other"} for row in rows]}))
    with pytest.raises(sp.ShapePriorError, match="several domains"):
        sp.import_points(project)


def test_points_are_reordered_by_label(tmp_path):
    write_points(write_points(tmp_path, "a.mrk.json"), "b.mrk.json", [3, 0, 1, 2, 7, 6, 5, 4])
    np.testing.assert_allclose(sp.import_points(tmp_path).points[1], POINTS[:, :2])


@pytest.mark.parametrize(
    ("labels", "other_labels"), [(LABELS, list("abcdefgz")), ([f"F-{number}" for number in range(8)],) * 2]
)
def test_labels_that_contradict_the_order_without_defining_one_are_rejected(labels, other_labels, tmp_path):
    write_points(tmp_path, "a.mrk.json", labels=labels)
    write_points(tmp_path, "b.mrk.json", [1, 0, *range(2, 8)], other_labels)
    with pytest.raises(sp.ShapePriorError, match="by order or by label"):
        sp.import_points(tmp_path)
