"""A batch continues after a failed case, resumes without stale results, and is independent of the executor."""

import json
import os
import shutil
import signal
import socket
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_image_like, save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.batch import complete_files, refine_files
from ShapePriorLib.batch.jobs import plan_jobs
from ShapePriorLib.cli import main
from ShapePriorLib.cli.cluster import open_executor
from ShapePriorLib.cohort import Failure
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.io.archive.resume import load_or_compute
from ShapePriorLib.io.cases.discovery import CaseSource, find_cases
from ShapePriorLib.synthetic import add_leak, generate_mask, generate_scan, keep_slices

NAMES = ["a.nii.gz", "b.nrrd", "c.mhd", "d.nii"]


@pytest.fixture(scope="module")
def leaky_masks():
    return [add_leak(make_organ(seed, spacing=2.5), relative_radius=0.6) for seed in range(20, 25)]


@pytest.fixture
def directory(leaky_masks, tmp_path):
    for image, name in zip(leaky_masks, NAMES, strict=False):
        save_image(image, tmp_path / "in" / name)
    return tmp_path / "in"


def read_voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def get_file_versions(directory):
    """Return each output's inode and modification time, one of which changes when the file is replaced."""
    statuses = {name: (directory / name).stat() for name in NAMES if (directory / name).exists()}
    return {name: (status.st_ino, status.st_mtime_ns) for name, status in statuses.items()}


def test_a_corrupt_case_does_not_affect_the_others(model, directory, leaky_masks, tmp_path):
    (directory / "b.nrrd").write_bytes((directory / "b.nrrd").read_bytes()[:-50])
    reports = refine_files(model, directory, tmp_path / "out", accept="likely")
    assert [bool(report.error) for report in reports] == [False, True, False, False]
    assert reports[1].error.startswith(str(directory / "b.nrrd")) and not (tmp_path / "out/b.nrrd").exists()
    expected = model.refine(leaky_masks[2], accept="likely")
    assert expected.changed and reports[2].volume_after_ml == pytest.approx(expected.volume_after_ml)
    np.testing.assert_array_equal(read_voxels(tmp_path / "out/c.mhd"), sitk.GetArrayFromImage(expected.mask))


def test_resuming_recomputes_only_unfinished_or_changed_cases(model, directory, leaky_masks, tmp_path):
    def cancel_after_first_case(stage, done, total):
        if done:
            raise sp.Cancelled

    output = tmp_path / "out"
    with ThreadPoolExecutor(1) as pool, pytest.raises(sp.Cancelled):
        refine_files(model, directory, output, executor=pool, progress=cancel_after_first_case)
    partial_versions = get_file_versions(output)
    first = refine_files(model, directory, output)
    versions = get_file_versions(output)
    assert 0 < len(partial_versions) < len(versions) == 4 and partial_versions.items() <= versions.items()

    status = (directory / "d.nii").stat()
    # The new content has the same size and modification time.
    os.utime(save_image(leaky_masks[4], directory / "d.nii"), ns=(status.st_atime_ns, status.st_mtime_ns))
    (output / "b.nrrd").unlink()
    second = refine_files(model, directory, output)
    assert [name for name, version in get_file_versions(output).items() if version != versions[name]] == [
        "b.nrrd",
        "d.nii",
    ]
    assert second[:3] == first[:3] and second[3].volume_before_ml != first[3].volume_before_ml

    likely = refine_files(model, directory / "a.nii.gz", output, accept="likely")[0]
    assert likely.volume_after_ml < first[0].volume_after_ml


def test_cache_is_invalidated_by_a_data_file_changed_after_or_during_computation(directory, tmp_path):
    def get_cached(value, side_effect=lambda: None):
        def compute():
            side_effect()
            return Failure(value, "")

        return load_or_compute(tmp_path / "cache", Failure, compute, inputs=[directory / "c.mhd"], settings=1).name

    data_file = directory / "c.zraw"
    assert [get_cached("first"), get_cached("second")] == ["first", "first"]
    data_file.write_bytes(b"new")
    assert get_cached("third", lambda: data_file.write_bytes(b"newer")) == "third"
    data_file.write_bytes(b"new")
    assert get_cached("fourth") == "fourth"
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


