"""Subcommands for what is learnt without training."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from ...core.errors import InputError
from .cycle import advance
from .options import AsJson, Config, Overrides, Specialist, workspace_from


def evolve(
    text: Annotated[str | None, Option(help="Your own prompt, in place of an evolved one.")] = None,
    file: Annotated[Path | None, Option(help="The same, from a file.", exists=True, dir_okay=False)] = None,
    force: Annotated[
        bool, Option("--force", help="Gate the best draft even if BLUE's scored higher.")
    ] = False,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Propose another prompt, and put it through the gate and the rollout."""
    from ..display import stdout
    from ..evolution.proposing import evolved_prompt, own_prompt
    from ..unattended.budget import Idle

    if (text is not None) + (file is not None) + force > 1:
        raise InputError("--text, --file and --force each choose the prompt. Give one.")
    workspace = workspace_from(config, overrides, field)
    try:
        text = file.read_text(encoding="utf-8-sig") if file else text
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: not UTF-8 text. Save it as that.") from error
    try:
        advance(
            workspace,
            "rollout",
            "new",
            propose=evolved_prompt(force=force) if text is None else own_prompt(text),
        )
    except Idle as reason:
        stdout.print(f"Nothing to propose: {reason}")


def learnt(
    changes: Annotated[int, Option(ge=0, help="How many of the latest changes to list.")] = 20,
    as_json: AsJson = False,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Show the prompt and its history, lessons, traits, goals, and why each changed."""
    from ...core.progress import printable
    from ..evolution import learnt as found

    facts = found.learnt(workspace_from(config, overrides, field), changes)
    print(json.dumps(facts) if as_json else printable("\n".join(found.learnt_lines(facts))))
