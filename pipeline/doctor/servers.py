"""The servers that the configuration names. Each is asked one thing that changes nothing."""

import asyncio
from pathlib import Path

from ...core.errors import VerdigrisError
from ...core.settings.root import Settings
from ...core.settings.serving import ServerSettings
from ...serving.chat_model import ChatError
from ..tracking.location import is_database, prepare_backend, public_address, silence_mlflow, without_secrets
from ..workspace import Workspace
from .findings import Check, Note, without_value_of
from .machine import check_room

_PATIENCE = 5


def check_tracking(settings: Settings) -> Check:
    if not (uri := settings.tracking.uri):
        yield Note("ok", "MLflow keeps its runs in the workspace.")
    elif uri.startswith("sqlite"):
        from sqlalchemy import make_url

        yield check_room(Path(make_url(uri).database or "").parent, "tracking.uri")
    elif uri.startswith("http") or is_database(uri):
        _ask_tracker(Workspace(settings), uri)
        yield Note("ok", f"{public_address(uri)} answers.")
    else:
        yield Note("warning", f"{public_address(uri)} was not tried. `verdigris mlflow` does so.")


def named_servers(settings: Settings) -> dict[str, ServerSettings]:
    """By the setting that names each."""
    upstream, routing = settings.serve.upstream, settings.routing
    servers = {
        "serve.upstream": upstream,
        **{f"serve.upstream.servers.{name}": each for name, each in upstream.servers.items()},
        **{f"routing.specialists.{place}": each for place, each in enumerate(routing.specialists)},
        "routing.stronger": routing.stronger,
    }
    return {setting: server for setting, server in servers.items() if server.url}


def check_server(setting: str, server: ServerSettings) -> Check:
    try:
        model, listed = asyncio.run(_models(server))
    except (ChatError, TimeoutError) as error:
        cause = without_value_of(server.key_variable, str(error)) or f"no answer in {_PATIENCE} seconds."
        raise VerdigrisError(f"{server.url}: {cause} Check that server, and {setting}.") from error
    if model in listed:
        yield Note("ok", f"{server.url} serves {model}.")
    else:  # llama.cpp answers to any name.
        yield Note("warning", f"{server.url} answers, but does not list {model}. Check {setting}.model.")


def _ask_tracker(workspace: Workspace, uri: str) -> None:
    silence_mlflow()
    try:
        prepare_backend(workspace)
        if not is_database(uri):  # There, MLflow's client would create its tables.
            from mlflow import MlflowClient

            MlflowClient(uri, uri).get_experiment_by_name(workspace.settings.tracking.name)
    except Exception as error:  # Each driver has errors of its own.
        cause = without_secrets(str(error), uri).partition("\n")[0][:300]
        raise VerdigrisError(
            f"{public_address(uri)}: it cannot be used ({cause}). Check that server, and tracking.uri."
        ) from error


async def _models(settings: ServerSettings) -> tuple[str, list[str]]:
    from ...serving.remote.server import Server

    server = Server(settings)
    try:
        async with asyncio.timeout(_PATIENCE):
            return await server.own_model(), [each["id"] for each in await server.models()]
    finally:
        await server.close()
