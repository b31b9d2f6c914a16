"""A parent run for each cycle, a child run for each phase, and a registered version for each model."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run

from ...core.hashing import digest, path_digest
from ...core.records import ModelVersion
from ...core.store import CycleRecord, PhaseRecord
from ...data.readers.secrets import redact_text
from ..phases.phase import Cycle
from ..workspace import Workspace
from .contents import CONTENTS, Contents, Row
from .location import tracking_uri

_KEY = "verdigris.key"
_STATE = "verdigris.state"
_NOTE = "mlflow.note.content"


class Mirror:
    """Every run has a key made from what it shows, so syncing twice adds nothing."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._name = workspace, workspace.settings.tracking.name
        uri = tracking_uri(workspace)
        self._client = MlflowClient(uri, uri)
        self._experiment = self._open_experiment(uri)
        self._runs = {run.data.tags.get(_KEY): run for run in self._all_runs()}

    def sync(self, *, running: bool) -> None:
        cycles = self._workspace.store.cycles()
        for record in cycles:
            with suppress(FileNotFoundError):  # A cycle whose folder was deleted has nothing more to show.
                self._sync_cycle(record, running and record is cycles[-1])
        if cycles:
            serving, last = self._workspace.store.serving(), cycles[-1]
            blue = serving.version if serving else ModelVersion(base_hash=last.blue.base_hash)
            number = self._register(blue, self._runs[digest(last.number, last.time)].info.run_id)
            self._client.set_registered_model_alias(self._name, "blue", number)

    def _open_experiment(self, uri: str) -> str:
        client = self._client
        if not client.search_registered_models(f"name = '{self._name}'"):
            client.create_registered_model(self._name)
        if experiment := client.get_experiment_by_name(self._name):
            return experiment.experiment_id
        # Without a server, MLflow would put artifacts in whatever folder the command was run from.
        artifacts = (
            None if uri.startswith("http") else (self._workspace.root.resolve() / "artifacts").as_uri()
        )
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(self._name, artifacts, tags)

    def _all_runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _sync_cycle(self, record: CycleRecord, running: bool) -> None:
        client, store = self._client, self._workspace.store
        cycle, phases = Cycle(self._workspace, record.number, record.blue), store.phases(record.number)
        key = digest(record.number, record.time)
        state = digest(record, phases, running)
        if key not in self._runs:
            tags = {_KEY: key, "cycle": str(record.number), "blue": record.blue.name}
            self._runs[key] = client.create_run(
                self._experiment, int(record.time * 1000), tags, f"cycle {record.number}"
            )
            self._log_settings(self._runs[key].info.run_id)
        parent = self._runs[key]
        if parent.data.tags.get(_STATE) == state:
            return
        run_id = parent.info.run_id
        children = {
            name: self._child(cycle, run_id, name, phases[name]) for name in CONTENTS if name in phases
        }
        notes = [note for child in children.values() if (note := child.data.tags.get(_NOTE))]
        outcome = record.outcome or ("running" if running else "unfinished")
        if "gate" in children:
            self._log_metrics(
                run_id,
                {
                    name: {0: value}
                    for name, value in children["gate"].data.metrics.items()
                    if name != "seconds"
                },
            )
        if "train" in children:
            number = self._register(cycle.green, children["train"].info.run_id)
            client.set_model_version_tag(self._name, number, "outcome", outcome)
            client.set_registered_model_alias(self._name, "green", number)
        if running:
            client.update_run(run_id, "RUNNING")
        else:
            client.set_terminated(run_id)
        for tag, value in ((_NOTE, "\n\n".join(notes)), ("outcome", outcome), (_STATE, state)):
            client.set_tag(run_id, tag, value)
        parent.data.tags[_STATE] = state

    def _child(self, cycle: Cycle, parent: str, name: str, record: PhaseRecord) -> Run:
        client, key = self._client, digest(parent, name, record.inputs, record.outputs)
        if key in self._runs and self._runs[key].info.status == "FINISHED":
            return self._runs[key]
        if key in self._runs:  # Cut short while it was being logged.
            client.delete_run(self._runs[key].info.run_id)
        tags = {_KEY: key, "mlflow.parentRunId": parent, "cycle": str(cycle.number), "phase": name}
        started = int((time.time() - record.seconds) * 1000)
        run_id = client.create_run(self._experiment, started, tags, name).info.run_id
        self._log_settings(run_id)
        self._log_contents(run_id, CONTENTS[name](cycle))
        self._log_metrics(run_id, {"seconds": {0: record.seconds}})
        client.set_terminated(run_id)
        self._runs[key] = client.get_run(run_id)
        return self._runs[key]

    def _log_settings(self, run_id: str) -> None:
        # The tracking address may hold a password.
        settings = self._workspace.settings.model_dump(mode="json", exclude={"tracking"})
        self._client.log_dict(run_id, settings, "settings.yaml")
        del settings["fields"]
        self._client.log_batch(
            run_id, params=[Param(_safe(key), str(value)[:6000]) for key, value in _flat(settings)]
        )

    def _log_contents(self, run_id: str, contents: Contents) -> None:
        client = self._client
        self._log_metrics(
            run_id, {name: {0: value} for name, value in contents.metrics.items()} | contents.curves
        )
        for name, rows in contents.tables.items():
            if rows:
                client.log_table(run_id, _columns(rows), f"{name}.json")
        for path in contents.files:
            client.log_artifact(run_id, str(path))
        datasets = [
            Dataset(path.stem, path_digest(path)[:32], "local", json.dumps({"uri": str(path)}))
            for path in contents.datasets
        ]
        if datasets:
            client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
        if contents.note:
            client.set_tag(run_id, _NOTE, contents.note[:3500])

    def _log_metrics(self, run_id: str, curves: dict[str, dict[int, float]]) -> None:
        now = int(time.time() * 1000)
        points = [Metric(_safe(name), y, now, x) for name, curve in curves.items() for x, y in curve.items()]
        self._client.log_batch(run_id, points)  # The client splits this into batches of the allowed size.

    def _register(self, version: ModelVersion, run_id: str) -> str:
        """The registry's number for it. The bare base is registered too, so `blue` always resolves."""
        client = self._client
        if known := client.search_model_versions(
            f"name = '{self._name}' AND tags.version = '{version.name}'"
        ):
            return known[0].version
        client.log_dict(run_id, version.model_dump(), f"{version.name}/version.json")
        if version.adapter_hash:
            client.log_artifacts(run_id, str(self._workspace.adapter_folder(version)), version.name)
        source = f"{client.get_run(run_id).info.artifact_uri}/{version.name}"
        tags = {"version": version.name, "base_hash": version.base_hash}
        return client.create_model_version(self._name, source, run_id, tags).version


def _flat(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(child, (*path, str(key)))
    else:
        yield ".".join(path), value


def _safe(name: str) -> str:
    return re.sub(r"[^\w./-]+", "_", name)[:250]


def _columns(rows: list[Row]) -> dict[str, list[Any]]:
    """More people can read a tracking server than the logs, so secrets are taken out."""
    return {
        key: [redact_text(row[key])[0] if isinstance(row[key], str) else row[key] for row in rows]
        for key in rows[0]
    }
