"""The dashboard's first page: the cycles, with the columns that tell them apart."""

import json

_VIEW = "verdigris"
_METRICS = (
    "utility/blue",
    "utility/green",
    "utility/difference",
    "adversarial_contradiction_rate/green",
    "brier/green",
)
VIEW_TAGS = {
    f"mlflow.sharedViewState.{_VIEW}": json.dumps(
        {"selectedColumns": ["tags.`outcome`", *(f"metrics.`{name}`" for name in _METRICS)]}
    )
}
"""How MLflow keeps a view of an experiment's table of runs."""


def landing_page(server: str, experiment: str | None) -> str:
    """The bare address would open MLflow's GenAI pages, which show no runs."""
    page = f"experiments/{experiment}/runs?viewStateShareKey={_VIEW}&" if experiment else "experiments?"
    return f"{server.rstrip('/')}/#/{page}workflowType=machine_learning"
