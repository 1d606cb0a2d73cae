"""The command line and the environment with which the worker process starts."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from ShapePriorLib.worker import client as client_module
from ShapePriorLib.worker.calls import Call, run_in_process


def get_library_file(progress):
    return client_module.__file__


def count_threads_after_matrix_product(progress):
    np.ones((500, 500)) @ np.ones((500, 500))
    return len(list(Path("/proc/self/task").iterdir()))


def run_in_worker(function):
    """Return the worker's command and the result of `function`, with no thread limit in the environment."""
    client = client_module.Client()
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    process = subprocess.run(
        client.command,
        input=run_in_process(client.encode_request(Call(function))),
        env=environment | {"PYTHONPATH": str(Path(__file__).parent)},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert list(client.parse_output(process.stdout)) == [client_module.Reply(None)]
    result = run_in_process(client.read_result())
    client.close()
    return client.command, result


def test_non_ascii_paths_reach_the_worker_through_ascii_arguments(tmp_path, monkeypatch):
    directory = tmp_path / "Müller's \\ 肝臓"
    directory.mkdir()
    (directory / "ShapePriorLib").symlink_to(Path(client_module.__file__).parents[1])
    monkeypatch.setattr(client_module, "__file__", str(directory / "ShapePriorLib/worker/client.py"))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    command, library_file = run_in_worker(get_library_file)
    assert all(argument.isascii() for argument in command[1:])
    assert Path(library_file).is_relative_to(directory)


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="needs procfs to count threads")
def test_blas_uses_one_thread_without_threadpoolctl():
    assert run_in_worker(count_threads_after_matrix_product)[1] == 1
