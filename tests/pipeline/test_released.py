"""Workspaces that releases wrote (see released/write.py), opened in another folder by today's code."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import func, select

from verdigris.core.decisions import GateDecision, RolloutState
from verdigris.core.formats import FORMAT, stored_format
from verdigris.core.live import Logged
from verdigris.core.records import CheckedInteraction, Interaction, ItemResult, ModelVersion
from verdigris.core.settings.loading import load_settings
from verdigris.core.tables import metadata
from verdigris.data.pairs.report import AuditReport
from verdigris.data.readers.preferences import read_pairs
from verdigris.inference.adapter_files import Lineage
from verdigris.pipeline.calibration.snapshot import Snapshot
from verdigris.pipeline.curiosity import Subjects
from verdigris.pipeline.gathering import _Mark
from verdigris.pipeline.heritage import Start
from verdigris.pipeline.phases.phase import DrawnProblems
from verdigris.pipeline.review.fit import Fit
from verdigris.pipeline.review.history import histories
from verdigris.pipeline.runner import PHASES, is_intact
from verdigris.pipeline.tracking.tracker import Tracker
from verdigris.pipeline.unattended.facts import Diary
from verdigris.pipeline.unattended.triggers import Trigger
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion.baseline import _Seal
from verdigris.training.report import TrainingReport

from .released.readings import read, verdigris

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))
RECORDS = {
    "*.seal.json": _Seal,
    "answers.jsonl": Interaction,
    "audit.json": AuditReport,
    "baselines/*.jsonl": ItemResult,
    "blue.jsonl": ItemResult,
    "calibrator.json": Snapshot,
    "decision.json": GateDecision,
    "exam.json": DrawnProblems,
    "fit.json": Fit,
    "gateway.jsonl": Logged,
    "gathered.json": _Mark,
    "green.json": ModelVersion,
    "green.jsonl": ItemResult,
    "rollout.jsonl": RolloutState,
    "schedule.json": Diary,
    "start.json": Start,
    "subjects.json": Subjects,
    "traffic.jsonl": CheckedInteraction,
    "training.json": TrainingReport,
    "trigger.json": Trigger,
    "verdicts.jsonl": CheckedInteraction,
    "verdigris.json": Lineage,
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def released(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    configure(model={"base": "model", "device": "cpu"})


def configure(**changes):
    file = Path("verdigris.yaml")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_holds(now, then, place):
    """Today's may have further keys."""
    if isinstance(then, dict):
        for key in then:
            assert key in now, f"{place} has lost {key}"
            order = sorted if key == "verified" else lambda value: value
            assert_holds(order(now[key]), order(then[key]), f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}.{number}")
    else:
        assert now == (pytest.approx(then, rel=0, abs=1e-5) if isinstance(then, float) else then), place


def rows(file, query):
    with closing(sqlite3.connect(f"work/{file}")) as database:
        return database.execute(query).fetchall()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_store_says_what_its_writer_said(released, database, request):
    if database == "postgres":
        configure(database=request.getfixturevalue("postgres_url"))
    tables = {name for (name,) in rows("state.db", "SELECT name FROM sqlite_master WHERE type = 'table'")}
    tables -= {"alembic_version", "sqlite_sequence"}
    counts = {name: rows("state.db", f"SELECT count(*) FROM {name}")[0][0] for name in tables}
    store = Workspace(load_settings(None)).store
    for name, count in counts.items():
        assert store.rows(select(func.count().label("n")).select_from(metadata.tables[name])) == [
            {"n": count}
        ]
    reported = json.loads(Path("reported.json").read_text())
    for name, then in reported["readings"].items():
        assert_holds(read(name, reported["time"]), then, name)
    assert stored_format(Path("work")) == FORMAT


def stored_and_read(path):
    texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    stored = [json.loads(text) for text in texts]
    if path.name == "pairs.jsonl":
        return [json.loads(row.pop("details")) | row for row in stored], read_pairs([path])
    kinds = [kind for pattern, kind in RECORDS.items() if path.match(pattern)]
    assert kinds, f"Add {path.name} to RECORDS."
    return stored, map(kinds[0].model_validate_json, texts)


def assert_every_file_is_read_whole():
    files = [
        path
        for pattern in ("*.json", "*.jsonl")
        for path in Path("work").rglob(pattern)
        if "artifacts" not in path.parts and path.name not in ("adapter_config.json", "format.json")
    ]
    assert len(files) > 10
    for path in files:
        stored, records = stored_and_read(path)
        assert_holds([record.model_dump(mode="json") for record in records], stored, str(path))


def test_every_file_is_read_whole(released):
    assert_every_file_is_read_whole()
    workspace = Workspace(load_settings(None))
    for past in (past for history in histories(workspace) for past in history):
        assert past.phases and all(is_intact(past.cycle, PHASES[name]) for name in past.phases)
        assert "train" not in past.phases or workspace.verified_adapter(past.green)


def test_a_further_cycle_and_a_rollback_work_and_reach_mlflow(released, monkeypatch):
    def status():
        return json.loads(verdigris("status", "--json"))

    tracked = {run for (run,) in rows("mlflow.db", "SELECT run_uuid FROM runs")}
    with_files, before = [path.name for path in Path("work/artifacts").iterdir()], status()
    with monkeypatch.context() as patch:  # One sync in the end does the work of a dozen.
        patch.setattr(Tracker, "sync", lambda *_, **__: False)
        if before["rollouts"]:
            verdigris("rollback")
        verdigris("cycle", "--new", "--set=seed=2", "--set=rollout.traffic=replay")
    after = status()
    assert after["cycles"][-1]["outcome"] == "promoted" and after["cycles"][-1]["blue"] == before["blue"]
    assert after["blue"] != before["blue"]
    assert_every_file_is_read_whole()  # So that a new kind of file is in RECORDS before its release.
    verdigris("rollback")
    assert status()["adapter"] == before["adapter"] is not None

    from mlflow import MlflowClient

    uri = f"sqlite:///{Path('work/mlflow.db').resolve()}"
    client, here = MlflowClient(uri, uri), Path("work/artifacts").resolve()
    runs = client.search_runs([client.get_experiment_by_name("verdigris").experiment_id])
    assert tracked < {run.info.run_id for run in runs}
    assert all(run.info.artifact_uri.startswith(here.as_uri()) for run in runs)
    assert all(client.list_artifacts(run) for run in with_files) and with_files
    versions = {each.tags["version"]: each for each in client.search_model_versions()}
    for name in (before["blue"], after["blue"]):
        folder = client.get_model_version_download_uri("verdigris", versions[name].version)
        assert Path(folder.removeprefix("file://"), "adapter_model.safetensors").is_file()
    assert client.get_model_version_by_alias("verdigris", "blue").tags["version"] == before["blue"]
