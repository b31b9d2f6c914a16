"""Serving MLflow's own dashboard on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser

import httpx

from ...core.errors import InputError, VerdigrisError
from ...core.progress import notice
from ..workspace import Workspace
from .landing import landing_page
from .location import silence_mlflow, tracking_uri
from .tracker import Tracker

_HOST = "127.0.0.1"


def serve_dashboard(workspace: Workspace, port: int, *, open_browser: bool) -> None:
    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        _announce(
            landing_page(str(httpx.URL(uri).copy_with(userinfo=b"")), _caught_up(workspace)), open_browser
        )
        return
    if not workspace.exists:
        raise InputError(
            f"no cycle has run in {workspace.root}. Run one, or name its settings with --config."
        )
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}. Choose another with --port.") from error
    experiment = _caught_up(workspace)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += [
        "--no-serve-artifacts",
        "--default-artifact-root",
        str(workspace.root.resolve() / "artifacts"),
    ]
    # In the environment, a database password stays out of the process list. Nothing here runs MLflow's jobs.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with subprocess.Popen([*command, "--uvicorn-opts", "--log-level warning"], env=environment) as server:
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                _announce(landing_page(f"http://{_HOST}:{port}", experiment), open_browser)
            if server.wait():
                raise VerdigrisError(f"the MLflow server stopped with status {server.returncode}.")
        except KeyboardInterrupt:
            server.terminate()


def _caught_up(workspace: Workspace) -> str | None:
    """The experiment's id, after a sync."""
    silence_mlflow()
    tracker = Tracker(workspace)
    if workspace.exists:
        tracker.sync(running=False)
    return tracker.experiment


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _announce(address: str, open_browser: bool) -> None:
    notice(f"The dashboard is at {address}")
    if open_browser:
        webbrowser.open(address)
