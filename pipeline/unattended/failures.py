"""A run that fails says why in plain words, and leaves an event for the webhook, even if it was killed."""

from collections.abc import Generator
from contextlib import contextmanager, suppress

from sqlalchemy import true
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from ...core.cycle_lock import BusyError
from ...core.errors import InputError, VerdigrisError
from ...core.files import discard, is_disk_full
from ...core.tables.cycles import events
from ..webhook import deliver_events
from ..workspace import Workspace
from .budget import Idle

_RUNNING = "running"
_REMINDER_SECONDS = 86_400


@contextmanager
def reporting(workspace: Workspace, *, unattended: bool) -> Generator[None]:
    """Whoever runs a phase by hand sees it fail, so no event is made of that."""
    try:
        yield
    except (Idle, BusyError):
        raise
    except Exception as error:
        if is_disk_full(error):
            workspace.release_reserve()
        if unattended:
            note_failure(workspace, _in_brief(error))
        if is_disk_full(error):
            raise VerdigrisError(
                f"{getattr(error, 'filename', None) or workspace.root}: the disk is full. BLUE still serves, "
                "and finished phases are kept. Free some room, as with `verdigris clean`, and run it again."
            ) from error
        if isinstance(error, OperationalError):
            cause = str(error.orig).partition("\n")[0]
            raise VerdigrisError(
                f"{workspace.root}: the store failed ({cause}). Check its disk or server, and run it again."
            ) from error
        raise
    finally:
        deliver_events(workspace)


@contextmanager
def marked_running(workspace: Workspace) -> Generator[None]:
    """A killed process can report nothing, so it leaves a mark for the next. Call it under the lock."""
    mark = workspace.root / _RUNNING
    if mark.exists():
        note_killed(workspace)
    mark.touch()
    try:
        deliver_events(workspace)  # Now, since this run may be killed too.
        yield
    finally:
        mark.unlink(missing_ok=True)


def note_killed(workspace: Workspace) -> None:
    """Call it under the lock. The run's half-written files go too."""
    for scratch in workspace.leftovers():
        discard(scratch)
    note_failure(workspace, "It was killed, perhaps for want of memory. The next run resumes it.")
    (workspace.root / _RUNNING).unlink(missing_ok=True)


def note_failure(workspace: Workspace, reason: str, *, unless_told: bool = False) -> None:
    """A fault that every run meets is told once a day. With `unless_told`, any failure counts as the same."""
    with suppress(SQLAlchemyError, VerdigrisError, OSError):  # The store may be what failed.
        if not workspace.exists:
            return
        store = workspace.store
        newest = store.last_cycle()
        cycle = newest.number if newest and newest.outcome is None else None
        last = store.latest(
            events.c.actor == "cycle", true() if unless_told else events.c.field == store.field
        )
        is_recent = last and last.action == "failure" and last.time > store.clock() - _REMINDER_SECONDS
        if not (last and is_recent and (unless_told or (last.reason, last.cycle) == (reason, cycle))):
            store.note("failure", reason, "cycle", cycle)


def _in_brief(error: Exception) -> str:
    """Never the message itself, which may quote a prompt."""
    if is_disk_full(error):
        return "The disk is full."
    kind = "Bad input or settings" if isinstance(error, InputError) else type(error).__name__
    phase = next((note for note in getattr(error, "__notes__", ()) if note.startswith("in the phase")), None)
    return f"{kind}{f' {phase}' if phase else ''}. The run's own output has the message."
