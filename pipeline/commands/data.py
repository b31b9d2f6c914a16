"""`check` and `pairs`: on the files given, or as phases of the cycle."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...core.errors import InputError
from .cycle import advance
from .options import (
    AsJson,
    Columns,
    Config,
    FieldName,
    Overrides,
    log_flags,
    refuse_to_overwrite,
    refuse_without,
    settings_from,
    workspace_from,
)

Logs = Annotated[
    list[str] | None, Argument(help="Files, globs or folders. With none, the cycle's phase runs.")
]


def check(
    logs: Logs = None,
    as_json: AsJson = False,
    columns: Columns = None,
    field: FieldName = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Give a verdict, with evidence, on each logged answer."""
    if not logs:
        refuse_without("a log: verdigris check LOG", json=as_json, column=columns)
        advance(workspace_from(config, overrides, field), "check")
        return
    from ...data.checks.checker import Checker
    from ..file_commands import check_logs

    settings = settings_from(config, overrides, **log_flags(columns, field))
    with Checker(settings.checks, settings.fields) as checker:
        check_logs(logs, as_json=as_json, checker=checker, log_settings=settings.logs, fields=settings.fields)


def pairs(
    logs: Logs = None,
    out: Annotated[Path | None, Option(help="The JSON Lines file to write.")] = None,
    held_out: Annotated[list[str] | None, Option(help="Evaluation tasks that no pair may resemble.")] = None,
    columns: Columns = None,
    field: FieldName = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Make audited, weighted preference pairs from logs and pair files."""
    if not logs:
        refuse_without("logs: verdigris pairs LOG... --out FILE", out=out, held_out=held_out, column=columns)
        advance(workspace_from(config, overrides, field), "pairs")
        return
    if out is None:
        raise InputError("--out is missing: verdigris pairs LOG... --out FILE.")
    from ...data.checks.checker import Checker
    from ...data.readers.task_files import read_tasks
    from ...data.suites.suites import Suites
    from ..file_commands import make_pairs

    settings = settings_from(config, overrides, **log_flags(columns, field))
    named = [task for source in held_out or () for task in read_tasks(source, fields=settings.fields)]
    refuse_to_overwrite(out, config, settings, held_out or ())
    with Checker(settings.checks, settings.fields) as checker:
        make_pairs(
            logs,
            out,
            checker=checker,
            log_settings=settings.logs,
            pair_settings=settings.pairs,
            fields=settings.fields,
            held_out=[*named, *Suites(settings).held_out],
            seed=settings.seed,
        )
