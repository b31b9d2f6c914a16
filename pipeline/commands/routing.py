"""Subcommands of the router."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from ...core.errors import InputError
from .options import AsJson, Config, Overrides, workspace_from

if TYPE_CHECKING:
    from ..workspace import Workspace

routing = Typer(help="Fit the router that sends questions to specialists, and try it.", no_args_is_help=True)


@routing.command()
def fit(
    confidence: Annotated[
        bool, Option(help="Also calibrate each version's confidence. That runs the models.")
    ] = True,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Learn the fields from labelled logs, suites and traffic. Running gateways take it up by themselves."""
    from ..display import stdout
    from ..routing.confidence import calibrate_all
    from ..routing.fitting import fit_and_save

    workspace = _routed(config, overrides)
    if workspace.settings.routing.specialists:
        stdout.print(fit_and_save(workspace))
    if confidence:
        with workspace.exclusive():
            for line in calibrate_all(workspace):
                stdout.print(line)


@routing.command("try")
def try_question(
    question: Annotated[str, Argument(help="As a user would ask it.")],
    as_json: AsJson = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Show where a question would go. No model is asked."""
    from dataclasses import asdict

    from ...serving.routing.learnt import stored_router
    from ...serving.routing.router import Router

    workspace = _routed(config, overrides)
    if not (model := workspace.exists and stored_router(workspace.store)):
        raise InputError(f"{workspace.root}: there is no router yet. Run `verdigris routing fit`.")
    to = Router(model).destination(question, workspace.settings)
    if as_json:
        print(json.dumps(asdict(to)))
        return
    print(f"{to.path.replace('_', ' ').capitalize()}: it goes to {' and '.join(to.fields)}.")
    for field, chance in sorted(to.probabilities.items(), key=lambda each: -each[1]):
        print(f"{chance:8.1%}  {field}")


def _routed(config: Config, overrides: Overrides) -> "Workspace":
    workspace = workspace_from(config, overrides)
    if not workspace.settings.routing.watched:
        raise InputError("routing: nothing is configured. List fields under routing.specialists.")
    return workspace
