"""Where MLflow keeps a workspace's runs."""

import os

from ..workspace import Workspace


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.tracking.uri or f"sqlite:///{workspace.root.resolve() / 'mlflow.db'}"


def silence_mlflow() -> None:
    """Call before importing MLflow, which otherwise reports its use to its makers."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # The default waits four minutes for a server that is down. The next run catches up instead.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
