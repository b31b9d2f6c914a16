"""What a specialist paid in auctions scales its next training."""

from pathlib import Path

from sqlalchemy import select

from ...core.files import read_record, write_record
from ...core.progress import notice
from ...core.records import Record
from ...core.settings.models import TrainSettings
from ...core.tables.routing import contestants
from ...serving.routing.auction import training_weight
from ..phases.phase import Cycle

_MOST_AUCTIONS = 10_000


class Transfers(Record):
    """What a cycle keeps in `transfers.json` when it first trains, so that a resumed run agrees."""

    until: float
    transfers: tuple[float, ...]


def weighted_settings(cycle: Cycle) -> TrainSettings:
    """The weight scales the step size. On every pair it would cancel, in the loss and again in AdamW."""
    settings = cycle.workspace.settings
    if cycle.workspace.store.field == "general":
        return settings.train
    paid = _transfers(cycle).transfers
    if (weight := training_weight(paid, settings.routing)) < 1:
        notice(f"Transfers in {len(paid):,} auctions give this training a weight of {weight:.3f}.")
    return settings.train.model_copy(update={"learning_rate": weight * settings.train.learning_rate})


def _transfers(cycle: Cycle) -> Transfers:
    """Each auction counts for one training."""
    if (path := _file(cycle, cycle.number)).exists():
        return read_record(path, Transfers)
    store, rows = cycle.workspace.store, contestants.c
    earlier = filter(Path.exists, (_file(cycle, old.number) for old, _ in cycle.earlier()))
    since, until = next((read_record(each, Transfers).until for each in earlier), 0), store.clock()
    query = select(rows.transfer).where(rows.field == store.field, rows.transfer.is_not(None))
    latest = query.where(rows.time > since, rows.time <= until).order_by(rows.time.desc())
    paid = store.rows(latest.limit(_MOST_AUCTIONS))
    write_record(path, found := Transfers(until=until, transfers=tuple(row["transfer"] for row in paid)))
    return found


def _file(cycle: Cycle, number: int) -> Path:
    return cycle.workspace.cycle_folder(number) / "transfers.json"
