"""Workspaces that earlier releases wrote, each after one promoted cycle of the tiny model."""

import json
import tarfile
from pathlib import Path

import pytest

from verdigris.core.files import read_records
from verdigris.core.records import CheckedInteraction
from verdigris.core.settings.root import Settings
from verdigris.data.readers.preferences import read_pairs
from verdigris.pipeline.phases.gate import gate_decision
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.phases.rollout import rollout_states
from verdigris.pipeline.runner import PHASES, is_intact
from verdigris.pipeline.workspace import Workspace


@pytest.mark.parametrize("release", ["0.1.0"])
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_released_workspace_opens_whole(release, database, verdigris, tmp_path, request):
    with tarfile.open(Path(__file__).with_name("released") / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    given = {
        "workspace": "work",
        "database": request.getfixturevalue("postgres_url") if database == "postgres" else None,
    }
    Path("verdigris.yaml").write_text(json.dumps(given))

    workspace = Workspace(Settings.model_validate(given))
    (record,) = workspace.store.cycles()
    cycle = Cycle(workspace, record.number, record.blue)
    assert record.outcome == "promoted" and workspace.store.serving().version == cycle.green
    assert (
        json.loads(verdigris("status", "--json").out)["blue"] == workspace.verified_adapter(cycle.green).name
    )
    assert all(
        is_intact(cycle, PHASES[name]) for name in ("collect", "check", "pairs", "train", "gate", "rollout")
    )
    assert len(list(read_records(cycle.files.verdicts, CheckedInteraction))) == 73
    assert len(list(read_pairs([cycle.files.pairs]))) == 22
    assert (gate_decision(cycle).decision, rollout_states(cycle)[-1].phase) == ("promote", "promoted")

    assert verdigris("report", "--out", "page.html").status == 0
    assert cycle.green.name in Path("page.html").read_text()
    assert workspace.store.roll_back("").version == cycle.green and workspace.store.serving() is None
