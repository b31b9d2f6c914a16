"""Serving MLflow's own dashboard on loopback."""

import os
import signal
import socket
import warnings
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from ...core.errors import InputError, VerdigrisError
from ...core.progress import notice
from ..workspace import Workspace
from .landing import cycles_page, with_first_view
from .location import silence_mlflow, tracking_uri
from .tracker import Tracker

_HOST = "127.0.0.1"


def serve_dashboard(workspace: Workspace, port: int, *, open_browser: bool) -> None:
    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        server = str(httpx.URL(uri).copy_with(userinfo=b"")).rstrip("/")
        _announce(f"{server}/{cycles_page(_caught_up(workspace))}", open_browser)
        return
    if not workspace.exists:
        raise InputError(
            f"no cycle has run in {workspace.root}. Run one, or name its settings with --config."
        )
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}. Choose another with --port.") from error
    import uvicorn

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        if not (experiment := _caught_up(workspace)):
            raise VerdigrisError("MLflow's database cannot be opened. `verdigris report` does without it.")
        app = _application(workspace, experiment)
        _announce(f"http://{_HOST}:{port}", open_browser)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _caught_up(workspace: Workspace) -> str | None:
    """The experiment's id, after a sync."""
    tracker = Tracker(workspace)
    if workspace.exists:
        tracker.sync(running=False)
    return tracker.experiment


def _application(workspace: Workspace, experiment: str) -> Any:
    """What `mlflow server` runs, with its checks of host and origin, and with our first page."""
    silence_mlflow()
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": tracking_uri(workspace),
        "_MLFLOW_SERVER_ARTIFACT_ROOT": str(workspace.root.resolve() / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with warnings.catch_warnings(action="ignore"):  # About MLflow's own use of its libraries.
        from mlflow.server import app as pages
        from mlflow.server.asgi import app

    index = with_first_view(Path(pages.static_folder or "", "index.html").read_text(), experiment)
    pages.view_functions["serve"] = lambda: index
    return app


def _announce(address: str, open_browser: bool) -> None:
    notice(f"The dashboard is at {address}")
    if open_browser:
        webbrowser.open(address)
