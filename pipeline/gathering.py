"""A cycle's copy of the gateway's traffic. Traffic never stands still, and a cycle's inputs must."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sqlalchemy import ColumnElement, select

from ..core.database import batches
from ..core.files import read_record, read_records, write_record, write_records
from ..core.live import Logged
from ..core.progress import counted, notice
from ..core.prompts import proposals
from ..core.records import Record
from ..core.store import Store
from ..core.tables.live import interactions
from ..core.traffic import Traffic
from .calibration.snapshot import has_new_labels, take_snapshot
from .phases.phase import Cycle

GATHERED = "gateway.jsonl"


class _Mark(Record):
    until: float


def gathered_file(cycle: Cycle) -> Path:
    return cycle.workspace.cycle_folder(cycle.number) / GATHERED


def gathered(cycle: Cycle) -> Iterator[Logged]:
    if gathered_file(cycle).exists():
        yield from read_records(gathered_file(cycle), Logged)


def has_new_traffic(cycle: Cycle) -> bool:
    """Or new labels, which change what the old traffic teaches."""
    return _has_new_calls(cycle) or has_new_labels(cycle)


def _has_new_calls(cycle: Cycle) -> bool:
    store = cycle.workspace.store
    return bool(store.rows(select(interactions.c.number).where(*_own_since(store, _mark(cycle))).limit(1)))


def _own_since(store: Store, time: float) -> list[ColumnElement[bool]]:
    """Another field's traffic must not start a specialist's cycle."""
    own = [] if store.field == "general" else [interactions.c.field == store.field]
    return [interactions.c.changed > time, *own]


def gather(cycle: Cycle) -> None:
    """What was said or given feedback since BLUE's own cycle looked. Calls with media are left out."""
    store = cycle.workspace.store
    take_snapshot(cycle)
    if not _has_new_calls(cycle):
        return
    prompts, traffic = proposals(store), Traffic(store)
    standing = [each for each in store.standing() if each.cycle not in prompts]  # A prompt read no call.
    since = _mark(Cycle(cycle.workspace, standing[-1].cycle, cycle.blue)) if standing else 0
    # A call is stamped before it is committed, so one that is still on its way may be older than the last.
    until = min(traffic.stored_until(), traffic.last_change() or 0)
    numbers = _chosen(store, since, cycle.workspace.settings.traffic.calls_per_cycle)
    calls = (call for batch in batches(numbers) for call in traffic.read(interactions.c.number.in_(batch)))
    texts = (call for call in calls if not call.served.has_media)
    write_records(gathered_file(cycle), counted(texts, "Copying calls"))
    write_record(_mark_file(cycle), _Mark(until=until))


def _chosen(store: Store, since: float, most: int) -> list[int]:
    """The latest, in the order of storing. Calls with feedback are rare and telling, and get up to half."""
    columns = interactions.c
    query = select(columns.number).where(*_own_since(store, since)).order_by(columns.changed.desc())
    with store.engine.connect() as connection:
        latest = connection.scalars(query.limit(most + 1)).all()
        if len(latest) <= most:
            return sorted(latest)
        told = connection.scalars(query.where(columns.feedback.is_not(None)).limit(most // 2)).all()
    notice(f"The cycle takes the latest {most:,} of the stored calls (traffic.calls_per_cycle).")
    return sorted(islice(dict.fromkeys([*told, *latest]), most))


def _mark(cycle: Cycle) -> float:
    return read_record(_mark_file(cycle), _Mark).until if _mark_file(cycle).exists() else 0


def _mark_file(cycle: Cycle) -> Path:
    return gathered_file(cycle).with_name("gathered.json")
