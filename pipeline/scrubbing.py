"""Taking the copies of deleted calls out of the cycles' files and MLflow."""

import re
import shutil
from collections.abc import Set
from pathlib import Path

from ..core.files import discard, read_record, staged, write_record
from ..data.pairs.report import AuditReport
from .gathering import GATHERED
from .phases.phase import CycleFiles
from .tracking.tracker import Tracker
from .workspace import Workspace

_SCRUBBED = ".scrubbed"
"""In a cycle's folder until MLflow has been told. A second run would find nothing left to change."""
# A copy has the call's id, and whatever was made from a call has it in its origin. One pattern for both
# would have no fixed start, and be several times slower.
_MENTIONS = (re.compile(r'"id":"([\w-]+)'), re.compile(r"gateway (?=([\w-]+))"))


def cycle_folders(workspace: Workspace) -> list[Path]:
    return list(workspace.root.glob("cycles/[0-9]*"))


def scrub_copies(workspace: Workspace, ids: Set[str], without_files: Set[int]) -> set[int]:
    """Call it under the lock. Returns the cycles that changed: those `without_files` lose all their texts."""
    shutil.rmtree(workspace.root / "replies", ignore_errors=True)  # Of a cycle that a budget stopped.
    for leftover in workspace.leftovers():
        discard(leftover)
    for folder in cycle_folders(workspace):
        for path in folder.glob("*.jsonl"):
            if path.name != GATHERED:
                _scrub_lines(path, ids)
        _scrub_audit(CycleFiles(folder).audit, ids)
    # Last: after a run that is cut short, only these can say which calls another machine has deleted.
    for path in workspace.root.glob(f"cycles/[0-9]*/{GATHERED}"):
        _scrub_lines(path, ids)
    marks = list(workspace.root.glob(f"cycles/[0-9]*/{_SCRUBBED}"))
    if changed := {*without_files, *(int(mark.parent.name) for mark in marks)}:
        Tracker(workspace).refresh(sorted(changed))
    for mark in marks:
        mark.unlink()
    return changed


def _mentions(text: str, ids: Set[str]) -> bool:
    by_id, by_origin = _MENTIONS
    return not (ids.isdisjoint(by_id.findall(text)) and ids.isdisjoint(by_origin.findall(text)))


def _scrub_lines(path: Path, ids: Set[str]) -> None:
    with path.open(encoding="utf-8") as lines:
        if any(_mentions(line, ids) for line in lines):
            path.with_name(_SCRUBBED).touch()
            lines.seek(0)
            with staged(path) as draft, draft.open("w", encoding="utf-8") as kept:
                kept.writelines(line for line in lines if not _mentions(line, ids))


def _scrub_audit(path: Path, ids: Set[str]) -> None:
    if path.exists():
        report = read_record(path, AuditReport)
        left = tuple(pair for pair in report.dropped_pairs if not _mentions(pair.model_dump_json(), ids))
        if left != report.dropped_pairs:
            path.with_name(_SCRUBBED).touch()
            write_record(path, report.model_copy(update={"dropped_pairs": left}))
