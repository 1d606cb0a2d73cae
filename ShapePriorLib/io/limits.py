"""Input size limits, which keep every task within 8 GiB of memory. They are checked before the input is decoded."""

from ..errors import ShapePriorError

MAX_VOXELS = 1_000_000_000
MAX_IMAGE_BYTES = 2 * 2**30
"""The decoded size of an image. A task holds at most three images of this size at once."""
MAX_CASES = 100_000
"""The cases of a batch, which are processed independently."""
MIN_POINTS, MAX_POINTS = 20, 20_000
MAX_COHORT_CASES = 5_000
MAX_COHORT_POINTS = 13_000_000
"""The product of a cohort's case count and point count."""
MAX_STORED_POINTS = 100_000
"""The point count of a saved model or cohort, which version 0.1 allowed to exceed `MAX_POINTS`."""
MAX_STORED_BYTES = 4 * 2**30
"""The decompressed size of a model or cohort file."""
MAX_MESH_BYTES = 256 * 2**20
MAX_TEXT_BYTES = 64 * 2**20
"""The size of a table, a landmark file, an image header or an archive manifest."""

_THREAD_POOL_BYTES, _THREAD_BASE_BYTES = 6 * 2**30, 400 * 2**20


def check_limit(count: int, limit: int, unit: str, name: object) -> None:
    """Raise ShapePriorError if the input called `name` has a `count` of `unit`, such as "voxels", above `limit`."""
    if count > limit:
        raise ShapePriorError(f"{name}: {count:,} {unit} are more than the limit of {limit:,}")


def check_image_size(voxel_count: int, bytes_per_voxel: int, name: object) -> None:
    """Raise ShapePriorError if the image called `name` is too large. `voxel_count` includes every layer."""
    check_limit(voxel_count, MAX_VOXELS, "voxels", name)
    check_limit(voxel_count, MAX_IMAGE_BYTES // bytes_per_voxel, f"voxels of {8 * bytes_per_voxel} bits", name)


def check_cohort_size(case_count: int, point_count: int) -> None:
    """Raise ShapePriorError if a cohort of `case_count` cases with `point_count` points each is too large."""
    check_limit(point_count, MAX_POINTS, "points", "the cohort")
    check_limit(case_count, MAX_COHORT_CASES, "cases", "the cohort")
    check_limit(case_count, MAX_COHORT_POINTS // max(point_count, 1), f"cases of {point_count:,} points", "the cohort")


def count_threads_in_memory(bytes_per_thread: int) -> int:
    """Return how many threads fit in memory, at least 1, if each holds `bytes_per_thread` besides its working grids."""
    return max(_THREAD_POOL_BYTES // (_THREAD_BASE_BYTES + bytes_per_thread), 1)
