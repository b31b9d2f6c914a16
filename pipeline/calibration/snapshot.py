"""A cycle's copy of what the calibrator knows. Labels keep coming, and a cycle's inputs must stand still."""

from pathlib import Path

from pydantic import Field

from ...core.files import read_record, write_record
from ...core.records import Record
from ...serving.calibration.labels import Labels
from ...serving.calibration.versions import Versions
from ..phases.phase import Cycle
from .own_logs import LOG


class Snapshot(Record):
    """What a cycle keeps in `calibrator.json`."""

    version: int = 0
    """Zero while the calibrator is not in use."""
    labels: dict[str, bool] = Field(default_factory=dict[str, bool])
    """Of the logs' records. Those of calls come with the cycle's copy of the traffic."""


def snapshot_of(cycle: Cycle) -> Snapshot:
    return read_record(_file(cycle), Snapshot) if _file(cycle).exists() else Snapshot()


def has_new_labels(cycle: Cycle) -> bool:
    return _present(cycle) != snapshot_of(cycle)


def take_snapshot(cycle: Cycle) -> None:
    if has_new_labels(cycle):
        write_record(_file(cycle), _present(cycle))


def _present(cycle: Cycle) -> Snapshot:
    store = cycle.workspace.store
    if not cycle.workspace.settings.calibrator.enabled:
        return Snapshot()
    return Snapshot(version=Versions(store).last_number(), labels=Labels(store).starting(LOG))


def _file(cycle: Cycle) -> Path:
    return cycle.workspace.cycle_folder(cycle.number) / "calibrator.json"
