"""The worker protocol, with a real process and no event loop, and the snapshots that are sent to it."""

import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, Region, merge_regions
from ShapePriorLib.results.result import Correction
from ShapePriorLib.worker import mailbox, snapshot
from ShapePriorLib.worker.calls import CachedArgument, Call, run_in_process
from ShapePriorLib.worker.client import Client, ProgressUpdate, Reply
from ShapePriorLib.worker.proposal import Proposal, lift_to_3d, project_to_image
from ShapePriorLib.worker.snapshot import LabelBlock, SegmentSnapshot

SAMPLES = np.random.default_rng(0).standard_t(3, (4, 20, 3))


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    client = Client()
    # This would shadow numpy if the worker imported from its working directory.
    directory = tmp_path_factory.mktemp("start")
    (directory / "numpy.py").write_text("raise ImportError")
    with subprocess.Popen(
        client.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd=directory
    ) as child:
        yield client, child
        child.stdin.close()
    client.close()
    assert child.returncode == 0 and not client.mailbox_directory.exists()


def send_call(worker, call, *, stop=False):
    client, child = worker
    request, messages = run_in_process(client.encode_request(call)), []
    if stop:
        client.request_stop()
    child.stdin.write(request)
    while not (messages and isinstance(messages[-1], Reply)):
        chunk = child.stdout.read(7)  # Split lines across reads.
        assert chunk
        messages += client.parse_output(chunk)
    return messages, run_in_process(client.read_result()) if messages[-1].error is None else None


def test_the_worker_reports_progress_and_matches_the_in_process_result(worker):
    def select_q_job():
        return (yield Call(sp.select_q, SAMPLES, criterion="aic"))

    (*updates, _), value = send_call(worker, next(select_q_job()))
    assert updates and all(isinstance(update, ProgressUpdate) for update in updates)
    assert np.array_equal(value, run_in_process(select_q_job()))
    assert not list(worker[0].mailbox_directory.iterdir())


def test_a_cached_argument_is_sent_once_for_each_version(worker):
    factory_calls = []

    def count_results(version):
        argument = CachedArgument("samples", version, lambda: factory_calls.append(version) or SAMPLES[:version])
        return len(send_call(worker, Call(sp.select_q, argument))[1])

    assert [count_results(1), count_results(1), count_results(2)] == [1, 1, 2] and factory_calls == [1, 2]
    send_call(worker, Call(sp.select_q, SAMPLES), stop=True)
    assert count_results(2) == 2 and factory_calls == [1, 2]
    send_call(worker, Call(sp.select_q))  # An unexpected exception invalidates the cache.
    assert count_results(2) == 2 and factory_calls == [1, 2, 2]


def test_the_worker_continues_after_errors_and_cancellation(worker):
    assert "must be finite" in send_call(worker, Call(sp.select_q, SAMPLES * np.nan))[0][-1].error
    assert send_call(worker, Call(sp.select_q))[0][-1].error.startswith("TypeError")
    assert send_call(worker, Call(sp.select_q, SAMPLES), stop=True)[0] == [Reply(error="")]
    assert send_call(worker, Call(sp.select_q, SAMPLES))[0][-1].error is None


def test_a_large_message_is_written_and_read_in_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(mailbox, "CHUNK_BYTES", 100)
    expected = [SAMPLES, SAMPLES.T, SAMPLES[::2, ::3], np.zeros((0, 3))]
    box = mailbox.Mailbox(tmp_path)
    assert len(list(box.write_message(expected))) >= SAMPLES.nbytes // 100
    assert all(map(np.array_equal, run_in_process(box.pop_message()), expected))
    run_in_process(box.write_message(SAMPLES))
    assert len(list(box.pop_message())) == SAMPLES.nbytes // 100


def test_slabs_cover_exactly_the_part_of_a_block_inside_a_box(monkeypatch):
    monkeypatch.setattr(snapshot, "SLAB_VOXEL_COUNT", 40)
    voxels = np.random.default_rng(0).integers(0, 2, (12, 9, 15), np.uint8)
    block_box, box = np.s_[3:11, 0:9, 5:15], np.s_[0:10, 2:6, 7:12]
    slabs = list(LabelBlock(block_box, voxels[block_box]).split_into_slabs(box))
    region = merge_regions(slab.extract_region([1]) for slab in slabs)
    assert len(slabs) == 4 and region.voxel_count == voxels[3:10, 2:6, 7:12].sum()
    assert np.array_equal(region.to_array(np.s_[3:10, 2:6, 7:12]), voxels[3:10, 2:6, 7:12])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.lists(st.integers(1, 255), min_size=1, max_size=40))
def test_a_block_finds_the_same_voxels_as_numpy(seed, values):
    voxels = np.pad(np.random.default_rng(seed).integers(0, 256, (6, 7, 8), np.uint8), 1)
    box = slice(3, 11), slice(0, 9), slice(5, 15)
    block = LabelBlock(box, voxels)
    assert np.array_equal(block.extract_region(values).to_array(box), np.isin(voxels, values))
    assert np.array_equal(
        merge_regions(block.extract_region([value]) for value in values).to_array(box), np.isin(voxels, values)
    )


def test_cropping_a_snapshot_keeps_its_position_and_its_contact_with_the_grid_faces():
    mask = np.zeros((60, 60, 60), bool)
    mask[:10, 30:40, 50:] = True
    grid = Grid(mask.shape, np.array([1.0, 2, 3]), np.diag([1.0, 2, 3]))
    cropped = SegmentSnapshot("case", grid, Region.from_mask(mask)).crop_to_segment()
    np.testing.assert_allclose(
        cropped.editable_region.to_volume(cropped.grid).grid.origin, grid.to_world(np.array([0, 30, 50]))
    )
    assert cropped.editable_region.box == (slice(0, 10), slice(7, 17), slice(7, 17))
    assert cropped.grid.shape == (17, 24, 17)


def test_paint_on_an_orthogonal_slice_does_not_count_as_a_change():
    before = np.zeros((9, 9, 9), bool)
    before[0, 0, 0] = True
    after = before.copy()
    after[4, 2:7, 2:7] = True
    grid = Grid(before.shape, np.zeros(3), np.eye(3))
    earlier, later = (SegmentSnapshot("case", grid, Region.from_mask(mask)) for mask in (before, after))
    assert later.has_slice_changed(earlier, 0, 4)
    assert not later.has_slice_changed(earlier, 1, 4) and not later.has_slice_changed(later, 0, 4)


def test_excluding_locked_voxels_shifts_the_volume_interval():
    grid, region = Grid((4, 5, 5), np.zeros(3), 10 * np.eye(3)), Region.from_mask(np.ones((4, 5, 5), bool))
    addition = Correction("add", region, 100, np.zeros(3), "", 1, None, True)
    proposal = Proposal(None, (addition,), (), 10, grid, interval_ml=(105, 120))
    remainder = proposal.exclude_locked(Region.from_mask(np.ones((1, 5, 5), bool)).to_array)
    assert (remainder.volume_after_ml, remainder.interval_ml) == (85, (80, 95))


def test_a_click_on_a_coronal_2d_image_returns_to_its_position():
    grid = Grid((1, 6, 7), np.array([5.0, 30, -8]), np.array([[0, -1, 0], [0, 0, 0.5], [0.8, 0, 0]]))
    points = grid.to_world(np.array([[0, 1, 4.5], [0, 5, 2]]))
    projected = project_to_image(points, grid)
    assert projected.shape == (2, 2)
    np.testing.assert_allclose(lift_to_3d(projected, grid), points)
