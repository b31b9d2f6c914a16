"""A registered version for each model, which leads back to its cycle, its pairs and the version before it."""

import re

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion as Registered

from ...core.errors import InputError
from ...core.records import ModelVersion
from ...inference.adapter_files import WEIGHTS
from ..review.history import PastCycle
from ..review.provenance import started_from
from ..workspace import Workspace

_OWNER = "verdigris.workspace"


class Registry:
    def __init__(self, client: MlflowClient, workspace: Workspace) -> None:
        self._client, self._workspace, self._name = client, workspace, workspace.settings.tracking.name
        self._aliases: dict[str, str] = {}

    def claim(self, key: str) -> None:
        """Two workspaces with one name on a server would each point `blue` at a model of their own."""
        found = self._client.search_registered_models(f"name = '{self._name}'")
        model = found[0] if found else self._client.create_registered_model(self._name)
        if (owner := model.tags.get(_OWNER)) != key:
            if owner and self._workspace.settings.tracking.uri:
                raise InputError(
                    f'the registered model "{self._name}" belongs to another workspace. Choose another '
                    f"tracking.name, or take it over by deleting its tag {_OWNER}."
                )
            self._client.set_registered_model_tag(self._name, _OWNER, key)
        self._aliases = {alias: str(number) for alias, number in model.aliases.items()}

    def find(self, version: ModelVersion) -> Registered | None:
        query = f"name = '{self._name}' AND tags.version = '{version.name}'"
        return next(iter(self._client.search_model_versions(query)), None)

    def register(self, version: ModelVersion, run_id: str) -> Registered:
        """It is created last and with its tags, so a kill leaves either all of it or nothing to find."""
        if known := self.find(version):
            return known
        client, folder = self._client, self._workspace.adapter_folder(version)
        tags = {"version": version.name, "base_hash": version.base_hash}
        client.log_dict(run_id, version.model_dump(), f"{version.name}/version.json")
        if version.adapter_hash and folder.exists():
            client.log_artifacts(run_id, str(folder), version.name)
        if version.adapter_hash and not (folder / WEIGHTS).exists():  # `clean` leaves the rest.
            tags["weights"] = "deleted before MLflow had them"
        source = f"{client.get_run(run_id).info.artifact_uri}/{version.name}"
        return client.create_model_version(self._name, source, run_id, tags)

    def describe(self, past: PastCycle, green: Registered, outcome: str, links: dict[str, str]) -> None:
        start = started_from(past)
        tags = {
            "outcome": outcome,
            "cycle": str(past.number),
            "started_from": start,
            "field": past.store.field,
        }
        if past.lineage:
            tags["pairs_digest"] = past.lineage.pairs_digest
        for name, value in tags.items():
            if green.tags.get(name) != value:
                self._client.set_model_version_tag(self._name, green.version, name, value)
        if not past.from_base and (before := self.find(past.blue)):
            start = f"[{start}]({self.address(before)})"
        pairs = f" on {past.audit.kept:,} pairs" if past.audit else ""
        ways = " · ".join(f"[{label}]({address})" for label, address in links.items())
        made = "Trained" if "train" in past.phases else "Given another prompt"
        text = f"{made} in cycle {past.number}{pairs}, starting from {start}.\n\n{ways}"
        if green.description != text:
            self._client.update_model_version(self._name, green.version, text)

    def has_aliases(self, field: str, roles: dict[str, ModelVersion]) -> bool:
        """Someone may have moved one by hand, or deleted its version."""
        return all(
            (found := self.find(version)) and str(found.version) == self._aliases.get(_alias(role, field))
            for role, version in roles.items()
        )

    def point(self, field: str, roles: dict[str, ModelVersion]) -> None:
        for role, version in roles.items():
            alias, found = _alias(role, field), self.find(version)
            if found and str(found.version) != self._aliases.get(alias):  # A server's webhooks hear of each.
                self._client.set_registered_model_alias(self._name, alias, found.version)

    def address(self, version: Registered) -> str:
        return f"#/models/{self._name}/versions/{version.version}"


def _alias(role: str, field: str) -> str:
    """MLflow allows letters, digits, _ and -, and a field may be called c++."""
    name = re.sub(r"\W", lambda other: f"-{ord(other[0]):x}", field)
    return role if field == "general" else f"{role}-{name}"
