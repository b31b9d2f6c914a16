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
    from ...serving.controls import operator
    from ...serving.routing.learnt import save_router
    from ..display import stdout
    from ..routing.classifier import fit_router
    from ..routing.confidence import calibrate_all
    from ..routing.examples import examples_of

    workspace = _routed(config, overrides)
    settings = workspace.settings
    if settings.routing.specialists:
        fitted = fit_router(examples_of(workspace), settings.routing.fields, settings.checks.embedding_model)
        save_router(workspace.store, fitted.model)
        counts = ", ".join(f"{count:,} of {field}" for field, count in fitted.examples.items())
        held_out = (
            f"On held-out ones, {fitted.accuracy:.1%} are right and the Brier score is {fitted.brier:.3f}."
        )
        workspace.store.note("router", f"Fitted on {counts}.", operator())
        stdout.print(f"The router is fitted on questions: {counts}. {held_out}")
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

    from ...serving.routing.learnt import Learnt
    from ...serving.routing.router import destination

    workspace = _routed(config, overrides)
    if not (router := workspace.exists and Learnt().refreshed(workspace.store).router):
        raise InputError(f"{workspace.root}: there is no router yet. Run `verdigris routing fit`.")
    to = destination(chances := router.probabilities(question), workspace.settings.routing)
    if as_json:
        print(json.dumps(asdict(to)))
        return
    print(f"{to.path.replace('_', ' ').capitalize()}: it goes to {' and '.join(to.fields)}.")
    for field in sorted(chances, key=lambda field: -chances[field]):
        print(f"{chances[field]:8.1%}  {field}")


def _routed(config: Config, overrides: Overrides) -> "Workspace":
    workspace = workspace_from(config, overrides)
    if not workspace.settings.routing.watched:
        raise InputError("routing: nothing is configured. List fields under routing.specialists.")
    return workspace
