"""Which version serves, and what each cycle came to."""

import json
from datetime import datetime
from typing import Any

from ..core.records import ModelVersion
from .display import stdout
from .workspace import Workspace

_CYCLES_SHOWN = 10


def status(workspace: Workspace) -> dict[str, Any]:
    """Reads the store alone, and creates nothing."""
    cycles = workspace.store.cycles() if workspace.exists else []
    serving = workspace.store.serving() if cycles else None
    blue = (
        serving.version if serving else ModelVersion(base_hash=cycles[-1].blue.base_hash) if cycles else None
    )
    return {
        "workspace": str(workspace.root),
        "base": cycles[-1].base if cycles else None,
        "blue": blue and blue.name,
        "adapter": serving and str(workspace.adapter_folder(serving.version).resolve()),
        "cycles": [
            {
                "number": cycle.number,
                "time": cycle.time,
                "blue": cycle.blue.name,
                "verified": list(workspace.store.phases(cycle.number)),
                "outcome": cycle.outcome,
            }
            for cycle in cycles
        ],
        "deployments": [
            deployment.model_dump() | {"version": deployment.version.name}
            for deployment in (workspace.store.deployments() if cycles else [])
        ],
    }


def show_status(workspace: Workspace, *, as_json: bool) -> None:
    found = status(workspace)
    if as_json:
        print(json.dumps(found))
        return
    if not found["cycles"]:
        stdout.print(f"No cycle has run in {workspace.root}. Start one with `verdigris cycle`.")
        return
    stdout.print(f"BLUE is {found['blue']}", style="bold blue")
    stdout.print(f"  base     {found['base']}\n  adapter  {found['adapter'] or 'none'}")
    for cycle in found["cycles"][-_CYCLES_SHOWN:]:
        unfinished = f"unfinished (verified: {', '.join(cycle['verified']) or 'nothing'})"
        outcome = (cycle["outcome"] or unfinished).replace("_", " ")
        stdout.print(f"{_when(cycle['time'])}  cycle {cycle['number']}: {outcome}")
    for change in found["deployments"][-_CYCLES_SHOWN:]:
        stdout.print(f"{_when(change['time'])}  {change['action']} {change['version']}: {change['reason']}")


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
