"""Frees the weights that nothing can serve or resume from, and what killed runs left behind."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from ...core.files import discard
from ...core.prompts import weights_of
from ...core.rollouts import Rollouts
from ...core.tables.cycles import cycles, deployments
from ...inference.adapter_files import WEIGHTS
from ..phases.phase import Cycle, CycleFiles
from ..workspace import Workspace
from .meter import REPLIES


class Waste(NamedTuple):
    kind: str
    path: Path
    size: int


def clean(workspace: Workspace, actor: str, *, dry_run: bool) -> list[Waste]:
    """What was removed, or would be."""
    if not workspace.exists:
        return []
    with workspace.locked():
        waste = [Waste(kind, path, _size(path)) for kind, path in _unwanted(workspace)]
        if waste and not dry_run:
            for kind, path, _ in waste:
                remove = discard if kind == "leftover" else shutil.rmtree if path.is_dir() else Path.unlink
                remove(path)
            freed = sum(each.size for each in waste)
            workspace.store.note("clean", f"Freed {freed:,} bytes in {len(waste):,} places.", actor)
    return waste


def _unwanted(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    root, store = workspace.root, workspace.store
    yield from (("leftover", path) for path in workspace.leftovers())
    fields = {row["field"] for row in store.rows(select(cycles.c.field).union(select(deployments.c.field)))}
    if not fields:  # A store that knows no cycle is not the one that these adapters belong to.
        return
    needed = _needed(workspace, fields)
    # The weights alone: the small files beside them are the record of the cycle, which reports read.
    for kind, folder in (("adapter", "adapters"), ("MLflow's copy", "artifacts")):
        for weights in sorted((root / folder).rglob(f"adapter-*/{WEIGHTS}")):
            is_leftover = any(part.startswith(".") for part in weights.relative_to(root).parts)
            if weights.parent.name not in needed and not is_leftover:
                yield kind, weights
    resumable = False
    for field in sorted(fields):
        records = store.of_field(field).cycles()
        for record in records:
            if record is records[-1] and record.outcome is None:
                resumable = True
            else:
                draft = CycleFiles(workspace.cycle_folder(record.number)).draft_adapter
                yield from (
                    ("checkpoint", path) for path in (draft, draft.with_suffix(".resume")) if path.exists()
                )
    if (root / REPLIES).exists() and not resumable:
        yield "checkpoint", root / REPLIES


def _needed(workspace: Workspace, fields: set[str]) -> set[str]:
    # Rollouts are read first: the gateway may promote one meanwhile, and it is then found standing.
    active = Rollouts(workspace.store).active().values()
    versions = [side for rollout in active for side in (rollout.blue, rollout.green)]
    for store in map(workspace.store.of_field, fields):
        versions += [deployment.version for deployment in store.standing()]
        records = store.cycles()
        for record in records:
            # The last may be tried again with other gate settings, and its diagnosis may be asked for.
            if record.outcome in (None, "rolling_out") or record is records[-1]:
                cycle = Cycle(workspace, record.number, record.blue)
                versions += [cycle.blue, *([cycle.green] if cycle.files.green_version.exists() else [])]
    return {name for version in versions for name in (version.name, weights_of(version).name)}


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
