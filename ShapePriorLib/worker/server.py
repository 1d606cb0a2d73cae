"""The server side of the worker protocol."""

import json
import os
import sys
import traceback
from importlib import import_module
from typing import Any

from ..allocator import retain_freed_memory
from ..blas import set_blas_environment
from ..errors import Cancelled, ShapePriorError
from .calls import run_in_process


def main(mailbox_directory: str) -> None:
    """Run one call from `mailbox_directory` for each line of standard input, until it closes."""
    set_blas_environment()
    retain_freed_memory()
    from .mailbox import Mailbox  # It imports numpy, which reads the environment.

    mailbox = Mailbox(mailbox_directory)
    cache: dict[str, Any] = {}
    # Compiled libraries print to standard output, so reserve that pipe for replies and redirect the rest.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import_module(".fits", __package__)  # Import early, to shorten the first fit's latency.

    def send_reply(**message: object) -> None:
        print(json.dumps(message), file=replies, flush=True)

    def report_progress(stage: str, done: int, total: int) -> None:
        if mailbox.stop_requested:
            raise Cancelled
        send_reply(stage=stage, done=int(done), total=int(total))

    for _ in sys.stdin:
        try:
            call, cache_updates = run_in_process(mailbox.pop_message())
            cache.update(cache_updates)
            result = call.invoke_function(lambda argument: cache[argument.name], report_progress)
            run_in_process(mailbox.write_message(result))
            send_reply(error=None)
        except (ShapePriorError, Cancelled) as error:
            send_reply(error=str(error))
        except Exception as error:
            traceback.print_exc()
            send_reply(error=f"{type(error).__name__}: {error}", cache_invalidated=True)
