"""Display of a job's progress and outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.worker.calls import Job

from .controls import Button, Form, MessageLabel, create_row
from .worker import Task, Worker


def show_progress(bar: qt.QProgressBar, task: Task) -> None:
    """Update `bar` with the current stage of `task` and the estimated remaining time."""
    progress = task.progress
    bar.maximum, bar.value = (progress.total, progress.done) if progress else (0, 0)
    if progress and (seconds := task.remaining_seconds) and seconds >= 2:
        remaining = _("{count} min left").format(count=round(seconds / 60))
        remaining = remaining if seconds > 90 else _("{count} s left").format(count=round(seconds))
        bar.format = f"{progress.stage}: {remaining}"
    elif progress:
        bar.format = progress.stage


class JobStatus:
    """A progress bar with a Cancel button while a job runs, and a result or error message afterwards."""

    def __init__(self, form: Form, worker: Worker, on_changed: Callable[[], None]) -> None:
        self._worker, self._on_changed = worker, on_changed
        self._task: Task | None = None
        self._progress_bar, self.message = qt.QProgressBar(), MessageLabel()
        self._cancel_button = Button(_("Cancel"), _("Stop without changing the scene."), self.cancel_job)
        self._progress_row = create_row(self._progress_bar, self._cancel_button.widget)
        self._progress_row.hide()
        form.add_rows(self._progress_row, self.message.widget)

    @property
    def busy_reason(self) -> str:
        """The reason why another job cannot start, or an empty string."""
        return _("Wait for the work in progress, or cancel it.") if self._task else ""

    def start_job(self, job: Job[Any], on_done: Callable[[Any], str | None] = lambda value: None) -> None:
        """Run `job`, cancelling any current one. `on_done` receives its result and may return a message to display."""
        self.cancel_job()
        self.message.set_text("")
        self._task = Task(
            job, lambda value: self._finish_job(on_done(value) or ""), lambda reason: self._finish_job(reason, True)
        )
        self._worker.start(self._task)

    def run_action(self, action: Callable[[], object], success_message: str = "") -> None:
        """Call `action` synchronously. Display its error, else the string it returns, else `success_message`."""
        try:
            result = action()
            self.message.set_text(result if isinstance(result, str) else success_message)
        except ShapePriorError as error:
            self.message.set_text(str(error), failed=True)
        self._on_changed()

    def cancel_job(self) -> None:
        """Cancel the running job, if any."""
        if self._task:
            self._worker.cancel(self._task)
            self._finish_job(_("Cancelled. The scene is unchanged."))

    def refresh(self) -> None:
        self._progress_row.setVisible(self._task is not None)
        if self._task:
            show_progress(self._progress_bar, self._task)

    def _finish_job(self, message: str, failed: bool = False) -> None:
        self._task = None
        self.message.set_text(message, failed=failed)
        self._on_changed()
