"""Subcommands that set up and show."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import AsJson, Config, Overrides, Specialist, workspace_from


def init(
    model: Annotated[str | None, Option(help="Hub name or folder of your model.")] = None,
    logs: Annotated[list[str] | None, Option(help="Your logs: a file, glob or folder.")] = None,
    check: Annotated[list[str] | None, Option(help="A check of your own, as file.py:function.")] = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("verdigris.yaml"),
) -> None:
    """Write a commented configuration for your own model and logs."""
    from ...core.progress import notice
    from ...core.settings.loading import DEFAULT_FILE
    from ..template import write_template

    write_template(out, model, logs or (), check or ())
    config = "" if out == DEFAULT_FILE else f" --config {out}"
    notice(f"Wrote {out}. Look it over, then run `verdigris doctor{config}` and `verdigris cycle{config}`.")


def status(
    as_json: AsJson = False, field: Specialist = None, config: Config = None, overrides: Overrides = None
) -> None:
    """Show which version is BLUE, the live rollout, and what each cycle came to."""
    from ..status import show_status

    show_status(workspace_from(config, overrides, field), as_json=as_json)


def mlflow(
    port: Annotated[int, Option(ge=1, le=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open the page when it is ready.")] = True,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Open the MLflow dashboard."""
    from ..tracking.dashboard import serve_dashboard

    serve_dashboard(workspace_from(config, overrides), port, open_browser=browser)
