"""Writing to one run. Each step may be repeated after a kill, and then adds only what is missing."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag

from ...core.hashing import path_digest
from ..review.markdown import LONGEST_DESCRIPTION
from ..review.quoting import quote
from .contents import TEXT_FILES, Contents, Curves, Row

NOTE = "mlflow.note.content"
_LONGEST_CELL = 4000
_LONGEST_PARAM = 6000
_LONGEST_NAME = 250


class RunWriter:
    def __init__(self, client: MlflowClient, run: Run) -> None:
        self._client, self._run = client, run
        self.id: str = run.info.run_id
        self.tags: dict[str, str] = run.data.tags

    def tag(self, tags: Mapping[str, str]) -> None:
        changed = [RunTag(name, value) for name, value in tags.items() if self.tags.get(name) != value]
        if changed:
            self._client.log_batch(self.id, tags=changed)
        self.tags |= tags

    def settings(self, shown: Mapping[str, Any]) -> None:
        """Once: MLflow lets no parameter change."""
        if shown and not self._run.data.params:
            self.files({"settings.yaml": _as_yaml(json.dumps(shown))})
            values = _flat({section: value for section, value in shown.items() if section != "fields"})
            params = [Param(_safe(key), str(value)[:_LONGEST_PARAM]) for key, value in values]
            self._client.log_batch(self.id, params=params)

    def metrics(self, values: Mapping[str, float], curves: Curves | None = None) -> None:
        now, latest = int(time.time() * 1000), self._run.data.metrics
        points = [
            Metric(_safe(name), y, now, 0) for name, y in values.items() if latest.get(_safe(name)) != y
        ]
        for name, curve in (curves or {}).items():
            logged = self._client.get_metric_history(self.id, name) if name in latest else []
            known = {(point.step, point.value) for point in logged}
            points += [Metric(name, y, now, x) for x, y in curve.items() if (x, y) not in known]
        self._client.log_batch(self.id, points)  # The client splits this into batches of the allowed size.

    def contents(self, contents: Contents) -> None:
        self.metrics(contents.metrics, contents.curves)
        tables = [
            {"path": name, "type": "table"}
            for name in self._texts(contents)
            if Path(name).stem in contents.tables
        ]
        datasets = [
            DatasetInput(Dataset(path.stem, path_digest(path)[:32], "local", json.dumps({"uri": str(path)})))
            for path in filter(Path.exists, contents.datasets)
        ]
        if datasets:
            self._client.log_inputs(self.id, datasets)
        # The first is how MLflow knows to show a file as a table.
        tags = {
            "mlflow.loggedArtifacts": json.dumps(tables) if tables else "",
            NOTE: contents.note[:LONGEST_DESCRIPTION],
        }
        self.tag({name: value for name, value in tags.items() if value})

    def replace_texts(self, contents: Contents) -> None:
        """What `contents` no longer has is emptied: writing needs no right that logging did not."""
        written = self._texts(contents)
        stale = {file.path for file in self._client.list_artifacts(self.id)} & (TEXT_FILES - set(written))
        self.files({name: _table([]) if name.endswith(".json") else "" for name in stale})

    def files(self, texts: Mapping[str, str]) -> None:
        if not texts:
            return
        with TemporaryDirectory() as scratch:
            for name, text in texts.items():
                (path := Path(scratch, name)).parent.mkdir(exist_ok=True)
                path.write_text(text, encoding="utf-8")
            self._client.log_artifacts(self.id, scratch)

    def _texts(self, contents: Contents) -> list[str]:
        # `log_table` would append to what is there.
        tables = {f"{name}.json": _table(rows) for name, rows in contents.tables.items() if rows}
        self.files(tables)
        for path in (files := list(filter(Path.exists, contents.files))):
            self._client.log_artifact(self.id, str(path))
        return [*tables, *(path.name for path in files)]


def _table(rows: list[Row]) -> str:
    cells = [
        [quote(cell, _LONGEST_CELL) if isinstance(cell, str | list) else cell for cell in row.values()]
        for row in rows
    ]
    return json.dumps({"columns": list(rows[0]) if rows else [], "data": cells})


@lru_cache(maxsize=2)
def _as_yaml(settings: str) -> str:
    """Each of a cycle's runs gets the same, and writing YAML is slow."""
    return yaml.safe_dump(json.loads(settings), allow_unicode=True, sort_keys=False)


def _flat(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(child, (*path, str(key)))
    else:
        yield ".".join(path), value


def _safe(name: str) -> str:
    """MLflow refuses most signs, and any name that would change if it were read as a path."""
    parts = re.sub(r"[^\w./-]+", "_", name)[:_LONGEST_NAME].split("/")
    return "/".join(part for part in parts if part.strip("."))
