"""Subcommands for running unattended."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option, Typer

from ...core.errors import InputError
from .options import AsJson, Config, Overrides, refuse_without, workspace_from

if TYPE_CHECKING:
    from ..workspace import Workspace

schedule = Typer(invoke_without_command=True)
Reason = Annotated[str, Option(help="Kept in the audit trail.")]


@schedule.callback()
def run(
    context: Context,
    cron: Annotated[str | None, Option(help='Five fields, such as "0 3 * * 1-5".')] = None,
    every: Annotated[str | None, Option(help="An interval, such as 30m, 6h or 1d.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run `verdigris cycle` by a cron expression or an interval, until stopped."""
    if context.invoked_subcommand:
        refuse_without("`verdigris schedule` with no subcommand", cron=cron, every=every)
        context.obj = (config, overrides or [])
        return
    from ..unattended.scheduler import Scheduler

    if cron and every:
        raise InputError("--cron and --every both say when to run. Give one.")
    workspace = workspace_from(
        config, overrides, schedule__cron=cron or (every and ""), schedule__every=every
    )
    command = [sys.executable, "-P", "-m", "verdigris.pipeline.cli", "cycle"]
    command += [*([f"--config={config}"] if config else []), *(f"--set={each}" for each in overrides or ())]
    Scheduler(workspace, command).run()


@schedule.command()
def pause(
    context: Context, reason: Reason = "Paused by hand.", config: Config = None, overrides: Overrides = None
) -> None:
    """Let no cycle run, from the scheduler or from cron. A running one stops where it can resume."""
    _switch(_workspace(context, config, overrides), reason, paused=True)


@schedule.command()
def resume(
    context: Context, reason: Reason = "Resumed by hand.", config: Config = None, overrides: Overrides = None
) -> None:
    """End the pause."""
    _switch(_workspace(context, config, overrides), reason, paused=False)


@schedule.command()
def status(
    context: Context, as_json: AsJson = False, config: Config = None, overrides: Overrides = None
) -> None:
    """Show the next and last run, the pause, and what was spent today."""
    from ...core.progress import printable
    from ..unattended.facts import schedule_facts, schedule_lines

    facts = schedule_facts(_workspace(context, config, overrides))
    print(json.dumps(facts) if as_json else printable("\n".join(schedule_lines(facts))))


def clean(
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be removed.")] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Free old adapters, checkpoints and leftovers. What serves or can be rolled back to stays."""
    from rich.filesize import decimal

    from ...serving.controls import operator
    from ..display import stdout
    from ..unattended import cleaning

    waste = cleaning.clean(workspace_from(config, overrides), operator(), dry_run=dry_run)
    for kind, path, size in waste:
        stdout.print(f"{decimal(size):>10}  {kind:<14} {path}")
    freed = f"{'Would free' if dry_run else 'Freed'} {decimal(sum(each.size for each in waste))}."
    stdout.print(freed if waste else "Nothing to free.")


def _workspace(context: Context, config: Config, overrides: Overrides) -> "Workspace":
    """--config and --set mean the same before the subcommand and after it."""
    outer_config, outer_overrides = context.obj
    # Click tells a flag from VERDIGRIS_CONFIG, which both places would read.
    typed_here = getattr(context.get_parameter_source("config"), "name", "") == "COMMANDLINE"
    return workspace_from(config if typed_here else outer_config, [*outer_overrides, *(overrides or ())])


def _switch(workspace: "Workspace", reason: str, *, paused: bool) -> None:
    from ...serving.controls import operator
    from ..unattended.budget import PAUSE, RESUME, pause_in_force

    if not workspace.exists:
        raise InputError(f"{workspace.root}: nothing has run here. Name the settings with --config.")
    if bool(pause_in_force(workspace.store)) != paused:
        workspace.store.note(PAUSE if paused else RESUME, reason, operator())
    print("The schedule is paused." if paused else "The schedule is not paused.")
