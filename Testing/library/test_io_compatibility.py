"""Files written by a released version load with every field, and the keys of the file format do not change."""

import json
from dataclasses import is_dataclass
from typing import get_args, get_type_hints
from zipfile import ZipFile

import numpy as np
import pytest
from formats.make import FIXTURE_DIRECTORY, compute_reference_values

import ShapePriorLib as sp
from ShapePriorLib.io.archive.records import get_stored_fields
from ShapePriorLib.io.archive.storage import FORMAT_VERSION

LOADERS = {".shapeprior": sp.load, ".cohort": sp.load_cohort}
FIXTURES = sorted(path for path in FIXTURE_DIRECTORY.iterdir() if path.suffix in LOADERS)

# The keys under each key path in the released files. Never rename or remove a key.
MODEL_SCHEMA = {
    "": "cells cases scaled pca blend qexp rbm ssc card appearance frame",
    "pca": "mean modes",
    "blend": "mean modes",
    "qexp": "edges point_q edge_q point_q_spread edge_q_spread point_terms edge_terms point_power edge_power",
    "qexp.point_terms": "mean scale q",
    "qexp.edge_terms": "mean scale q",
    "rbm": "mean axes machine residual",
    "rbm.machine": "weights visible_bias hidden_bias sigma",
    "ssc": "shapes sparsity tolerance",
    "appearance": "levels codes centre share",
    "appearance.levels": "spacing network",
    "appearance.levels.network": "layers",
    "frame": "names points automatic",
}
COHORT_SCHEMA = {
    "": "points cells cases failures correspondence",
    "cases": "name size quality notes digest",
    "failures": "name reason",
}
# The key paths added since that release, one to a line.
ADDED_KEYS = {
    "Model": {
        "network",
        "nominal_pixel_width",
        "hierarchy",
        "hierarchy.machine",
        "hierarchy.machine.hidden_bias",
        "hierarchy.machine.sigma",
        "hierarchy.machine.visible_bias",
        "hierarchy.machine.weights",
        "hierarchy.pose",
        "hierarchy.pose.coupling",
        "hierarchy.pose.mean",
        "hierarchy.pose.std",
        "hierarchy.residual",
        "hierarchy.residual.edge_terms",
        "hierarchy.residual.edge_terms.mean",
        "hierarchy.residual.edge_terms.q",
        "hierarchy.residual.edge_terms.scale",
        "hierarchy.residual.point_terms",
        "hierarchy.residual.point_terms.mean",
        "hierarchy.residual.point_terms.q",
        "hierarchy.residual.point_terms.scale",
        "hierarchy.score_q",
        "organ_name",
        "patients",
        "side",
        "significance",
        "significance.point_p",
        "significance.edge_p",
    },
    "Cohort": {
        "labels",
        "side",
        "cases.patient",
        "cases.nominal_pixel_width",
    },
}


def list_declared_keys(hint, prefix=""):
    """Return the key paths that the type `hint` stores."""
    if not is_dataclass(hint):
        return {path for argument in get_args(hint) for path in list_declared_keys(argument, prefix)}
    hints, paths = get_type_hints(hint), set()
    for key, field in get_stored_fields(hint).items():
        paths |= {prefix + key, *list_declared_keys(hints[field.name], f"{prefix}{key}.")}
    return paths


def list_manifest_keys(content, prefix=""):
    """Return the key paths in the JSON value `content`."""
    if isinstance(content, list):
        return {path for item in content for path in list_manifest_keys(item, prefix)}
    items = content.items() if isinstance(content, dict) else ()
    return {path for key, value in items for path in (prefix + key, *list_manifest_keys(value, f"{prefix}{key}."))}


def select_keys(content, template):
    """Return the JSON value `content` without the keys that the JSON value `template` lacks, at any depth."""
    if isinstance(template, list):
        return [select_keys(*pair) for pair in zip(content, template, strict=True)]
    return (
        {key: select_keys(content[key], template[key]) for key in template} if isinstance(template, dict) else content
    )


def read_members(path):
    """Return the parsed manifest of an archive, and the bytes of its other members by name."""
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("manifest.json")), members


@pytest.mark.parametrize(
    ("class_name", "suffix", "schema"), [("Model", ".shapeprior", MODEL_SCHEMA), ("Cohort", ".cohort", COHORT_SCHEMA)]
)
def test_classes_keep_every_key_of_the_released_files(class_name, suffix, schema):
    expected = {f"{parent}.{key}".lstrip(".") for parent, keys in schema.items() for key in keys.split()}
    assert list_declared_keys(getattr(sp, class_name)) == expected | ADDED_KEYS[class_name]
    contents = [read_members(path)[0]["content"] for path in FIXTURES if path.suffix == suffix]
    assert list_manifest_keys(contents) == expected


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_resaving_a_released_file_preserves_every_field_and_array(path, tmp_path):
    LOADERS[path.suffix](path).save(tmp_path / path.name)
    (manifest, arrays), (expected_manifest, expected_arrays) = read_members(tmp_path / path.name), read_members(path)
    assert arrays == expected_arrays
    assert select_keys(manifest, expected_manifest) == expected_manifest


def test_released_model_shows_nothing_as_significant():
    model = sp.load(FIXTURE_DIRECTORY / "version-1.shapeprior")
    assert model.significance is None and model.patients is None
    assert model.significant_points.tolist() == [False] * len(model.mean)
    assert model.significant_edges.tolist() == [False] * len(model.edges)


def test_released_optional_fields_load_into_their_attributes():
    model = sp.load(FIXTURE_DIRECTORY / "version-1-appearance.shapeprior")
    assert model.appearance and model.ssc and model.frame is None
    assert (model.scaled, model.card) == (False, "Synthetic organs, for tests.")
    assert sp.load(FIXTURE_DIRECTORY / "version-1-landmarks.shapeprior").frame.points.shape == (8, 3)
    cohort = sp.load_cohort(FIXTURE_DIRECTORY / "version-1-notes.cohort")
    assert [case.name for case in cohort.cases if case.mirrored] == ["case 3"]
    assert cohort.cases[1].notes == ("dropped islands of 0.39 mL in all",)
    assert ([failure.name for failure in cohort.failures], cohort.correspondence) == (["case 7"], "gmds")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_gives_its_reference_values(version):
    stem = FIXTURE_DIRECTORY / f"version-{version}"
    actual = compute_reference_values(*(load(stem.with_suffix(suffix)) for suffix, load in LOADERS.items()))
    for name, expected in json.loads(stem.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-3, atol=1e-2, err_msg=name)
