"""The private directory through which a client and its worker exchange values."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .calls import Steps

CHUNK_BYTES = 2**23


class Mailbox:
    """Holds one pickled message at a time. Unpickling is safe because only its owner can write to `directory`.

    Arrays follow the pickle as raw bytes, in steps of `CHUNK_BYTES`, so that a whole scan does not block the GUI.
    """

    def __init__(self, directory: str) -> None:
        self._message_file, self._stop_file = Path(directory, "message"), Path(directory, "stop")

    def write_message(self, value: object) -> Steps[None]:
        """Pickle `value`, replacing any previous message."""
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        with self._message_file.open("wb") as file:
            pickle.dump((header, [len(view) for view in views]), file)
            yield from _transfer_chunks(views, file.write)

    def pop_message(self) -> Steps[Any]:
        """Return the message and delete its file, which may contain patient data."""
        with self._message_file.open("rb") as file:
            header, sizes = pickle.load(file)
            views = [np.empty(size, np.uint8).data for size in sizes]  # Unlike a bytearray, it is not zeroed at once.
            yield from _transfer_chunks(views, file.readinto)
        self._message_file.unlink()
        return pickle.loads(header, buffers=views)

    @property
    def stop_requested(self) -> bool:
        """Whether the client has requested cancellation of the current call."""
        return self._stop_file.exists()

    @stop_requested.setter
    def stop_requested(self, requested: bool) -> None:
        if requested:
            self._stop_file.touch()
        else:
            self._stop_file.unlink(missing_ok=True)


def _transfer_chunks(views: list[memoryview], transfer: Callable[[memoryview], int]) -> Steps[None]:
    byte_count = 0
    for view in views:
        for start in range(0, len(view), CHUNK_BYTES):
            byte_count += transfer(view[start : start + CHUNK_BYTES])
            if byte_count >= CHUNK_BYTES:
                byte_count = 0
                yield None