def test_inputs_are_overwritten_only_with_in_place(model, directory, tmp_path):
    scans = shutil.copytree(directory, tmp_path / "scans")
    before = read_voxels(directory / "a.nii.gz")
    for masks, output in (directory, directory), (directory / "a.nii.gz", directory / "a.nii.gz"), (directory, scans):
        with pytest.raises(sp.ShapePriorError, match="also an input"):
            refine_files(model, masks, output, images=scans)
    np.testing.assert_array_equal(read_voxels(directory / "a.nii.gz"), before)
    refine_files(model, directory / "a.nii.gz", in_place=True, accept="likely")
    assert read_voxels(directory / "a.nii.gz").sum() < before.sum()


def test_output_keeps_patient_directories_and_a_case_without_a_scan_fails(model, tmp_path):
    truth = make_organ(20, spacing=2.5)
    foreground = sitk.GetArrayFromImage(truth)
    for patient in "p1", "p2":
        save_image(keep_slices(truth, 4), tmp_path / "in" / patient / "liver.nii.gz")
    scan = 100.0 * foreground + np.random.default_rng(0).normal(0, 9, foreground.shape)
    save_image(make_image_like(truth, scan.astype(np.int16)), tmp_path / "in/p1/ct.nii.gz")
    done, failed = complete_files(model, tmp_path / "in", tmp_path / "out", images=tmp_path / "in")
    assert len(done.painted) == 4 and done.interval_ml[0] < done.volume_after_ml < done.interval_ml[1]
    assert read_voxels(tmp_path / "out/p1/liver.nii.gz").sum() == pytest.approx(foreground.sum(), rel=0.1)
    assert "no scan" in failed.error


def test_a_case_keeps_its_own_label_and_a_mirrored_case_is_rejected(model, directory, tmp_path):
    (report,) = refine_files(model, sp.mirror(directory / "a.nii.gz", label=7), tmp_path / "out")
    assert "has no label 7" in report.error
    with pytest.raises(sp.ShapePriorError, match="mirrored"):
        refine_files(model, sp.mirror(directory, names="a"), tmp_path / "out")


def test_landmark_files_are_matched_by_case_name(directory, tmp_path):
    (tmp_path / "landmarks").mkdir()
    for name in "d.fcsv", "a.mrk.json":
        (tmp_path / "landmarks" / name).touch()
    jobs = plan_jobs(find_cases(directory), tmp_path / "out", None, in_place=False, landmarks=tmp_path / "landmarks")
    assert [job.landmarks and job.landmarks.name for job in jobs] == ["a.mrk.json", None, None, "d.fcsv"]
    assert jobs[1].missing_input.startswith("no landmark file")


def test_unwritable_formats_become_nrrd_and_colliding_outputs_are_rejected(tmp_path):
    (job,) = plan_jobs([CaseSource("p1/liver", tmp_path / "liver.stl")], tmp_path / "out")
    assert job.output == tmp_path / "out/p1/liver.stl.nrrd"
    with pytest.raises(sp.ShapePriorError, match="output of 2 cases"):
        plan_jobs([CaseSource(name, tmp_path / name / "a.nii") for name in "xy"], tmp_path / "out")


