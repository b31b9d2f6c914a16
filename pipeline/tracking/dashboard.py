"""Serving MLflow's own dashboard on loopback."""

import logging
import os
import signal
import socket
import warnings
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError, VerdigrisError
from ...core.progress import notice
from ..review.history import require_cycles
from ..workspace import Workspace
from .landing import cycles_page, with_first_view
from .location import is_database, public_address, tracking_uri
from .tracker import Tracker

if TYPE_CHECKING:
    from flask import Flask

_HOST = "127.0.0.1"


def serve_dashboard(workspace: Workspace, port: int, *, open_browser: bool) -> None:
    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        _announce(f"{public_address(uri)}/{cycles_page(_caught_up(workspace))}", open_browser)
        return
    if not is_database(uri):
        raise InputError("tracking.uri: only a database or an http(s) server has a dashboard to open here.")
    require_cycles(workspace)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}. Choose another with --port.") from error
    from werkzeug.serving import make_server

    # The second reports each request that the page sends only to learn what the server can do.
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    logging.getLogger("mlflow.server.handlers").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        if not (experiment := _caught_up(workspace)):
            raise VerdigrisError("MLflow's database cannot be opened. `verdigris report` does without it.")
        app = _application(workspace, experiment)
        server = make_server(_HOST, port, app, threaded=True, fd=listener.fileno())
        _announce(f"http://{_HOST}:{port}", open_browser)
        server.serve_forever()


def _caught_up(workspace: Workspace) -> str | None:
    """The experiment's id, after a sync."""
    tracker = Tracker(workspace)
    if workspace.exists:
        tracker.sync(running=False)
    return tracker.experiment


def _application(workspace: Workspace, experiment: str) -> "Flask":
    """MLflow's tracking server, with its checks of host and origin, and with our first page.

    `mlflow server` wraps this in an assistant that runs shell commands, which reading runs does not need.
    """
    os.environ |= {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",  # Or it is fetched from GitHub.
    }
    warnings.filterwarnings("ignore", module="mlflow")  # About its own use of its libraries.
    from mlflow.server import app
    from mlflow.server.handlers import initialize_backend_stores
    from mlflow.server.security import init_security_middleware

    uri = tracking_uri(workspace)
    initialize_backend_stores(uri, uri, (workspace.root.resolve() / "artifacts").as_uri())
    init_security_middleware(app)
    index = with_first_view(Path(app.static_folder or "", "index.html").read_text("utf-8"), experiment)
    app.view_functions["serve"] = lambda: index
    return app


def _announce(address: str, open_browser: bool) -> None:
    notice(f"The dashboard is at {address}")
    if open_browser:
        webbrowser.open(address)
