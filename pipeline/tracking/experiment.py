"""The MLflow experiment that holds a workspace's runs."""

from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run, ViewType

from ...core.errors import InputError
from ..workspace import Workspace
from .location import is_database, tracking_uri


class Experiment:
    def __init__(self, workspace: Workspace) -> None:
        uri, name = tracking_uri(workspace), workspace.settings.tracking.name
        client = self.client = MlflowClient(uri, uri)
        if not (found := client.get_experiment_by_name(name)):
            # Without a server, MLflow would put artifacts in whatever folder the command was run from.
            place = (workspace.root.resolve() / "artifacts").as_uri() if is_database(uri) else None
            kind = {"mlflow.experimentKind": "custom_model_development"}
            found = client.get_experiment(client.create_experiment(name, place, kind))
        self._found = found
        self.id: str = found.experiment_id
        self.tags: dict[str, str] = found.tags

    def require_active(self) -> None:
        """A deleted experiment keeps its name, and takes no more runs."""
        if self._found.lifecycle_stage == LifecycleStage.DELETED:
            raise InputError(
                f'the experiment "{self._found.name}" was deleted in MLflow. Choose another tracking.name, '
                f"or run `mlflow experiments restore -x {self.id}` with MLFLOW_TRACKING_URI set."
            )

    def runs(self, query: str, *, deleted_too: bool = False) -> Iterator[Run]:
        view, token = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY, None
        while True:
            page = self.client.search_runs([self.id], query, view, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def address(self, run_id: str, artifact: str) -> str:
        return f"#/experiments/{self.id}/runs/{run_id}/artifacts/{artifact}"
