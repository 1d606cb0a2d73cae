"""Archives round-trip, and corrupt, foreign or newer archives are rejected."""

import io
import zipfile
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from formats.make import FIXTURE_DIRECTORY

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.io.archive import resume, storage
from ShapePriorLib.io.archive.resume import hash_value

MODEL, COHORT = (
    FIXTURE_DIRECTORY / f"version-{storage.FORMAT_VERSION}.{suffix}" for suffix in ("shapeprior", "cohort")
)


def write_modified_model(path, **changes):
    """Write a copy of the fixture model with valid checksums, applying `changes` to the members that they name."""
    with zipfile.ZipFile(MODEL) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, changes.get(name.rpartition(".")[0], lambda data: data)(source.read(name)))
    return path


def encode_array(array):
    np.save(stream := io.BytesIO(), array, allow_pickle=True)
    return stream.getvalue()


def make_array_modifier(change):
    return lambda data: encode_array(change(np.load(io.BytesIO(data))))


def test_a_model_and_a_cohort_round_trip_to_the_same_bytes(tmp_path):
    cohort = sp.load_cohort(COHORT)
    for value, load in (sp.learn(cohort), sp.load), (cohort, sp.load_cohort):
        first, second = (tmp_path / value.ARCHIVE_KIND / name for name in "ab")
        value.save(first)
        load(first).save(second)
        assert hash_value(load(second)) == hash_value(value)
        assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("spread", [0, 1])
def test_a_model_of_identical_cases_or_of_one_mode_loads_again(spread, tmp_path):
    cohort = sp.load_cohort(COHORT)
    stretched = [cohort.points[0] * [1 + 0.1 * spread * step, 1, 1] for step in range(5)]
    sp.learn(stretched, cohort.cells).save(tmp_path / "a")
    assert sp.load(tmp_path / "a").cases == 5


def test_a_model_file_contains_no_case_names_or_paths(tmp_path):
    cohort = sp.load_cohort(COHORT)
    sp.learn(replace(cohort, cases=tuple(replace(c, name="Patient X") for c in cohort.cases))).save(tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "a") as archive:
        everything = b"".join(map(archive.read, archive.namelist()))
    assert b"Patient" not in everything and str(tmp_path).encode() not in everything


def test_a_renamed_class_and_field_load_and_an_added_field_takes_its_default(tmp_path):
    @dataclass(frozen=True)
    class Original:
        ARCHIVE_KIND = "note"
        values: Array

    @dataclass(frozen=True)
    class Renamed:
        ARCHIVE_KIND = "note"
        samples: Array = field(metadata={"key": "values"})
        weight: float | None = 2.5

    storage.save_archive(Original(np.arange(3)), tmp_path / "a")
    loaded = storage.load_archive(Renamed, tmp_path / "a")
    assert (loaded.samples.tolist(), loaded.weight) == ([0, 1, 2], 2.5)
    storage.save_archive(loaded, tmp_path / "b")
    with np.load(tmp_path / "b") as archive:
        assert archive["values"].tolist() == [0, 1, 2]
    with pytest.raises(sp.ShapePriorError, match="unknown entry 'weight'"):
        storage.load_archive(Original, tmp_path / "b")


@pytest.mark.parametrize(
    ("old", "new", "entry"),
    [
        (b'"card":', b'"renamed":', "renamed"),
        (b'"sparsity":', b'"renamed":', "ssc.renamed"),
        (b'"version":', b'"added": 1, "version":', "added"),
    ],
)
def test_an_unknown_key_is_rejected(old, new, entry, tmp_path):
    with pytest.raises(sp.ShapePriorError, match=f"unknown entry '{entry}'.*newer ShapePrior.*damaged"):
        sp.load(write_modified_model(tmp_path / "a", manifest=lambda data: data.replace(old, new)))


def test_an_unreferenced_array_is_rejected(tmp_path):
    with zipfile.ZipFile(write_modified_model(tmp_path / "a"), "a") as archive:
        archive.writestr("pca.added.npy", encode_array(np.zeros(3)))
    with pytest.raises(sp.ShapePriorError, match=r"unknown entry 'pca\.added'"):
        sp.load(tmp_path / "a")


