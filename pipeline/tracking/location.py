"""Where MLflow keeps a workspace's runs, and whether it can be reached."""

import os
from contextlib import suppress
from pathlib import Path

from ...core.files import staged
from ..workspace import Workspace

_PATIENCE = 5
"""Seconds in which a server has to show that it is there."""


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.tracking.uri or f"sqlite:///{workspace.root.resolve() / 'mlflow.db'}"


def silence_mlflow() -> None:
    """Call before importing MLflow, which otherwise reports its use to its makers."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # The next sync is the retry. MLflow's own take minutes, and repeat a creation whose answer was lost.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")


def prepare_backend(workspace: Workspace) -> None:
    """Raises within seconds where MLflow itself would wait for minutes."""
    uri, own = tracking_uri(workspace), workspace.root / "mlflow.db"
    if not workspace.settings.tracking.uri and not own.exists():
        from mlflow import MlflowClient

        # A kill between MLflow's migrations would leave a database that it can never open again.
        with staged(own) as draft:
            MlflowClient(f"sqlite:///{draft}", f"sqlite:///{draft}").search_experiments()
    elif uri.startswith("http"):
        _probe_server(uri, workspace.settings.tracking.name)
    elif uri.startswith(("sqlite", "postgresql", "mysql")):
        _probe_database(uri)


def _probe_server(uri: str, name: str) -> None:
    import httpx

    address = f"{uri.rstrip('/')}/api/2.0/mlflow/experiments/get-by-name"
    # Only silence counts. MLflow meets any other fault at once, and it has the keys and certificates.
    with suppress(httpx.HTTPError):
        try:
            httpx.get(address, params={"experiment_name": name}, timeout=_PATIENCE)
        except httpx.TimeoutException as error:
            raise TimeoutError(f"the tracking server did not answer in {_PATIENCE} seconds.") from error


def _probe_database(uri: str) -> None:
    from sqlalchemy import NullPool, create_engine, inspect, make_url

    if local := uri.startswith("sqlite"):
        Path(make_url(uri).database or "").parent.mkdir(parents=True, exist_ok=True)
    limit = {} if local else {"connect_timeout": _PATIENCE}
    inspect(create_engine(uri, poolclass=NullPool, connect_args=limit)).has_table("runs")
