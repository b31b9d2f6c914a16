"""Where MLflow keeps a workspace's runs, and whether it can be reached."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from ..workspace import Workspace
from .migrating import migrate
from .moving import follow_move

_PATIENCE = 5
"""Seconds in which a server has to show that it is there."""
# Not a URL parser's reading: a password that was never escaped may hold a slash or another @.
_PRIVATE = re.compile(r"(?<=://)(?:[^:/@]*:)?(.*)@|\?(.*)")


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.tracking.uri or f"sqlite:///{workspace.root.resolve() / 'mlflow.db'}"


def is_database(uri: str) -> bool:
    """Or else a server, which chooses where artifacts go and has a dashboard of its own."""
    return uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))


def public_address(uri: str) -> str:
    return _PRIVATE.sub("", uri).rstrip("/")


def without_secrets(text: str, uri: str) -> str:
    """Masks each word of the URI's password and query, since libraries quote them escaped or in pieces."""
    private = " ".join(map("".join, _PRIVATE.findall(uri)))
    words = set(re.findall(r"\w+", " ".join((private, quote(private, "% "), unquote(private)))))
    return re.sub(r"\w+", lambda word: "***" if word[0] in words else word[0], text)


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
    tracking = workspace.settings.tracking
    if not tracking.uri:
        migrate(workspace.root / "mlflow.db")
        follow_move(workspace.root)
    elif is_database(tracking.uri):
        _probe_database(tracking.uri)
    elif tracking.uri.startswith("http"):
        _probe_server(tracking.uri, tracking.name)


def _probe_server(uri: str, name: str) -> None:
    import httpx

    address = f"{public_address(uri)}/api/2.0/mlflow/experiments/get-by-name"
    # Only silence counts. MLflow meets any other fault at once, and it has the keys and certificates.
    with suppress(httpx.HTTPError):
        try:
            httpx.get(address, params={"experiment_name": name}, timeout=_PATIENCE)
        except httpx.TimeoutException as error:
            raise TimeoutError(f"the tracking server did not answer in {_PATIENCE} seconds.") from error


def _probe_database(uri: str) -> None:
    from sqlalchemy import NullPool, create_engine, inspect, make_url

    if uri.startswith("sqlite"):
        Path(make_url(uri).database or "").parent.mkdir(parents=True, exist_ok=True)
    limit = {"connect_timeout": _PATIENCE} if uri.startswith(("postgresql", "mysql")) else {}
    inspect(create_engine(uri, poolclass=NullPool, connect_args=limit)).has_table("runs")
