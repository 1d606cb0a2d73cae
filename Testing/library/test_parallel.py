"""Thread counts, per-case error isolation and cancellation."""

import os
from threading import Barrier

import pytest

from ShapePriorLib import parallel
from ShapePriorLib.errors import Cancelled, ShapePriorError


@pytest.mark.parametrize(("allowed_count", "expected"), [(3, 3), (32, parallel.MAX_THREAD_COUNT)])
def test_thread_count_follows_cpu_affinity(monkeypatch, allowed_count, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(allowed_count)), raising=False)
    assert parallel.get_thread_count() == expected


def test_thread_count_falls_back_to_the_cpu_count(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 5)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert parallel.get_thread_count() == 5


def test_map_cases_preserves_order_and_isolates_errors():
    reports = []
    results = parallel.map_cases(lambda x: 6 // x, [1, 0, 3], stage="s", progress=lambda *args: reports.append(args))
    assert results[::2] == [6, 2]
    assert isinstance(results[1], ShapePriorError) and "ZeroDivisionError" in str(results[1])
    assert reports == [("s", done, 3) for done in range(4)]


def test_map_cases_propagates_cancellation():
    def raise_cancelled(item):
        raise Cancelled

    with pytest.raises(Cancelled):
        parallel.map_cases(raise_cancelled, [1], stage="s")


def test_run_concurrently_overlaps_both_calls():
    barrier = Barrier(2, timeout=30)
    first, second = parallel.run_concurrently(lambda: (barrier.wait(), "a"), lambda: (barrier.wait(), "b"))
    assert (first[1], second[1]) == ("a", "b")
