"""Asynchronous execution of jobs with a long-lived worker process, so that the GUI thread never blocks."""

from __future__ import annotations

import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
from slicer.i18n import tr as _

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.worker.calls import Call, Job, Steps
from ShapePriorLib.worker.client import Client, ProgressUpdate, Reply

from .controls import create_single_shot_timer

KILL_TIMEOUT_MS = 3000
EXIT_TIMEOUT_MS = 500
STDERR_TAIL_LENGTH = 2000


@dataclass(eq=False)
class Task:
    """A `job` and its latest `progress`. `done` receives the return value, and `failed` the error message."""

    job: Job[Any]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    progress: ProgressUpdate | None = None
    stage_start_time: float = 0.0

    @property
    def remaining_seconds(self) -> float | None:
        """A linear estimate of the time left in the current stage, or None before its first step completes."""
        if not self.progress or not self.progress.done:
            return None
        return (time.monotonic() - self.stage_start_time) * (self.progress.total / self.progress.done - 1)


class Worker:
    """Runs tasks sequentially, one step for each iteration of the event loop.

    The process starts on demand, and restarts after it has exited.
    """

    def __init__(self, on_changed: Callable[[], None]) -> None:
        self._on_changed = on_changed
        self._queue: deque[Task] = deque()
        self._current_task: Task | None = None  # None after a cancellation, while `_steps` still ends the call.
        self._steps: Steps[Any] | None = None
        self._is_calling = self._is_awaiting_reply = False
        self._client: Client | None = None
        self._stderr_tail = ""
        self.process = qt.QProcess()
        self.process.connect("readyReadStandardOutput()", self._read_stdout)
        self.process.connect("readyReadStandardError()", self._read_stderr)
        self.process.connect("finished(int,QProcess::ExitStatus)", self._on_process_finished)
        self._kill_timer = create_single_shot_timer(lambda: self.process.kill())
        self._step_timer = create_single_shot_timer(lambda: self._run_step())

    @property
    def is_busy(self) -> bool:
        """Whether a task is running or queued."""
        return bool(self._steps or self._queue)

    def start(self, task: Task) -> None:
        """Queue `task`, and run its first step immediately if the worker is idle."""
        self._queue.append(task)
        self._start_next_task()

    def cancel(self, task: Task) -> None:
        """Cancel `task`. Neither of its callbacks is called, and it makes no further change to the scene."""
        task.job.close()
        if task in self._queue:
            self._queue.remove(task)
        elif task is self._current_task:
            self._current_task = None
            if self._is_calling and self._client:
                self._client.request_stop()
                self._kill_timer.start(KILL_TIMEOUT_MS)

    def start_process(self) -> None:
        """Start the process unless it is running. Start-up takes at least a second, so callers may do this early."""
        if self._client:
            return
        self._client, self._stderr_tail = Client(), ""
        self.process.start(self._client.command[0], self._client.command[1:])
        if not self.process.waitForStarted():
            self._client.close()
            self._client = None

    def close(self) -> None:
        """Discard all tasks and stop the process, killing it if it has not exited after `EXIT_TIMEOUT_MS`."""
        self._queue.clear()
        self._current_task = None
        if self._client:
            self._client.request_stop()
            self.process.closeWriteChannel()
            if not self.process.waitForFinished(EXIT_TIMEOUT_MS):
                self.process.kill()
                self.process.waitForFinished(KILL_TIMEOUT_MS)

    def _start_next_task(self) -> None:
        if self._queue and not self._steps:
            self._current_task = self._queue.popleft()
            self._steps = self._run_job(self._current_task.job)
            self._run_step()
        self._on_changed()

    def _run_step(self, call_error: str | None = None) -> None:
        """Run the current job until its next yield, or fail it with `call_error`. Then schedule the next step."""
        steps, task = self._steps, self._current_task
        if not steps:
            return
        self._step_timer.stop()
        try:
            try:
                next(steps) if call_error is None else steps.throw(ShapePriorError(call_error))
            except StopIteration as stop:
                if task:
                    task.done(stop.value)
            else:
                if not self._is_awaiting_reply:
                    self._step_timer.start(0)
                return
        except Exception as error:
            is_expected = isinstance(error, ShapePriorError | OSError)
            if task:
                task.job.close()
                task.failed(str(error) if is_expected else f"{type(error).__name__}: {error}")
            if not is_expected:  # Report the bug without stopping the queue.
                sys.excepthook(type(error), error, error.__traceback__)
        self._steps = self._current_task = None
        self._start_next_task()

    def _run_job(self, job: Job[Any]) -> Steps[Any]:
        result = None
        while self._current_task:
            try:
                call = job.send(result)
            except StopIteration as stop:
                return stop.value
            yield None
            result = (yield from self._run_call(call)) if call and self._current_task else None
        return None

    def _run_call(self, call: Call) -> Steps[Any]:
        self.start_process()
        if not (client := self._client):
            raise ShapePriorError(self._format_exit_message())
        self._is_calling = True
        try:
            self.process.write((yield from client.encode_request(call)))
            self._is_awaiting_reply = True
            yield None
            result = yield from client.read_result()
        finally:
            self._is_calling = self._is_awaiting_reply = False
            self._kill_timer.stop()
        yield None
        return result

    def _read_stdout(self) -> None:
        output = self.process.readAllStandardOutput().data()
        for message in self._client.parse_output(output) if self._client else ():
            if isinstance(message, Reply):
                self._is_awaiting_reply = False
                self._run_step(message.error)
            elif task := self._current_task:
                if not task.progress or task.progress.stage != message.stage:
                    task.stage_start_time = time.monotonic()
                task.progress = message
                self._on_changed()

    def _read_stderr(self) -> None:
        text = self.process.readAllStandardError().data().decode(errors="replace")
        self._stderr_tail = (self._stderr_tail + text)[-STDERR_TAIL_LENGTH:]
        logging.info("ShapePrior worker: %s", text.rstrip())

    def _on_process_finished(self) -> None:
        client, self._client = self._client, None
        if self._is_calling:
            self._run_step(self._format_exit_message())
        if client:
            client.close()

    def _format_exit_message(self) -> str:
        cause = [self.process.errorString(), *self._stderr_tail.strip().splitlines()[-1:]]
        return _("The worker process stopped ({cause}). Nothing was changed; try again.").format(cause="; ".join(cause))
