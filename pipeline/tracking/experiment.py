"""The MLflow experiment that holds a workspace's runs."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run, ViewType

from ...core.errors import InputError
from ..workspace import Workspace
from .location import is_database, tracking_uri

SYNCED = "mlflow.verdigris.synced"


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

    def runs(self, query: str) -> Iterator[Run]:
        return _paged(partial(self.client.search_runs, [self.id], query))

    def runs_anywhere(self, query: str) -> Iterator[Run]:
        """Also deleted ones, whose artifacts MLflow keeps, and those under an earlier tracking.name."""
        return _paged(partial(self.client.search_runs, self._ever_synced, query, ViewType.ALL))

    @cached_property
    def _ever_synced(self) -> list[str]:
        every = _paged(partial(self.client.search_experiments, ViewType.ALL))
        ours = {each.experiment_id for each in every if any(tag.startswith(SYNCED) for tag in each.tags)}
        return sorted({self.id, *ours})

    def address(self, run_id: str, artifact: str) -> str:
        return f"#/experiments/{self.id}/runs/{run_id}/artifacts/{artifact}"


def _paged(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))
