"""The routing benchmark's models, trained by `verdigris cycle` where they are lacking."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from verdigris.core.files import read_record
from verdigris.core.hashing import digest
from verdigris.core.records import ModelVersion
from verdigris.data.pairs.report import AuditReport
from verdigris.pipeline.commands import routing
from verdigris.pipeline.commands.options import DEMO, settings_from
from verdigris.pipeline.phases.gate import gate_decision
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.workspace import Workspace

FIELDS = ("mathematics", "software_engineering")
_FINAL = ("suites.0.final=60", "suites.1.final=60")
_SPECIALISTS = f"routing.specialists=[{','.join(FIELDS)}]"
_SERVING = ("suites.0.final=45", "suites.1.final=45", "routing.wait_seconds=600")


def specialist(root: Path, field: str, most_cycles: int) -> Cycle:
    return _trained([f"workspace={root / 'specialists'}", _SPECIALISTS], field, most_cycles)


def on_both_fields(root: Path, specialists: Sequence[Cycle]) -> Cycle:
    """One cycle on exactly the pairs that the specialists were trained on."""
    files = json.dumps([str(cycle.files.pairs) for cycle in specialists])
    folder = root / f"both-{digest([cycle.green for cycle in specialists])[:8]}"
    only_pairs = [f"pairs.files={files}", "suites.0.collect=0", "suites.1.collect=0"]
    return _trained([f"workspace={folder}", *only_pairs], "general", 1)


def _trained(own: Sequence[str], field: str, most_cycles: int) -> Cycle:
    """The cycle that was promoted, or else the last."""
    overrides = [*_FINAL, *own]
    workspace = Workspace(settings_from(DEMO, overrides), field)
    command = [
        sys.executable,
        "-m",
        "verdigris.pipeline.cli",
        "cycle",
        f"--config={DEMO}",
        f"--field={field}",
    ]
    while True:
        cycles = workspace.store.cycles()
        interrupted = bool(cycles) and cycles[-1].outcome is None
        if workspace.store.standing() or (len(cycles) >= most_cycles and not interrupted):
            return Cycle(workspace, cycles[-1].number, cycles[-1].blue)
        options = ["--force" if interrupted else "--new", *(f"--set={each}" for each in overrides)]
        if subprocess.run([*command, *options], stdout=sys.stderr, check=False).returncode not in (0, 3, 4):
            raise SystemExit(f"The cycle of {field} failed.")


def describe(cycle: Cycle) -> dict[str, Any]:
    cycles = cycle.workspace.store.cycles()
    return {
        "cycles": [each.outcome for each in cycles],
        "gate": gate_decision(cycle).decision,
        "pairs": read_record(cycle.files.audit, AuditReport).kept,
    }


def staged(root: Path, greens: Mapping[str, Cycle]) -> Workspace:
    """A workspace apart, with a fitted router, where these GREENs serve whatever their cycles came to."""
    folder = root / f"stage-{digest({field: cycle.green for field, cycle in greens.items()})[:8]}"
    overrides = [*_FINAL, *_SERVING, _SPECIALISTS, f"workspace={folder}"]
    workspace = Workspace(settings_from(DEMO, overrides))
    for field, cycle in greens.items():
        store, link = workspace.store.of_field(field), workspace.adapter_folder(cycle.green)
        if not store.standing():
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(cycle.workspace.adapter_folder(cycle.green).resolve())
            base = ModelVersion(base_hash=cycle.green.base_hash)
            number = store.begin_cycle(workspace.checkpoint.name, base).number
            store.promote(number, base, cycle.green, "For the benchmark.")
    routing.fit(confidence=not (folder / "calibrated").exists(), config=DEMO, overrides=overrides)
    (folder / "calibrated").touch()
    return workspace
