"""Deleting stored calls, with every copy that the workspace and MLflow hold of them."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, false, select

from ..core.database import batches, compact, write_in_turns, writing
from ..core.files import write_text
from ..core.hashing import digest
from ..core.progress import notice, progress_bar
from ..core.store import CycleRecord, Store
from ..core.tables import metadata
from ..core.tables.agent import entries
from ..core.tables.cycles import assertions, cycles, events
from ..core.tables.live import interactions
from ..core.traffic import Traffic, stored_ids
from .gathering import gathered
from .phases.phase import Cycle
from .scrubbing import cycle_folders, scrub_copies
from .workspace import Workspace

_DAY = 86_400
_CALLS_IN_A_ROUND = 200_000
"""Their ids are in memory, and each round reads the cycles' files."""
_LONGEST_ANSWER_SECONDS = 60
_POLL_SECONDS = 0.1
_HEARD = "forgotten.txt"
"""The number of the last deletion in the audit trail that this workspace's files have followed."""
_ABOUT_A_CALL = [table for table in metadata.sorted_tables if "interaction" in table.c]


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
    store, unheard = workspace.store, _unheard_deletion(workspace)
    if not (unheard or store.rows(select(interactions.c.id).where(which).limit(1))):
        return Forgotten(0, [])
    count, changed = 0, set[int]()
    with workspace.locked(), progress_bar("Deleting calls") as advance:
        if unheard:
            if elsewhere := set(_deleted_elsewhere(workspace)):
                changed = scrub_copies(workspace, elsewhere, set())
            write_text(workspace.root / _HEARD, unheard)

        def delete_rows(connection: Connection, ids: list[str]) -> None:
            _delete_rows(connection, ids)
            advance(len(ids))

        for times in _rounds(store, which):
            without_files = _without_files(workspace, min(times.values()), expiry) - changed
            changed |= scrub_copies(workspace, set(times), without_files)
            write_in_turns(store.engine, times, delete_rows)
            count += len(times)
    if count:
        store.note("forget", f"{count:,} calls {reason}.", actor)
        erase_deleted(store)
    return Forgotten(count, sorted(changed))


def forget_memories(workspace: Workspace, user: str) -> None:
    """What the agent layer was told of a user from Python comes from no call."""
    with writing(workspace.store.engine) as connection:
        connection.execute(delete(entries).where(entries.c.owner == digest(user)))
    erase_deleted(workspace.store)


def forget_expired(workspace: Workspace, actor: str = "retention") -> Forgotten:
    """By whole days, so that the cycles' files are read once a day at most."""
    if (days := workspace.settings.traffic.retention_days) is None:
        return forget(workspace, false(), "", actor)  # Another machine may have deleted some.
    store, number = workspace.store, events.c.number
    cutoff = (store.clock() - days * _DAY) // _DAY * _DAY
    looks = store.paged(select(number).where(events.c.action == "status", events.c.time < cutoff), number)
    write_in_turns(
        store.engine,
        (look.number for look in looks),
        lambda connection, numbers: connection.execute(delete(events).where(number.in_(numbers))),
    )
    return forget(
        workspace, interactions.c.time < cutoff, f"were over {days:g} days old", actor, expiry=cutoff
    )


def wait_for_calls_in_flight(store: Store) -> None:
    """An answer that is still being written, such as a shadow copy, would be stored after the deletion."""
    traffic, asked, deadline = Traffic(store), store.clock(), time.monotonic() + _LONGEST_ANSWER_SECONDS
    with progress_bar("Waiting for answers that are under way"):
        while traffic.stored_until() < asked:
            if time.monotonic() > deadline:
                notice("A gateway is still answering an earlier request. Run this again once it has ended.")
                return
            time.sleep(_POLL_SECONDS)


def erase_deleted(store: Store) -> None:
    if not compact(store.engine):
        notice("Another program is reading the store, so deleted text stays in its log until that ends.")


def _rounds(store: Store, which: ColumnElement[bool]) -> Iterator[dict[str, float]]:
    """Times by id. Each round must be deleted before the next is asked for."""
    query = select(interactions.c.id, interactions.c.time).where(which).limit(_CALLS_IN_A_ROUND)
    while True:
        with store.engine.connect() as connection:
            times = {row.id: row.time for row in connection.execute(query)}
        if times:
            yield times
        if len(times) < _CALLS_IN_A_ROUND:
            return


def _delete_rows(connection: Connection, ids: list[str]) -> None:
    """In one transaction with the calls, so that whoever finds a call stored may still write about it."""
    connection.execute(delete(assertions).where(assertions.c.origin.in_([f"gateway {id}" for id in ids])))
    for table in _ABOUT_A_CALL:
        connection.execute(delete(table).where(table.c.interaction.in_(ids)))
    connection.execute(delete(interactions).where(interactions.c.id.in_(ids)))


def _unheard_deletion(workspace: Workspace) -> str | None:
    """Machines that share a database have folders of their own, which no other can clear."""
    if not (workspace.settings.database and cycle_folders(workspace)):
        return None
    if not (last := workspace.store.latest(events.c.action == "forget")):
        return None
    heard, number = workspace.root / _HEARD, str(last.number)
    return None if heard.exists() and heard.read_text(encoding="utf-8") == number else number


def _deleted_elsewhere(workspace: Workspace) -> Iterator[str]:
    store = workspace.store
    records = map(CycleRecord.model_validate, store.rows(select(cycles)))
    calls = (call for each in records for call in gathered(Cycle(workspace, each.number, each.blue)))
    for ids in batches(call.served.interaction.id for call in calls):
        with store.engine.connect() as connection:
            stored = stored_ids(connection, ids)
        yield from set(ids) - stored


def _without_files(workspace: Workspace, earliest: float, expiry: float) -> set[int]:
    """Cycles that may have copied a call this late, and whose folders were deleted. MLflow has theirs."""
    if workspace.settings.database and not cycle_folders(workspace):  # They run elsewhere.
        return set()
    numbers = set[int]()
    succeeded: dict[str, float] = {}  # A cycle copies traffic until the next of its field begins.
    for row in workspace.store.rows(select(cycles).order_by(cycles.c.number.desc())):
        may_hold = succeeded.get(row["field"], math.inf) >= earliest and row["time"] < expiry
        if may_hold and not workspace.cycle_folder(row["number"]).exists():
            numbers.add(row["number"])
        succeeded[row["field"]] = row["time"]
    return numbers
