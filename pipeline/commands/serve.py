"""The subcommand that runs the gateway."""

from typing import Annotated

from typer import Option

from .options import Config, Overrides, workspace_from


def serve(
    host: Annotated[str | None, Option(help="127.0.0.1 by default. Any but loopback requires a key.")] = None,
    port: Annotated[int | None, Option(help="8100 by default; 0 takes a free one.")] = None,
    upstream: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server that runs the model.")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Answer OpenAI-compatible requests, store them, and give each GREEN its live canary."""
    from ...serving.api.access import read_access
    from ...serving.api.listening import HttpServer, bind
    from ..gateway import open_gateway
    from ..monitor import background_monitor

    workspace = workspace_from(
        config, overrides, serve__host=host, serve__port=port, serve__upstream__url=upstream
    )
    settings = workspace.settings
    with bind(settings.serve) as listener:
        gateway = open_gateway(workspace)
        server = HttpServer(gateway, read_access(settings.serve, workspace.root), listener)
        with background_monitor(settings, gateway.id):
            server.run()