def test_connection_timeout_names_the_scheduler_address(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("ShapePriorLib.cli.cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive:
        unresponsive.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unresponsive.getsockname())
        with pytest.raises(sp.ShapePriorError, match=f"{address}: no Dask scheduler"), open_executor(address):
            pass


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as local_cluster:
        yield local_cluster


def test_the_command_gives_the_same_cohort_on_a_dask_cluster(cluster, tmp_path, monkeypatch, capsys):
    for seed in range(3):
        save_image(make_organ(seed, spacing=2.5), tmp_path / f"in/{seed}.nii.gz")
    monkeypatch.chdir(tmp_path)  # The workers have a different working directory.
    command = ["correspond", "in", "--points", "100", "--json", "-o"]
    assert main([*command, "dask.cohort", "--scheduler", cluster.scheduler_address]) == 0
    assert len(json.loads(capsys.readouterr().out)["cases"]) == 3
    assert cluster.scheduler.n_tasks >= 9
    assert main([*command, "threads.cohort"]) == 0
    np.testing.assert_allclose(sp.load_cohort("dask.cohort").points, sp.load_cohort("threads.cohort").points, atol=1e-3)


def test_several_organs_have_the_same_rows_on_a_dask_cluster(cluster, model, directory, tmp_path):
    organs, masks = sp.load_organs([(model, 1), (model, 2)]), [directory / NAMES[0], directory / "missing.nii"]
    with open_executor(cluster.scheduler_address) as executor:
        rows = [summary.volumes for summary in refine_files(organs, masks, tmp_path / "dask", executor=executor)]
    assert [row.status for row in rows] == ["ok", "absent", "failed", "failed"]
    assert rows == [summary.volumes for summary in refine_files(organs, masks, tmp_path / "threads")]


def test_segment_runs_on_a_dask_cluster_with_relative_paths_and_resumes(cluster, tmp_path, monkeypatch):
    mask = generate_mask(sp.load("liver"), spacing=6)
    save_image(generate_scan(mask), tmp_path / "in/a.nii")
    monkeypatch.chdir(tmp_path)
    task_count = cluster.scheduler.n_tasks
    assert main(["segment", "in", "-o", "out", "--scheduler", cluster.scheduler_address]) == 0
    assert cluster.scheduler.n_tasks > task_count
    assert compute_dice(read_voxels("out/a.nii"), sitk.GetArrayFromImage(mask)) > 0.9
    monkeypatch.delattr(sp.Model, "segment")
    assert main(["segment", "in", "-o", "out"]) == 0


def test_a_large_function_is_sent_to_a_dask_cluster_once_without_warning(cluster):
    function = partial(np.take, np.arange(2_000_000))
    with open_executor(cluster.scheduler_address) as executor, warnings.catch_warnings(action="error"):
        futures = [executor.submit(function, index) for index in range(3)]
        assert [future.result() for future in futures] == [0, 1, 2]
        assert sum(task.prefix.name == "getitem" for task in list(cluster.scheduler.tasks.values())) == 1


def test_a_dask_cluster_gives_the_same_files_even_when_a_worker_is_killed(cluster, model, directory, tmp_path):
    killed = []

    def kill_a_busy_worker(stage, done, total):
        busy = [worker.name for worker in list(cluster.scheduler.workers.values()) if worker.processing]
        if done and busy and not killed:
            killed.append(cluster.workers[busy[0]].pid)
            os.kill(killed[0], signal.SIGKILL)

    with open_executor(cluster.scheduler_address) as executor:
        reports = refine_files(model, directory, tmp_path / "dask", executor=executor, progress=kill_a_busy_worker)
    expected = refine_files(model, directory, tmp_path / "threads")
    assert killed and [report.error for report in reports] == [None] * 4
    assert [report.volume_after_ml for report in reports] == [report.volume_after_ml for report in expected]
    for name in NAMES:
        np.testing.assert_array_equal(read_voxels(tmp_path / "dask" / name), read_voxels(tmp_path / "threads" / name))


def test_none_means_no_clicks_for_several_cases(liver, truth, tmp_path):
    masks = [tmp_path / f"{name}.nrrd" for name in "ab"]
    for path in masks:
        sitk.WriteImage(truth, path)
    summaries = sp.refine_files(liver, masks, tmp_path / "refined", inside=None, outside=None)
    assert [summary.error for summary in summaries] == [None, None]
