"""A run for each routed field, whose curves of confidence and accuracy show a mismatch."""

from ...serving.routing.mismatch import live_signature
from ..workspace import Workspace
from .experiment import Experiment
from .writing import NOTE, RunWriter

_KEY = "verdigris.routing"
_NOTE = "Of the latest answers that have ground truth. Confidence well above accuracy is a mismatch."


def mirror_signatures(workspace: Workspace) -> None:
    if not (fields := workspace.settings.routing.watched):
        return
    experiment = Experiment(workspace)
    client = experiment.client
    runs = {run.data.tags[_KEY]: run for run in experiment.runs(f"tags.`{_KEY}` LIKE '%'")}
    for field in fields:
        if (signature := live_signature(workspace.store, field)) is None:
            continue
        run = runs.get(field) or client.create_run(experiment.id, None, {_KEY: field}, f"routing {field}")
        figures = {name: float(value) for name, value in signature}
        if run.data.metrics != figures:
            writer, step = RunWriter(client, run), len(client.get_metric_history(run.info.run_id, "answers"))
            writer.metrics({}, {name: {step: value} for name, value in figures.items()})
            writer.tag({NOTE: _NOTE, "mismatch": str(signature.mismatch).lower()})
            client.set_terminated(writer.id)
