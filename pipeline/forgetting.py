"""Deleting stored calls, with every copy that the workspace and MLflow hold of them."""

import math
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, false, func, select

from ..core.database import compact, writing
from ..core.files import discard, read_record, staged, write_record, write_text
from ..core.hashing import digest
from ..core.store import CycleRecord
from ..core.tables import metadata
from ..core.tables.agent import entries
from ..core.tables.cycles import assertions, cycles, events
from ..core.tables.live import interactions
from ..data.pairs.report import AuditReport
from .gathering import gathered
from .phases.phase import Cycle, CycleFiles
from .tracking.tracker import Tracker
from .workspace import Workspace

_DAY = 86_400
_IDS_AT_ONCE = 2000
_SCRUBBED = ".scrubbed"
"""In a cycle's folder until MLflow has been told. A second run would find nothing left to change."""
_HEARD = "forgotten.txt"
"""The number of the last deletion in the audit trail that this workspace's files have followed."""
# A copy has the call's id, and whatever was made from a call has it in its origin.
_MENTION = re.compile(r'(?:gateway |"id":")+([\w-]+)')


class Forgotten(NamedTuple):
    calls: int
    cycles: list[int]
    """Those whose files held a copy."""


def forget(
    workspace: Workspace, which: ColumnElement[bool], reason: str, actor: str, *, expiry: float = math.inf
) -> Forgotten:
    """The store's rows go last, so that a run that is cut short can be run again.

    Of cycles whose files are gone, only those that began before `expiry` lose their texts in MLflow.
    """
    store = workspace.store
    times = {row["id"]: row["time"] for row in store.rows(select(*interactions.c["id", "time"]).where(which))}
    unheard = _unheard_deletion(workspace)
    if not (times or unheard):
        return Forgotten(0, [])
    with workspace.locked():
        ids = times.keys() | (_deleted_elsewhere(workspace) if unheard else set[str]())
        changed = _scrub_copies(workspace, ids, _without_files(workspace, times, expiry)) if ids else []
        if unheard:
            write_text(workspace.root / _HEARD, unheard)
        _delete_rows(workspace, set(times))
    if times:
        store.note("forget", f"{len(times):,} calls {reason}.", actor)
        compact(store.engine)
    return Forgotten(len(times), changed)


def forget_memories(workspace: Workspace, user: str) -> None:
    """What the agent layer was told of a user from Python comes from no call."""
    with writing(workspace.store.engine) as connection:
        connection.execute(delete(entries).where(entries.c.owner == digest(user)))
    compact(workspace.store.engine)


def forget_expired(workspace: Workspace, actor: str = "retention") -> Forgotten:
    """By whole days, so that the cycles' files are read once a day at most."""
    if (days := workspace.settings.traffic.retention_days) is None:
        return forget(workspace, false(), "", actor)  # Another machine may have deleted some.
    store = workspace.store
    cutoff = (store.clock() - days * _DAY) // _DAY * _DAY
    with writing(store.engine) as connection:
        connection.execute(delete(events).where(events.c.action == "status", events.c.time < cutoff))
    return forget(
        workspace, interactions.c.time < cutoff, f"were over {days:g} days old", actor, expiry=cutoff
    )


def _unheard_deletion(workspace: Workspace) -> str | None:
    """Machines that share a database have folders of their own, which no other can clear."""
    if not (workspace.settings.database and _folders(workspace)):
        return None
    (last,) = workspace.store.rows(
        select(func.max(events.c.number).label("number")).where(events.c.action == "forget")
    )
    heard, number = workspace.root / _HEARD, last["number"] and str(last["number"])
    return None if heard.exists() and heard.read_text(encoding="utf-8") == number else number


def _deleted_elsewhere(workspace: Workspace) -> set[str]:
    store = workspace.store
    records = map(CycleRecord.model_validate, store.rows(select(cycles)))
    calls = (call for each in records for call in gathered(Cycle(workspace, each.number, each.blue)))
    ids = {call.served.interaction.id for call in calls}
    for batch in _batches(set(ids)):
        ids -= {
            row["id"] for row in store.rows(select(interactions.c.id).where(interactions.c.id.in_(batch)))
        }
    return ids


def _without_files(workspace: Workspace, times: dict[str, float], expiry: float) -> set[int]:
    """Cycles that may have copied these calls, and whose folders were deleted. MLflow still has theirs."""
    if not times or (workspace.settings.database and not _folders(workspace)):  # They run elsewhere.
        return set()
    earliest, numbers = min(times.values()), set[int]()
    succeeded: dict[str, float] = {}  # A cycle copies traffic until the next of its field begins.
    for row in workspace.store.rows(select(cycles).order_by(cycles.c.number.desc())):
        may_hold = succeeded.get(row["field"], math.inf) >= earliest and row["time"] < expiry
        if may_hold and not workspace.cycle_folder(row["number"]).exists():
            numbers.add(row["number"])
        succeeded[row["field"]] = row["time"]
    return numbers


def _folders(workspace: Workspace) -> list[Path]:
    return list(workspace.root.glob("cycles/[0-9]*"))


def _scrub_copies(workspace: Workspace, ids: set[str], without_files: set[int]) -> list[int]:
    shutil.rmtree(workspace.root / "replies", ignore_errors=True)  # Of a cycle that a budget stopped.
    for leftover in workspace.leftovers():
        discard(leftover)
    for folder in _folders(workspace):
        _scrub_cycle(folder, ids)
    marks = list(workspace.root.glob(f"cycles/[0-9]*/{_SCRUBBED}"))
    if changed := sorted(without_files | {int(mark.parent.name) for mark in marks}):
        Tracker(workspace).refresh(changed)
    for mark in marks:
        mark.unlink()
    return changed


def _batches(ids: set[str]) -> Iterator[list[str]]:
    waiting = iter(ids)
    while batch := list(islice(waiting, _IDS_AT_ONCE)):
        yield batch


def _mentions(text: str, ids: set[str]) -> bool:
    return not ids.isdisjoint(_MENTION.findall(text))


def _scrub_cycle(folder: Path, ids: set[str]) -> None:
    for path in folder.glob("*.jsonl"):
        _scrub_lines(path, ids)
    if (audit := CycleFiles(folder).audit).exists():
        report = read_record(audit, AuditReport)
        left = tuple(pair for pair in report.dropped_pairs if not _mentions(pair.model_dump_json(), ids))
        if left != report.dropped_pairs:
            (folder / _SCRUBBED).touch()
            write_record(audit, report.model_copy(update={"dropped_pairs": left}))


def _scrub_lines(path: Path, ids: set[str]) -> None:
    with path.open(encoding="utf-8") as lines:
        if any(_mentions(line, ids) for line in lines):
            path.with_name(_SCRUBBED).touch()
            lines.seek(0)
            with staged(path) as draft, draft.open("w", encoding="utf-8") as kept:
                kept.writelines(line for line in lines if not _mentions(line, ids))


def _delete_rows(workspace: Workspace, ids: set[str]) -> None:
    """In short transactions, between which the gateway goes on writing."""
    about_a_call = [table for table in metadata.sorted_tables if "interaction" in table.c]
    for batch in _batches(ids):
        with writing(workspace.store.engine) as connection:
            origins = [f"gateway {id}" for id in batch]
            connection.execute(delete(assertions).where(assertions.c.origin.in_(origins)))
            for table in about_a_call:
                connection.execute(delete(table).where(table.c.interaction.in_(batch)))
            connection.execute(delete(interactions).where(interactions.c.id.in_(batch)))
