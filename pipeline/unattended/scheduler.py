"""Starts `verdigris cycle` on time. Each is a process of its own, whose memory and crash are its own too."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from filelock import Timeout
from sqlalchemy.exc import SQLAlchemyError

from ...core.cycle_lock import BusyError
from ...core.errors import ExitStatus
from ...core.files import write_record
from ...core.progress import notice
from ..webhook import deliver_events
from ..workspace import Workspace
from .facts import diary_file, read_diary, scheduler_lock
from .failures import note_failure, note_killed
from .timetable import next_run

# Sleeping is short, since the clock may be set, and a machine's own sleep is not counted.
_TICK_SECONDS = 0.25
_WEBHOOK_SECONDS = 30
_SECONDS_TO_STOP = 20


class Scheduler:
    def __init__(self, workspace: Workspace, command: Sequence[str]) -> None:
        self._workspace, self._command, self._settings = workspace, command, workspace.settings.schedule
        self._diary, self._stopping = read_diary(workspace), False

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C."""
        workspace, settings = self._workspace, self._settings
        zone = f" in {settings.timezone}" if settings.timezone else ""
        when = f'at "{settings.cron}"{zone}' if settings.cron else f"every {settings.every}"
        due = next_run(settings, None if settings.cron else self._diary.last_run, _now())
        _ = workspace.store  # Makes the folder.
        try:
            lock = scheduler_lock(workspace).acquire(timeout=1)  # `status` holds it for an instant.
        except Timeout as error:
            raise BusyError(f"{workspace.root}: a scheduler is running here. Stop it first.") from error
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._stop)
        with lock:
            if self._diary.when == when and self._diary.next_run:
                was_cut_short = self._diary.last_run and self._diary.last_status is None
                due = _now() if was_cut_short else min(due, self._diary.next_run)
            self._write(when=when, next_run=due)
            while self._wait_until(due):
                began = _now()
                due = next_run(settings, began, began)
                self._write(last_run=began, last_status=None, next_run=due)
                self._write(last_status=self._run_all())
        notice("The scheduler has stopped.")

    def _wait_until(self, due: datetime) -> bool:
        if due > _now() and not self._stopping:
            notice(f"The next run is at {due.astimezone(self._settings.zone):%Y-%m-%d %H:%M:%S %Z}.")
        told = -float(_WEBHOOK_SECONDS)
        while not self._stopping and _now() < due:
            if time.monotonic() - told >= _WEBHOOK_SECONDS:
                told = time.monotonic()
                deliver_events(self._workspace)
            time.sleep(_TICK_SECONDS)
        return not self._stopping

    def _run_all(self) -> int | None:
        """The general cycle and each specialist's. A failure is reported before any other status."""
        statuses: list[int] = []
        for field in self._fields():
            status = (
                None if self._stopping else self._run_once([] if field == "general" else [f"--field={field}"])
            )
            if status is None:
                return None
            statuses.append(status)
        decided = (ExitStatus.DONE, ExitStatus.REJECTED, ExitStatus.INCONCLUSIVE)
        return max(statuses, key=lambda status: (status not in decided, status))

    def _fields(self) -> list[str]:
        """They share the daily budgets, so the one that trained longest ago goes first."""

        def last_trained(field: str) -> int:
            cycles = self._workspace.store.of_field(field).cycles()
            return max((c.number for c in cycles if c.outcome not in (None, "nothing_to_learn")), default=0)

        fields = ["general", *self._workspace.settings.routing.trained]
        with suppress(SQLAlchemyError):  # The cycles report a store that is down.
            return sorted(fields, key=last_trained)
        return fields

    def _run_once(self, options: Sequence[str]) -> int | None:
        """None if it was stopped with the scheduler."""
        try:
            child = subprocess.Popen(
                [*self._command, *options], stdin=subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            notice(f"The cycle could not be started: {error}")
            return 1
        while child.poll() is None and not self._stopping:
            time.sleep(_TICK_SECONDS)
        status = child.poll()
        # The whole group: training may have processes of its own, which outlive a cycle that was killed.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(_SECONDS_TO_STOP)
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        if self._stopping and status in (None, -signal.SIGTERM, 128 + signal.SIGTERM):
            return None
        notice(f"The cycle ended with status {status}.")
        if child.returncode < 0:
            with suppress(BusyError, OSError), self._workspace.locked():  # Or the next run finds its mark.
                note_killed(self._workspace)
        elif status == ExitStatus.BAD_INPUT:  # A run that cannot read its settings has no store to tell.
            note_failure(self._workspace, "Its settings could not be used.", unless_told=True)
        deliver_events(self._workspace)
        return status

    def _write(self, **changes: object) -> None:
        self._diary = self._diary.model_copy(update=changes)
        try:
            write_record(diary_file(self._workspace), self._diary)
        except OSError as error:  # A full disk must not end the schedule.
            notice(f"The schedule's state was not saved: {error}")

    def _stop(self, *_: object) -> None:
        self._stopping = True


def _now() -> datetime:
    return datetime.now(UTC)
