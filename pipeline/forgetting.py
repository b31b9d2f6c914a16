"""Deleting stored calls, with every copy that the workspace and MLflow hold of them."""

import re
import shutil
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, select

from ..core.database import compact, writing
from ..core.files import read_record, staged, write_record
from ..core.tables import metadata
from ..core.tables.cycles import assertions, events
from ..core.tables.live import interactions
from ..data.pairs.report import AuditReport
from .phases.phase import CycleFiles
from .tracking.tracker import Tracker
from .workspace import Workspace

_DAY = 86_400
_IDS_AT_ONCE = 2000
# A copy has the call's id, and whatever was made from a call has it in its origin.
_MENTION = re.compile(r'(?:gateway |"id":")+([\w-]+)')


class Forgotten(NamedTuple):
    calls: int
    cycles: list[int]
    """Those whose files held a copy."""


def forget(workspace: Workspace, which: ColumnElement[bool], reason: str, actor: str) -> Forgotten:
    """The store's rows go last, so that a run that is cut short can be run again."""
    store = workspace.store
    ids = {row["id"] for row in store.rows(select(interactions.c.id).where(which))}
    if not ids:
        return Forgotten(0, [])
    with workspace.locked():
        shutil.rmtree(workspace.root / "replies", ignore_errors=True)  # Of a cycle that a budget stopped.
        folders = sorted(workspace.root.glob("cycles/[0-9]*"), key=lambda folder: int(folder.name))
        changed = [int(folder.name) for folder in folders if _scrub_cycle(folder, ids)]
        if changed:
            Tracker(workspace).refresh(changed)
        _delete_rows(workspace, ids)
    store.note("forget", f"{len(ids):,} calls {reason}.", actor)
    compact(store.engine)
    return Forgotten(len(ids), changed)


def forget_expired(workspace: Workspace, actor: str = "retention") -> Forgotten:
    """By whole days, so that the cycles' files are read once a day at most."""
    if (days := workspace.settings.traffic.retention_days) is None:
        return Forgotten(0, [])
    store = workspace.store
    cutoff = (store.clock() - days * _DAY) // _DAY * _DAY
    with writing(store.engine) as connection:
        connection.execute(delete(events).where(events.c.action == "status", events.c.time < cutoff))
    return forget(workspace, interactions.c.time < cutoff, f"were over {days:g} days old", actor)


def _mentions(text: str, ids: set[str]) -> bool:
    return not ids.isdisjoint(_MENTION.findall(text))


def _scrub_cycle(folder: Path, ids: set[str]) -> bool:
    changed = [_scrub_lines(path, ids) for path in folder.glob("*.jsonl")]
    if (audit := CycleFiles(folder).audit).exists():
        report = read_record(audit, AuditReport)
        left = tuple(pair for pair in report.dropped_pairs if not _mentions(pair.model_dump_json(), ids))
        if left != report.dropped_pairs:
            write_record(audit, report.model_copy(update={"dropped_pairs": left}))
            return True
    return any(changed)


def _scrub_lines(path: Path, ids: set[str]) -> bool:
    with path.open(encoding="utf-8") as lines:
        if not any(_mentions(line, ids) for line in lines):
            return False
        lines.seek(0)
        with staged(path) as draft, draft.open("w", encoding="utf-8") as kept:
            kept.writelines(line for line in lines if not _mentions(line, ids))
    return True


def _delete_rows(workspace: Workspace, ids: set[str]) -> None:
    """In short transactions, between which the gateway goes on writing."""
    about_a_call = [table for table in metadata.sorted_tables if "interaction" in table.c]
    waiting = iter(ids)
    while batch := list(islice(waiting, _IDS_AT_ONCE)):
        with writing(workspace.store.engine) as connection:
            origins = [f"gateway {id}" for id in batch]
            connection.execute(delete(assertions).where(assertions.c.origin.in_(origins)))
            for table in about_a_call:
                connection.execute(delete(table).where(table.c.interaction.in_(batch)))
            connection.execute(delete(interactions).where(interactions.c.id.in_(batch)))