def test_the_resume_cache_key_covers_the_source_of_the_whole_library():
    assert resume._hash_source_code() == resume.hash_files(sorted(Path(sp.__file__).parent.rglob("*.py")))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"manifest": lambda data: data.replace(b'"version": ', b'"version": 9')}, "needs a newer ShapePrior"),
        ({"manifest": lambda data: data.replace(b"ShapePrior", b"Other")}, "not a ShapePrior model"),
        (
            {"manifest": lambda data: data.replace(b'"scaled": true', b'"scaled": 3')},
            "scaled has an invalid value of type int",
        ),
        ({"manifest": lambda data: b"[" * 100_000}, "damaged"),
        ({"cells": make_array_modifier(lambda cells: cells + 1)}, "cells must be indices"),
        ({"pca.mean": make_array_modifier(lambda mean: mean * np.nan)}, "NaN"),
        ({"pca.modes": make_array_modifier(lambda modes: modes[:, 1:])}, "pca prior"),
        ({"cells": lambda data: data.replace(b"3), }      ", b"3000000), }")}, "stated size"),
    ],
)
def test_a_corrupt_foreign_or_newer_model_is_rejected(changes, cause, tmp_path):
    with pytest.raises(sp.ShapePriorError, match=f"a.shapeprior: .*{cause}"):
        sp.load(write_modified_model(tmp_path / "a.shapeprior", **changes))


def test_loading_runs_no_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(sp.ShapePriorError, match="not a plain array"):
        sp.load(write_modified_model(tmp_path / "a", cells=lambda _: encode_array(np.array([Marker()]))))
    assert not (tmp_path / "ran").exists()


def test_decompressed_size_above_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_STORED_BYTES", 2**22)
    with pytest.raises(sp.ShapePriorError, match="more than the limit"):
        sp.load(write_modified_model(tmp_path / "a", cells=lambda _: encode_array(np.zeros(2**22, np.uint8))))


def test_a_truncated_or_corrupt_file_or_the_wrong_kind_is_rejected(tmp_path):
    original = MODEL.read_bytes()
    middle = len(original) // 2
    for data in original[:middle], original[:middle] + bytes(200) + original[middle + 200 :], b"text":
        (tmp_path / "a").write_bytes(data)
        with pytest.raises(sp.ShapePriorError, match="damaged"):
            sp.load(tmp_path / "a")
    with pytest.raises(sp.ShapePriorError, match="is a cohort file, not a model"):
        sp.load(COHORT)


def test_nan_is_never_saved(tmp_path):
    cohort = sp.load_cohort(COHORT)
    with pytest.raises(sp.ShapePriorError, match="points holds NaN"):
        replace(cohort, points=cohort.points * np.nan).save(tmp_path / "a")
    assert not list(tmp_path.iterdir())


@dataclass(frozen=True)
class CallRecord:
    call_number: int


def test_the_cache_is_reused_only_for_equal_inputs_and_settings_and_a_valid_value(tmp_path):
    source, call_numbers = tmp_path / "input", count(1)

    def get_call_number(content, settings=1, during_compute=lambda: None, **options):
        def compute():
            during_compute()
            return CallRecord(next(call_numbers))

        source.write_text(content)
        options |= {"inputs": [source], "settings": settings}
        return resume.load_or_compute(tmp_path / "cache", CallRecord, compute, **options).call_number

    assert [get_call_number("a"), get_call_number("a"), get_call_number("b")] == [1, 1, 2]
    assert get_call_number("a", settings=2) == 3
    assert get_call_number("a", is_valid=lambda _: False) == 4
    assert get_call_number("c", during_compute=lambda: source.write_text("d")) == 5
    assert get_call_number("c") == 6


def test_an_archive_output_with_an_image_suffix_is_rejected(tmp_path):
    storage.check_archive_output(tmp_path / "a.shapeprior")
    with pytest.raises(sp.ShapePriorError, match=r"use \.shapeprior for a model"):
        storage.check_archive_output(tmp_path / "a.nii.gz")
