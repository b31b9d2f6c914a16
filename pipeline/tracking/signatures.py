"""A run for each routed field, whose curves of confidence and accuracy show a mismatch."""

from mlflow import MlflowClient

from ...serving.routing.mismatch import live_signature
from ..workspace import Workspace
from .location import tracking_uri
from .writing import NOTE, RunWriter

_KEY = "verdigris.routing"
_NOTE = "Of the latest answers that have ground truth. Confidence well above accuracy is a mismatch."


def mirror_signatures(workspace: Workspace, experiment: str) -> None:
    for field in workspace.settings.routing.watched:
        if (signature := live_signature(workspace.store, field)) is None:
            continue
        client = MlflowClient(uri := tracking_uri(workspace), uri)
        runs = client.search_runs([experiment], f"tags.`{_KEY}` = '{field}'")
        run = runs[0] if runs else client.create_run(experiment, None, {_KEY: field}, f"routing {field}")
        figures = {name: float(value) for name, value in signature}
        if run.data.metrics != figures:
            writer, step = RunWriter(client, run), len(client.get_metric_history(run.info.run_id, "answers"))
            writer.metrics({}, {name: {step: value} for name, value in figures.items()})
            writer.tag({NOTE: _NOTE, "mismatch": str(signature.mismatch).lower()})
            client.set_terminated(writer.id)
